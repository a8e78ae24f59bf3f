"""Deskewing, or motion compensation: a lidar moves and rotates while it sweeps, so each ray has a pose of its own."""

import numpy as np
from jaxtyping import Float, Float64

from splatad_ns.drive.log import SweepCapture
from splatad_ns.geometry import Trajectory, to_child, to_parent
from splatad_ns.sensors import Lidar, Sweep


def compensate(sweep: Sweep, lidar: Lidar, ego: Trajectory, time: float) -> Float64[np.ndarray, "R 3"]:
    """Deskews the sweep captured at `time`: where each ray ends in the world. A dropped one ends at its origin."""
    in_ego = to_parent(lidar.ego_from_sensor, sweep.points())
    return to_parent(ego.at(time + sweep.times.astype(np.float64)), in_ego)


def deskewed_returns(capture: SweepCapture, ego: Trajectory) -> tuple[Float64[np.ndarray, "N 3"], np.ndarray]:
    """Loads a sweep, and gives its returns in the world with their times in the log's seconds."""
    sweep = capture.load()
    sweep = sweep.take(sweep.returned)
    return compensate(sweep, capture.sensor, ego, capture.time), capture.time + sweep.times.astype(np.float64)


def uncompensate(
    points: Float[np.ndarray, "N 3"], times: Float64[np.ndarray, " N"], lidar: Lidar, ego: Trajectory
) -> Float64[np.ndarray, "N 3"]:
    """World points in the frame that the lidar had at each one's time, given in the log's seconds."""
    return to_child(lidar.ego_from_sensor, to_child(ego.at(times), points))
