"""A lidar's sweep as an image."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float32, Float64, Int64

from splatad_ns.geometry import Pose, to_parent
from splatad_ns.sensors import Lidar


@dataclass(frozen=True, eq=False)
class RangeImage:
    """Which ray each pixel is. A spinning lidar gives a panorama, with a row for each ring from the highest down, the
    vehicle's left on the left, and straight ahead in the middle. Any other has one row, in the order of its rays."""

    rays: Int64[np.ndarray, "H W"]
    """Their places in a sweep."""
    origins: Float64[np.ndarray, "H W 3"]
    directions: Float64[np.ndarray, "H W 3"]
    """Both in the chassis frame."""
    times: Float32[np.ndarray, "H W"]
    """Seconds after the observation's time."""

    @staticmethod
    def of(lidar: Lidar, chassis_from_ego: Pose) -> "RangeImage":
        """Lays out a lidar's scan pattern."""
        fired, mount = lidar.scan_pattern(), chassis_from_ego @ lidar.ego_from_sensor
        rays = np.arange(lidar.ray_count).reshape(1 if lidar.listed else len(lidar.elevations), -1)
        if not lidar.listed:
            up = 1 if mount[2, 2] >= 0 else -1
            rays = rays[np.argsort(-up * np.array(lidar.elevations), kind="stable")]
            rays = rays if lidar.clockwise == (up > 0) else rays[:, ::-1]
        origins = to_parent(mount, np.outer(fired.heights, (0, 0, 1)))
        return RangeImage(rays, origins[rays], fired.directions()[rays] @ mount[:3, :3].T, fired.times[rays])

    def points(self, ranges: Float32[np.ndarray, "H W"]) -> Float64[np.ndarray, "N 3"]:
        """The returns of an observed image, each in the chassis frame as it was when the ray was fired."""
        returned = ranges > 0
        return self.origins[returned] + self.directions[returned] * ranges[returned, None]
