"""The space that the vehicle drove through, in which nothing can have stood still."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float64
from scipy.spatial import KDTree

from splatad_ns.geometry import Trajectory, in_box, to_child, to_parent
from splatad_ns.sensors import Lidar, Sweep
from splatad_ns.sensors.sensor import Sensor

HALF_WIDTH = 1.0
CLEARANCE, HEADROOM = 0.4, 0.4
"""Metres above the road at which the lane begins, and above the highest sensor at which it ends."""
USUAL_HEIGHT = 1.5
"""Metres from the road to the highest sensor, where no lidar shows the road."""
SPACING, TIME_STEP = 0.25, 0.01
"""Metres between the poses along the path, and seconds between those from which they are chosen."""


def road_height(lidar: Lidar, sweep: Sweep) -> float | None:
    """The road's z in the vehicle's frame, from the returns ahead of it and behind. `None` if there are too few."""
    x, y, z = (to_parent(lidar.ego_from_sensor, sweep.points()[sweep.returned]) - lidar.ego_from_sensor[:3, 3]).T
    near = z[(np.abs(y) < 3 * HALF_WIDTH) & (np.abs(x) < 15) & (z < -CLEARANCE)]
    return float(np.quantile(near, 0.4) + lidar.ego_from_sensor[2, 3]) if len(near) >= 10 else None


class Lane:
    def __init__(
        self, ego: Trajectory, sensors: Sequence[Sensor], road: float | None, span: tuple[float, float]
    ) -> None:
        """The lane driven between the times of `span`. `road` is the road's z in the vehicle's frame."""
        positions = np.array([sensor.ego_from_sensor[:3, 3] for sensor in sensors])
        forward, _, top = positions[positions[:, 2].argmax()]
        low, high = (top - USUAL_HEIGHT if road is None else road) + CLEARANCE, top + HEADROOM
        self._centre = np.array([forward, np.median(positions[:, 1]), (low + high) / 2])
        self._size = np.array([4 * SPACING, 2 * HALF_WIDTH, high - low])
        poses = ego.at(np.append(np.arange(*span, TIME_STEP), span[1]))
        travelled = np.append(0, np.linalg.norm(np.diff(poses[:, :3, 3], axis=0), axis=1).cumsum())
        self._poses = poses[np.unique(travelled // SPACING, return_index=True)[1]]
        self._tree = KDTree(to_parent(self._poses, self._centre))

    def holds(self, points: Float64[np.ndarray, "N 3"]) -> Bool[np.ndarray, " N"]:
        """Which world points lie in the space that the vehicle drove through."""
        distances, nearest = self._tree.query(points, distance_upper_bound=np.linalg.norm(self._size / 2))
        inside = np.isfinite(distances)
        local = to_child(self._poses[nearest[inside]], points[inside]) - self._centre
        inside[inside] = in_box(local, self._size)
        return inside
