"""Motion compensation: a lidar moves and turns while it sweeps, so each ray has a pose of its own."""

import numpy as np
from jaxtyping import Float, Float64

from splatad_ns.geometry import Trajectory, to_child, to_parent
from splatad_ns.sensors import Lidar, Sweep


def compensate(sweep: Sweep, lidar: Lidar, ego: Trajectory, time: float) -> Float64[np.ndarray, "R 3"]:
    """Where each ray of the sweep captured at `time` ends in the world. A dropped ray ends at its origin."""
    in_ego = to_parent(lidar.ego_from_sensor, sweep.points())
    return to_parent(ego.at(time + sweep.times.astype(np.float64)), in_ego)


def uncompensate(
    points: Float[np.ndarray, "N 3"], times: Float64[np.ndarray, " N"], lidar: Lidar, ego: Trajectory
) -> Float64[np.ndarray, "N 3"]:
    """World points in the frame that the lidar had at each one's time, given in the log's seconds."""
    return to_child(lidar.ego_from_sensor, to_child(ego.at(times), points))
