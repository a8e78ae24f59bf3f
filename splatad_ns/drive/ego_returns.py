"""Finds the returns that a lidar has from its own vehicle."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64
from scipy.spatial import KDTree

from splatad_ns.drive.beams import Points
from splatad_ns.geometry import to_parent

HALF_LENGTH, HALF_WIDTH = 3.0, 1.1
"""Metres from the lidar along the vehicle, and from the vehicle's centre line, within which its body may lie."""
CLEARANCE = 0.45
"""Metres above the road below which nothing is taken for the body."""
SAME_PLACE, MARGIN = 0.05, 0.1
FEWEST_SWEEPS, FEWEST_RETURNS = 3, 10


def ego_extent(
    sweeps: Sequence[Points], ego_from_sensor: Float64[np.ndarray, "4 4"]
) -> tuple[float, float, float] | None:
    """The metres along the sensor's axes that hold the body. It is what stays at one place near the lidar, and above
    the road, in all of these sweeps of a moving vehicle. `None` if nothing does."""
    if len(sweeps) < FEWEST_SWEEPS or not all(map(len, sweeps)):
        return None
    sensor, mounted = ego_from_sensor[:3, 3], [to_parent(ego_from_sensor, points) for points in sweeps]
    around = mounted[0][np.linalg.norm(mounted[0][:, :2] - sensor[:2], axis=1) < 15, 2]
    road = np.quantile(around, 0.2) if len(around) else np.inf
    near = [
        points[(np.abs(x - sensor[0]) < HALF_LENGTH) & (np.abs(y) < HALF_WIDTH) & (z > road + CLEARANCE)]
        for points, (x, y, z) in zip(sweeps, (each.T for each in mounted), strict=True)
    ]
    if min(map(len, near)) < FEWEST_RETURNS:
        return None
    body = near[0][np.all([KDTree(other).query(near[0])[0] < SAME_PLACE for other in near[1:]], axis=0)]
    if len(body) < FEWEST_RETURNS:
        return None
    x, y, z = (np.abs(body).max(axis=0) + MARGIN).tolist()
    return x, y, z
