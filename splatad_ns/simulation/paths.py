"""Trajectories that were not recorded: steered or made up."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from splatad_ns.errors import SimulationError
from splatad_ns.geometry import Pose, Trajectory, rigid
from splatad_ns.geometry.motion import Motion, on_host
from splatad_ns.geometry.poses import LARGEST
from splatad_ns.geometry.trajectory import VELOCITY_WINDOW
from splatad_ns.simulation.arguments import finite, rigid_poses

STEP = 0.02
"""Seconds between the poses of a resampled trajectory."""
CREEP = 1.0
"""Metres a second. A slower vehicle steers as if it had this speed, so a parked one does not spin about."""
LONGEST_STEERED = 8 * 3600.0
"""Seconds, which is more than any log lasts."""


def pose(x: float = 0, y: float = 0, z: float = 0, yaw: float = 0, pitch: float = 0, roll: float = 0) -> Pose:
    """A pose from metres and radians. With x forward, y left and z up, yaw turns left and pitch lowers the nose."""
    values = finite("A pose", (x, y, z, yaw, pitch, roll), 6)
    return rigid(Rotation.from_euler("ZYX", values[3:]), values[:3])


def checked(trajectory: Trajectory) -> Trajectory:
    """A user's trajectory in float64. Raises `SimulationError` unless its times rise and its poses are rigid."""
    times = finite("A trajectory's times", trajectory.times, np.array(trajectory.times, object).size)
    if not len(times) or (np.diff(times) < 1 / LARGEST).any():
        raise SimulationError("A trajectory needs at least one pose, and its times must rise.")
    return Trajectory(times, rigid_poses("Each pose of a trajectory", trajectory.world_from_body, len(times)))


def steered(trajectory: Trajectory, times: ArrayLike, shifts: ArrayLike) -> Trajectory:
    """Eases through rows of (forward, left, up, yaw) at two or more times, and holds the first and the last. The
    body turns to face the way that it goes, as in a lane change."""
    keys, (first, last) = np.asarray(times, dtype=np.float64), trajectory.times[[0, -1]]
    if last - first > LONGEST_STEERED:
        raise SimulationError(
            f"The path lasts {last - first:,.0f} s, and one with several shifts may last {LONGEST_STEERED:,.0f} s. "
            "Give it nearer times, less delay or more speed."
        )
    padded = np.concatenate([[keys[0] - 1], keys, [keys[-1] + 1]])
    curve = PchipInterpolator(padded, np.pad(np.asarray(shifts), ((1, 1), (0, 0)), "edge"))
    moments = np.linspace(first, last, int((last - first) / STEP) + 2) if last > first else trajectory.times
    values, rates = (curve(moments.clip(keys[0], keys[-1]), order) for order in (0, 1))
    before, now, after = (trajectory.at(moments + side * VELOCITY_WINDOW) for side in (-0.5, 0, 0.5))
    speeds = np.einsum("ti,ti->t", (after - before)[:, :3, 3], now[:, :3, 0]) / VELOCITY_WINDOW + rates[:, 0]
    yaws = values[:, 3] + np.arctan(rates[:, 1] / np.copysign(np.abs(speeds).clip(min=CREEP), speeds + CREEP / 2))
    return Trajectory(moments, now @ rigid(Rotation.from_rotvec(yaws[:, None] * (0, 0, 1)), values[:, :3]))


def coasting(motion: Motion, time: float, seconds: float) -> Trajectory:
    """The path, from a time and for so many seconds either way, of a body that keeps its velocities."""
    offsets = np.linspace(-1, 1, 21) * max(abs(seconds), STEP)
    linear, angular = (on_host(part).numpy() for part in (motion.linear, motion.angular))
    poses = rigid(Rotation.from_rotvec(offsets[:, None] * angular)) @ motion.poses()
    poses[:, :3, 3] = motion.poses()[:3, 3] + offsets[:, None] * linear
    return Trajectory(time + offsets, poses)
