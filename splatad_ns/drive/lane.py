"""The space that the vehicle takes up: its body as its own lidar sees it, and the lane that it drove through."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float64
from scipy.spatial import KDTree

from splatad_ns.drive.beams import Points
from splatad_ns.geometry import Pose, Trajectory, in_box, to_child, to_parent
from splatad_ns.geometry.angles import radii_of
from splatad_ns.sensors import Lidar, Sweep
from splatad_ns.sensors.sensor import Sensor

HALF_WIDTH = 1.0
CLEARANCE, HEADROOM = 0.4, 0.4
"""Metres above the road at which the lane begins, and above the highest sensor at which it ends."""
USUAL_HEIGHT = 1.5
"""Metres from the road to the highest sensor, where no lidar shows the road."""
SPACING, TIME_STEP = 0.25, 0.01
"""Metres between the poses along the path, and seconds between those from which they are chosen."""
BODY_HALF_LENGTH, BODY_HALF_WIDTH = 3.0, 1.1
"""Metres from the lidar along the vehicle, and from the vehicle's centre line, within which its body may lie."""
BODY_CLEARANCE = 0.45
"""Metres above the road below which nothing is taken for the body."""
SAME_PLACE, MARGIN = 0.05, 0.1
FEWEST_SWEEPS, FEWEST_RETURNS = 3, 10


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


def ego_extent(sweeps: Sequence[Points], ego_from_sensor: Pose) -> tuple[float, float, float] | None:
    """The metres along the sensor's axes that hold the body. It is what stays at one place near the lidar, and above
    the road, in all of these sweeps of a moving vehicle. `None` if nothing does."""
    if len(sweeps) < FEWEST_SWEEPS or not all(map(len, sweeps)):
        return None
    position = ego_from_sensor[:3, 3]
    first = to_parent(ego_from_sensor, sweeps[0])
    around = first[radii_of(first - position) < 15, 2]
    road = np.quantile(around, 0.2) if len(around) else np.inf
    near = []
    for points in sweeps:
        x, y, z = to_parent(ego_from_sensor, points).T
        near.append(
            points[
                (np.abs(x - position[0]) < BODY_HALF_LENGTH)
                & (np.abs(y) < BODY_HALF_WIDTH)
                & (z > road + BODY_CLEARANCE)
            ]
        )
    if min(map(len, near)) < FEWEST_RETURNS:
        return None
    body = near[0][np.all([KDTree(other).query(near[0])[0] < SAME_PLACE for other in near[1:]], axis=0)]
    return tuple((np.abs(body).max(axis=0) + MARGIN).tolist()) if len(body) >= FEWEST_RETURNS else None
