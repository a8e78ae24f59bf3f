"""The lens: where a point falls in an image, and which ray a pixel sees.

The camera's frame has x right, y down and z forward. The first pixel's centre is at (0.5, 0.5). Coordinates may be
numbers, arrays or tensors, and are broadcast against each other.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float64


@dataclass(frozen=True)
class Pinhole:
    """A lens without distortion, and the size of its image."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @staticmethod
    def centred(width: int, height: int, pixels_per_radian: float) -> "Pinhole":
        """A lens with square pixels, whose axis is in the middle of the image."""
        return Pinhole(width, height, pixels_per_radian, pixels_per_radian, width / 2, height / 2)

    @staticmethod
    def spanning(width: int, height: int, field_of_view: float) -> "Pinhole":
        """A centred lens with square pixels that spans `field_of_view` radians from left to right."""
        return Pinhole.centred(width, height, width / 2 / math.tan(field_of_view / 2))

    def project(self, x: Any, y: Any, z: Any) -> tuple[Any, Any]:
        """The column and the row at which points in front of the camera fall."""
        return self.fx * x / z + self.cx, self.fy * y / z + self.cy

    def unproject(self, columns: Any, rows: Any) -> tuple[Any, Any]:
        """The x and the y, where z is 1, of the rays through these places in the image."""
        return (columns - self.cx) / self.fx, (rows - self.cy) / self.fy

    def contains(self, columns: Any, rows: Any, margin: float = 0) -> Any:
        """Which of these places lie in the image, or within `margin` pixels of it."""
        across = (columns >= -margin) & (columns < self.width + margin)
        return across & (rows >= -margin) & (rows < self.height + margin)

    def ray_gradient(self, per_column: Any, per_row: Any) -> tuple[Any, Any]:
        """Turns an image's gradient per pixel into its gradient in the x and the y that `unproject` gives."""
        return per_column * self.fx, per_row * self.fy

    def rays(self) -> Float64[np.ndarray, "H W 3"]:
        """The ray through the centre of each pixel, with z = 1."""
        x, y = self.unproject(np.arange(self.width) + 0.5, np.arange(self.height)[:, None] + 0.5)
        return np.stack(np.broadcast_arrays(x, y, 1.0), axis=-1)

    def resized(self, width: int, height: int) -> "Pinhole":
        """The same view with another number of pixels."""
        x, y = width / self.width, height / self.height
        return Pinhole(width, height, x * self.fx, y * self.fy, x * self.cx, y * self.cy)

    def binned(self, factor: int) -> "Pinhole":
        """The lens of an image averaged over square blocks. What is left at the right and the bottom is cut off."""
        scaled = (value / factor for value in (self.fx, self.fy, self.cx, self.cy))
        return Pinhole(self.width // factor, self.height // factor, *scaled)

    @property
    def pixel_angle(self) -> float:
        """Radians that a pixel spans at the axis: how fast the footprint of its ray grows."""
        return 1 / self.fx

    @property
    def pixels_per_radian(self) -> float:
        """The lens's resolution from left to right, at its axis."""
        return self.fx

    @property
    def rows_per_radian(self) -> float:
        """Its resolution from top to bottom."""
        return self.fy

    @property
    def field_of_view(self) -> tuple[float, float]:
        """Radians from left to right and from top to bottom, if the axis were in the middle."""
        return 2 * math.atan(self.width / 2 / self.fx), 2 * math.atan(self.height / 2 / self.fy)

    @property
    def matrix(self) -> Float64[np.ndarray, "3 3"]:
        """The intrinsic matrix K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])
