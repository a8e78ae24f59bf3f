"""Sharpens a tracked path by aligning the sweeps' flat patches, each at its own time, one window after another."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from splatad_ns.drive.beams import Times
from splatad_ns.drive.odometry import OdometryError
from splatad_ns.drive.registration import Correction, Schedule, fit_correction
from splatad_ns.drive.surfels import Surfels
from splatad_ns.geometry import Trajectory, rigid, to_child

WINDOW, OVERLAP = 40, 8
"""Sweeps that are aligned together, and that one window shares with the next."""
SCHEDULE: Schedule = ((0.3, (1,)), (0.1, (1,)), (0.05, (1, 3)), (0.03, (1, 2, 4)), (0.03, (1, 2, 4)))
PRIOR = np.repeat([[0.1, 10.0], [0.1, 3.0], [0.3, 10.0]], 3, axis=1)
"""As in `registration`, but loose, because a tracked path has no quick motion that could be trusted."""
POSES_PER_SWEEP = 4
FARTHEST_CHANGE = 0.15
"""Metres by which tracking is never wrong in most steps of a window. Patches that say so are not of real surfaces."""
FEWEST_PATCHES = 200
LEAST_HOLD, LONGEST_SLIDE = 0.003, 2.0
"""The mean square of the walls' normals along a direction below which nothing shows motion that way, and the seconds
for which that may last."""


def smoothly(path: Trajectory) -> Trajectory:
    """The path with more poses, on cubic splines through its own, and carried on for half a step at each end."""
    places = np.arange((len(path.times) - 1) * POSES_PER_SWEEP + 1) / POSES_PER_SWEEP
    times, poses = np.interp(places, np.arange(len(path.times)), path.times), path.world_from_body
    rotations = RotationSpline(path.times, Rotation.from_matrix(poses[:, :3, :3]))(times)
    curve = Trajectory(times, rigid(rotations, CubicSpline(path.times, poses[:, :3, 3], bc_type="natural")(times)))
    return extended(curve, float(np.median(np.diff(path.times))) / 2)


def extended(path: Trajectory, seconds: float) -> Trajectory:
    """The path with two more poses before it and after it, at the velocities that it has there."""
    beyond = np.array([0.5, 1.0]) * seconds
    times = np.concatenate([path.times[0] - beyond[::-1], path.times, path.times[-1] + beyond])
    return Trajectory(times, path.at(times))


def refined(path: Trajectory, times: Sequence[float], sweeps: Iterable[Surfels]) -> Trajectory:
    """The path under which the sweeps at these times agree. Their patches come as `path` places them."""
    spacing, poses = float(np.median(np.diff(times))), path.world_from_body.copy()
    window, done = list[Surfels](), 0
    for last, surfels in enumerate(_holding(times, sweeps)):
        window.append(surfels)
        if len(window) < WINDOW and last < len(times) - 1:
            continue
        first = last + 1 - len(window)
        correction = fit_correction([window], path, (times[first], times[last]), spacing, PRIOR, SCHEDULE)
        # A window takes over from the one before in the middle of their overlap, where both are at their best.
        end = len(poses) if last == len(times) - 1 else int(np.searchsorted(path.times, times[last - OVERLAP // 2])) + 1
        trusted = _change(correction, np.array(times[first : last + 1])) < FARTHEST_CHANGE
        own = (correction.of(path, path.times[done:end]) if trusted else path).at(path.times[done:end])
        poses[done:end] = poses[done] @ np.linalg.inv(own[0]) @ own
        window, done = window[-OVERLAP:], end - 1
    return Trajectory(path.times, poses)


def _change(correction: Correction, times: Times) -> float:
    """The median metres by which the correction changes a step."""
    old, new = (path.at(times) for path in (correction.ego, correction.of(correction.ego, times)))
    old_steps, new_steps = (to_child(poses[:-1], poses[1:, :3, 3]) for poses in (old, new))
    return float(np.median(np.linalg.norm(new_steps - old_steps, axis=1)))


def _holding(times: Sequence[float], sweeps: Iterable[Surfels]) -> Iterator[Surfels]:
    """Passes the patches on. Between plain walls every sweep looks the same, and tracking takes that for a stop."""
    since = None
    for time, surfels in zip(times, sweeps, strict=True):
        if not _slides(surfels):
            since = None
        elif since is None:
            since = time
        if since is not None and (time - since >= LONGEST_SLIDE or (since, time) == (times[0], times[-1])):
            raise OdometryError(since, "no surface faces along the way, as in a plain tunnel")
        yield surfels


def _slides(surfels: Surfels) -> bool:
    """Whether there are walls, and all run the same way."""
    normals = surfels.normals[np.abs(surfels.normals[:, 2]) < 0.5, :2]
    return len(normals) > FEWEST_PATCHES and np.linalg.eigvalsh(normals.T @ normals)[0] < LEAST_HOLD * len(normals)
