"""`Camera`: a lens on the vehicle, with a rolling shutter."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Float, Float64
from numpy.typing import ArrayLike
from pydantic import PositiveInt

from splatad_ns.geometry import Pose
from splatad_ns.sensors.lens import Pinhole
from splatad_ns.sensors.sensor import Finite, Positive, Sensor

MAX_PIXELS = 8192 * 8192
NEAR = 1e-3
"""Metres. `project` takes nearer points to be this far ahead."""

Readout = Literal["top_to_bottom", "bottom_to_top", "left_to_right", "right_to_left"]


@dataclass(frozen=True, eq=False)
class Camera(Sensor):
    """A camera with x right, y down and z forward. The first pixel's centre is at (0.5, 0.5)."""

    width: PositiveInt
    height: PositiveInt
    fx: Positive
    fy: Positive
    cx: Finite
    cy: Finite
    readout_time: Finite = 0.0
    """Seconds from one edge of the image to the other: row j of H is exposed ((j + 0.5) / H − 0.5) of this late."""
    readout_direction: Readout = "top_to_bottom"

    @staticmethod
    def of(name: str, ego_from_sensor: Pose, lens: Pinhole) -> "Camera":
        """A camera with this lens and a global shutter."""
        return Camera(name, ego_from_sensor, **vars(lens))

    @property
    def lens(self) -> Pinhole:
        """The image's size and the intrinsics."""
        return Pinhole(self.width, self.height, self.fx, self.fy, self.cx, self.cy)

    @property
    def opencv_intrinsics(self) -> dict[str, float]:
        """As `opencv_camera` takes them, with the first pixel's centre at (0, 0)."""
        return {"fx": self.fx, "fy": self.fy, "cx": self.cx - 0.5, "cy": self.cy - 0.5}

    def with_lens(self, lens: Pinhole) -> "Camera":
        """The same camera with another size and other intrinsics."""
        return replace(self, **vars(lens))

    def project(self, points: Float[np.ndarray, "N 3"]) -> tuple[np.ndarray, np.ndarray, Bool[np.ndarray, " N"]]:
        """The columns and the rows at which points in the camera's frame fall, and which are in the image."""
        x, y, z = points.T
        columns, rows = self.lens.project(x, y, np.maximum(z, NEAR))
        return columns, rows, (z > 0) & self.lens.contains(columns, rows)

    def unproject(self, columns: ArrayLike, rows: ArrayLike, depths: ArrayLike = 1.0) -> Float64[np.ndarray, "*N 3"]:
        """The points in the camera's frame that lie at these places in the image, and at these z."""
        x, y = self.lens.unproject(np.asarray(columns), np.asarray(rows))
        return np.stack(np.broadcast_arrays(x * depths, y * depths, depths), axis=-1)

    @property
    def reads_rows(self) -> bool:
        """Whether the lines that are exposed one after another are rows, and not columns."""
        return self.readout_direction in ("top_to_bottom", "bottom_to_top")

    @property
    def readout_sign(self) -> int:
        """1 if time rises with a line's number, and −1 if it falls."""
        return 1 if self.readout_direction in ("top_to_bottom", "left_to_right") else -1

    def check(self) -> None:
        """Raises a `ValueError` unless the fields and the number of pixels are within their limits."""
        super().check()
        if self.width * self.height > MAX_PIXELS:
            raise ValueError(f"it is {self.width}×{self.height}, and the limit is {MAX_PIXELS:,} pixels")


def opencv_camera(
    name: str, ego_from_sensor: Pose, size: tuple[int, int], intrinsics: Any, readout_time: float = 0.0
) -> Camera:
    """A camera from OpenCV's intrinsics, whose first pixel's centre is at (0, 0): a 3×3 matrix, or a mapping with the
    keys fx, fy, cx and cy. Raises `ValueError` if they cannot be a camera's."""
    if isinstance(intrinsics, Mapping):
        intrinsics = [[intrinsics["fx"], 0, intrinsics["cx"]], [0, intrinsics["fy"], intrinsics["cy"]], [0, 0, 1]]
    (fx, _, cx), (_, fy, cy), _ = np.asarray(intrinsics, dtype=np.float64).tolist()
    if not (0 < fx < math.inf and 0 < fy < math.inf and math.isfinite(cx + cy)):
        raise ValueError(f"{name} cannot have fx = {fx}, fy = {fy}, cx = {cx} and cy = {cy}")
    return Camera(name, ego_from_sensor, *size, fx, fy, cx + 0.5, cy + 0.5, readout_time)
