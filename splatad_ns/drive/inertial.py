"""Smooths the poses of a GPS/IMU with the velocities that it recorded beside them."""

import numpy as np
from jaxtyping import Float64
from scipy.interpolate import CubicHermiteSpline
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation, RotationSpline

from splatad_ns.geometry import Trajectory, rigid

SETTLING_TIME = 3.0
"""Seconds over which a jump in the recorded position is spread."""
MAX_INTERVAL = 0.5
"""Seconds beyond which two velocities no longer tell how far the vehicle went between them."""
SUBDIVISIONS = 4


def follow_velocities(recorded: Trajectory, velocities: Float64[np.ndarray, "T 3"]) -> Trajectory:
    """A smooth trajectory that moves with the world-frame velocities and, in the long run, keeps to the positions.

    Each satellite fix makes the recorded position jump by centimetres. Registration can undo a slow drift for a frame
    that it has not seen, but not a jump.
    """
    times, positions = recorded.times, recorded.world_from_body[:, :3, 3]
    if len(times) < 2:
        return recorded
    intervals = np.diff(times)[:, None]
    steps = (velocities[:-1] + velocities[1:]) / 2 * intervals
    steps = np.where(intervals > MAX_INTERVAL, np.diff(positions, axis=0), steps)
    reckoned = np.concatenate([np.zeros((1, 3)), np.cumsum(steps, axis=0)])
    offsets = gaussian_filter1d(positions - reckoned, SETTLING_TIME / np.median(intervals), axis=0, mode="nearest")

    # A trajectory is linear between its samples, and a car's body rocks too quickly for that at 10 Hz.
    dense = np.append(np.linspace(times[:-1], times[1:], SUBDIVISIONS, endpoint=False, axis=1), times[-1])
    turning = RotationSpline(times, Rotation.from_matrix(recorded.world_from_body[:, :3, :3]))
    moving = CubicHermiteSpline(times, reckoned + offsets, velocities)
    return Trajectory(dense, rigid(turning(dense), moving(dense)))
