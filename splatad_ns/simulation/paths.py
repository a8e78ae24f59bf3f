"""Trajectories that were not recorded: shifted, steered, corrected or made up."""

import numpy as np
import torch
from jaxtyping import Float64
from numpy.typing import ArrayLike
from scipy.interpolate import PchipInterpolator
from scipy.spatial.transform import Rotation

from splatad_ns.drive.poses import rigid
from splatad_ns.drive.trajectory import Trajectory
from splatad_ns.scene.checks import LARGEST
from splatad_ns.scene.motion import Motion
from splatad_ns.scene.paths import VELOCITY_WINDOW
from splatad_ns.simulation.errors import SimulationError, finite, rigid_poses

STEP = 0.02
"""Seconds between the poses of a resampled trajectory."""
CREEP = 1.0
"""Metres a second. A slower vehicle steers as if it had this speed, so a parked one does not spin about."""
LONGEST_STEERED = 8 * 3600.0
"""Seconds, which is more than any log lasts."""

Matrix = Float64[np.ndarray, "4 4"]


def pose(x: float = 0, y: float = 0, z: float = 0, yaw: float = 0, pitch: float = 0, roll: float = 0) -> Matrix:
    """In metres and radians. With x forward, y left and z up, yaw turns to the left and pitch lowers the nose."""
    values = finite("A pose", (x, y, z, yaw, pitch, roll), 6)
    return rigid(Rotation.from_euler("ZYX", values[3:]), values[:3])


def checked(trajectory: Trajectory) -> Trajectory:
    times = finite("A trajectory's times", trajectory.times, np.array(trajectory.times, object).size)
    if not len(times) or (np.diff(times) < 1 / LARGEST).any():
        raise SimulationError("A trajectory needs at least one pose, and its times must rise.")
    return Trajectory(times, rigid_poses("Each pose of a trajectory", trajectory.world_from_body, len(times)))


def shifted(trajectory: Trajectory, offset: Matrix) -> Trajectory:
    """By the same offset in the body's own frame at every time."""
    return Trajectory(trajectory.times, trajectory.world_from_body @ offset)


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


def nudged(trajectory: Trajectory, changes: Float64[np.ndarray, "T 6"]) -> Trajectory:
    """As `Motion.nudged`, for each pose."""
    poses = trajectory.world_from_body.copy()
    poses[:, :3, :3] = Rotation.from_rotvec(changes[:, 3:]).as_matrix() @ poses[:, :3, :3]
    poses[:, :3, 3] += changes[:, :3]
    return Trajectory(trajectory.times, poses)


def state_at(
    trajectory: Trajectory, time: float
) -> tuple[Matrix, Float64[np.ndarray, " 3"], Float64[np.ndarray, " 3"]]:
    """The pose, and the linear and angular velocity in the world frame."""
    before, now, after = trajectory.at(time + VELOCITY_WINDOW * np.array([-0.5, 0, 0.5]))
    turn = Rotation.from_matrix(after[:3, :3] @ before[:3, :3].T).as_rotvec()
    return now, (after - before)[:3, 3] / VELOCITY_WINDOW, turn / VELOCITY_WINDOW


def as_motion(poses: np.ndarray, linear: np.ndarray, angular: np.ndarray, device: torch.device) -> Motion:
    """Of one body or many, with one copy to the device."""
    table = np.concatenate([poses[..., :3, :], linear[..., None], angular[..., None]], axis=-1, dtype=np.float32)
    columns = torch.from_numpy(table).to(device, non_blocking=True)
    return Motion(columns[..., :3], columns[..., 3], columns[..., 4], columns[..., 5])
