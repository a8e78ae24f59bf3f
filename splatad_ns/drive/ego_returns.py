"""Finds the returns that a lidar has from its own vehicle."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from splatad_ns.drive.beams import Points
from splatad_ns.geometry import Pose, to_parent
from splatad_ns.geometry.angles import radii_of

HALF_LENGTH, HALF_WIDTH = 3.0, 1.1
"""Metres from the lidar along the vehicle, and from the vehicle's centre line, within which its body may lie."""
CLEARANCE = 0.45
"""Metres above the road below which nothing is taken for the body."""
SAME_PLACE, MARGIN = 0.05, 0.1
FEWEST_SWEEPS, FEWEST_RETURNS = 3, 10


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
        near.append(points[(np.abs(x - position[0]) < HALF_LENGTH) & (np.abs(y) < HALF_WIDTH) & (z > road + CLEARANCE)])
    if min(map(len, near)) < FEWEST_RETURNS:
        return None
    body = near[0][np.all([KDTree(other).query(near[0])[0] < SAME_PLACE for other in near[1:]], axis=0)]
    return tuple((np.abs(body).max(axis=0) + MARGIN).tolist()) if len(body) >= FEWEST_RETURNS else None
