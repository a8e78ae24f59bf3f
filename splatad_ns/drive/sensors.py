"""What a rig's sensors are and where they are mounted."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from jaxtyping import Float64
from numpy.typing import ArrayLike

Readout = Literal["top_to_bottom", "bottom_to_top", "left_to_right", "right_to_left"]


@dataclass(frozen=True, eq=False)
class Camera:
    """A pinhole camera with x right, y down and z forward. The first pixel's centre is at (0.5, 0.5)."""

    name: str
    ego_from_sensor: Float64[np.ndarray, "4 4"]
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    readout_time: float = 0.0
    """Seconds from one edge of the image to the other: row j of H is exposed ((j + 0.5) / H − 0.5) of this late."""
    readout_direction: Readout = "top_to_bottom"

    @property
    def reads_rows(self) -> bool:
        """Whether the lines that are exposed one after another are rows, and not columns."""
        return self.readout_direction in ("top_to_bottom", "bottom_to_top")

    @property
    def readout_sign(self) -> int:
        """1 if time rises with a line's number, and −1 if it falls."""
        return 1 if self.readout_direction in ("top_to_bottom", "left_to_right") else -1


def opencv_camera(
    name: str,
    ego_from_sensor: Float64[np.ndarray, "4 4"],
    size: tuple[int, int],
    intrinsics: ArrayLike,
    readout_time: float = 0.0,
) -> Camera:
    """From fx, fy, cx, cy with the first pixel's centre at (0, 0). Raises `ValueError` if they cannot be a camera's."""
    fx, fy, cx, cy = np.asarray(intrinsics, dtype=np.float64).tolist()
    if not (0 < fx < math.inf and 0 < fy < math.inf and math.isfinite(cx + cy)):
        raise ValueError(f"{name} cannot have fx = {fx}, fy = {fy}, cx = {cx} and cy = {cy}")
    return Camera(name, ego_from_sensor, *size, fx, fy, cx + 0.5, cy + 0.5, readout_time)


@dataclass(frozen=True, eq=False)
class Lidar:
    """A lidar that spins about its z axis. Azimuth is atan2(y, x)."""

    name: str
    ego_from_sensor: Float64[np.ndarray, "4 4"]
    elevations: tuple[float, ...]
    """Radians, by ring."""
    heights: tuple[float, ...]
    """Metres up the z axis at which each ring's beam leaves."""
    azimuth_step: float
    """Radians between two firings of a ring."""
    period: float
    """Seconds per turn."""
    clockwise: bool = True
    """Whether azimuth falls with time."""
    divergence: tuple[float, float] = (3e-3, 1.5e-3)
    """Horizontal and vertical beam divergence in radians."""
    max_range: float = 300.0
    """Metres beyond which it reports nothing."""

    @property
    def spin_rate(self) -> float:
        """The change of azimuth in radians per second."""
        return (-1 if self.clockwise else 1) * math.tau / self.period
