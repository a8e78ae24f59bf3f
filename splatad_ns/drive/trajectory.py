"""Makes a `Trajectory` of the poses in a file, checks it, and matches it with the captures that it covers."""

import warnings
from collections import Counter
from pathlib import Path

import numpy as np
from jaxtyping import Float64
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from splatad_ns.drive.limits import MAX_POSITION
from splatad_ns.drive.log import DriveLog, LogError
from splatad_ns.drive.selection import with_captures
from splatad_ns.geometry import Poses, Trajectory, rigid

POSE_REACH = 0.06
"""Seconds beyond the first and last pose at which a capture still has one: a little over half of a usual frame."""
TOP_SPEED = 70.0
"""Metres a second that no road vehicle exceeds."""


def from_quaternions(wxyz: ArrayLike, translation: ArrayLike) -> Poses:
    """One pose or many as matrices. Raises `ValueError` unless all are finite and of unit length."""
    wxyz, translation = np.asarray(wxyz, dtype=np.float64), np.asarray(translation, dtype=np.float64)
    if wxyz.shape[-1:] != (4,) or translation.shape != (*wxyz.shape[:-1], 3):
        raise ValueError("a pose needs a quaternion of four numbers and a position of three")
    faults = {
        "has a value that is not finite": ~np.isfinite(np.concatenate([wxyz, translation], axis=-1)).all(axis=-1),
        f"has a position over {MAX_POSITION:g} m": np.abs(translation).max(axis=-1) > MAX_POSITION,
        "has a quaternion that is not of unit length": np.abs(np.linalg.norm(wxyz, axis=-1) - 1) > 0.01,
    }
    for fault, poses in faults.items():
        if poses.any():
            raise ValueError(f"pose {poses.argmax() + 1} of {poses.size} {fault}" if poses.ndim else f"a pose {fault}")
    return rigid(Rotation.from_quat(wxyz, scalar_first=True), translation)


def trajectory_from(times: Float64[np.ndarray, " T"], poses: Poses, spacing: float = 1e-4) -> Trajectory:
    """The trajectory of dated poses in any order. One within `spacing` seconds of another must repeat it."""
    if len(times) == 0:
        raise ValueError("it has no poses")
    order = np.argsort(times, kind="stable")
    times, poses = times[order], poses[order]
    intervals, changes = np.diff(times), np.abs(np.diff(poses, axis=0)).max(axis=(1, 2))
    if (clashes := (intervals < spacing) & (changes > 0.02 + TOP_SPEED * intervals)).any():
        first, second = sorted(order[clashes.argmax() :][:2] + 1)
        raise ValueError(f"poses {first} and {second} differ, but have the same time")
    kept = np.append(True, intervals >= spacing)
    return Trajectory(times[kept], poses[kept])


def within_poses(log: DriveLog, source: Path) -> DriveLog:
    """Leaves out, with a warning, the captures from before or after the poses in the file `source`."""
    lost = Counter(capture.sensor.name for capture in log.captures if not log.ego.covers(capture.time, POSE_REACH))
    if not log.captures:
        raise LogError(f"{source} dates none of the images and sweeps. Give it as it was published.")
    if lost.total() == len(log.captures):
        raise LogError(
            f"{source} has poses from {log.ego.times[0]:.6g} s to {log.ego.times[-1]:.6g} s, and the captures are from "
            f"{log.span[0]:.6g} s to {log.span[1]:.6g} s. Give all times on one clock and in one unit."
        )
    if counts := ", ".join(f"{count} of {name}" for name, count in lost.items()):
        warnings.warn(f"{source} has no poses for some frames ({counts}); they are left out.", stacklevel=2)
    return with_captures(log, lambda capture: log.ego.covers(capture.time, POSE_REACH))
