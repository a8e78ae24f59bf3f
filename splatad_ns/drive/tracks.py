"""Annotated objects: which of them move, where they are beyond their labels, and which points are theirs."""

from dataclasses import replace

import numpy as np
from jaxtyping import Bool, Float, Float64
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from splatad_ns.drive.log import DriveLog, Track
from splatad_ns.geometry import Pose, Poses, Trajectory, in_box, to_child
from splatad_ns.geometry.poses import rotvecs_between

JITTER, DRIFT = 0.5, 0.35
"""Metres by which labels may be off, and metres a second by which poses may drift."""
GLITCH = 0.55
RATE_WINDOW = 0.55
"""Seconds at each end of a track from which its speed and rate of turn are taken."""


def moving_tracks(log: DriveLog) -> tuple[Track, ...]:
    """The tracks that move between the log's first capture and its last.

    Between some two times they cover more ground than `JITTER` and `DRIFT` explain. Brief strays do not count.
    """
    moments = [image.time for image in log.images]
    moments += [sweep.time + side * sweep.sensor.period for sweep in log.sweeps for side in (-0.5, 0.5)]
    if not moments:
        return ()
    return tuple(track for track in log.tracks if _moves(track.trajectory, min(moments), max(moments)))


def parked_tracks(log: DriveLog, span: tuple[float, float]) -> tuple[Track, ...]:
    """The tracks that do not move, each at one pose throughout `span`. One that is labelled only at other times
    counts if it never moves."""
    moving, parked = moving_tracks(log), []
    start, end = span
    for track in log.tracks:
        first, last = track.trajectory.times[[0, -1]]
        if track not in moving and ((first <= end and start <= last) or not _moves(track.trajectory, first, last)):
            pose = track.trajectory.at(np.clip((start + end) / 2, first, last))
            parked.append(replace(track, trajectory=Trajectory(np.array(span), np.stack([pose, pose]))))
    return tuple(parked)


def _moves(trajectory: Trajectory, start: float, end: float) -> bool:
    times = np.unique(np.clip(trajectory.times, start, end))
    ground = _steadied(trajectory).at(times)[:, :2, 3]
    return bool((pdist(ground) > JITTER + DRIFT * pdist(times[:, None])).any())


def _steadied(trajectory: Trajectory) -> Trajectory:
    """Each position is the median of those within `GLITCH` seconds, as many before it as after. That keeps any motion
    that goes one way, and removes a few labels that stray and come back."""
    times, poses = trajectory.times, trajectory.world_from_body.copy()
    places = np.arange(len(times))
    before = places - np.searchsorted(times, times - GLITCH)
    after = np.searchsorted(times, times + GLITCH) - 1 - places
    reach = np.minimum(np.minimum(before, after).clip(min=1), np.minimum(places, places[::-1]))
    for side in np.unique(reach):
        rows = places[reach == side]
        windows = rows[:, None] + np.arange(-side, side + 1)
        poses[rows, :3, 3] = np.median(trajectory.world_from_body[windows, :3, 3], axis=1)
    return Trajectory(times, poses)


def extend(track: Track, seconds: float) -> Track:
    """The track, begun `seconds` earlier and ended as much later at the rates that it has near each end."""
    if seconds <= 0:
        return track
    times, poses = track.trajectory.times, track.trajectory.world_from_body
    first, last = _pose_beyond(times[::-1], poses[::-1], -seconds), _pose_beyond(times, poses, seconds)
    times = np.concatenate([[times[0] - seconds], times, [times[-1] + seconds]])
    return replace(track, trajectory=Trajectory(times, np.stack([first, *poses, last])))


def delayed(track: Track, seconds: float) -> Track:
    """The track, so many seconds later."""
    path = track.trajectory
    return replace(track, trajectory=Trajectory(path.times + seconds, path.world_from_body)) if seconds else track


def inside_box(
    track: Track,
    points: Float[np.ndarray, "R 3"],
    times: Float64[np.ndarray, " R"],
    padding: tuple[float, float, float] = (0.25, 0.25, 0.1),
) -> tuple[Bool[np.ndarray, " R"], Float64[np.ndarray, "N 3"]]:
    """Which world points lie in the box at their own times, in the log's seconds, and where in its frame.

    The padding is added to each side. The box holds nothing before the track begins or after it ends; see `extend`.
    """
    trajectory = track.trajectory
    mask = np.zeros(len(points), dtype=bool)
    start = max(trajectory.times[0], times.min(initial=np.inf))
    end = min(trajectory.times[-1], times.max(initial=-np.inf))
    if start > end:
        return mask, np.empty((0, 3))

    # Interpolating poses is the costly step, so only points near the box's path get that far.
    path = trajectory.at(np.unique(np.clip(trajectory.times, start, end)))[:, :3, 3]
    reach = np.linalg.norm(np.divide(track.size, 2) + padding)
    low, high = path.min(axis=0) - reach, path.max(axis=0) + reach
    near = np.flatnonzero((points[:, 0] >= low[0]) & (points[:, 0] <= high[0]))
    near = near[(points[near, 1] >= low[1]) & (points[near, 1] <= high[1])]
    near = near[(times[near] >= start) & (times[near] <= end)]

    local = to_child(trajectory.at(times[near]), points[near])
    inside = in_box(local, track.size, padding)
    mask[near[inside]] = True
    return mask, local[inside]


def _pose_beyond(times: Float64[np.ndarray, " T"], poses: Poses, seconds: float) -> Pose:
    """The pose `seconds` after the last one listed."""
    pose = poses[-1].copy()
    if len(times) == 1:
        return pose
    count = max(int((np.abs(times - times[-1]) <= RATE_WINDOW).sum()), 2)
    times, poses = times[-count:], poses[-count:]
    states = np.concatenate([rotvecs_between(pose, poses), poses[:, :3, 3]], axis=1)
    # The median over all pairs (Theil–Sen) is not swayed by one misplaced label.
    i, j = np.triu_indices(count, k=1)
    step = seconds * np.median((states[j] - states[i]) / (times[j] - times[i])[:, None], axis=0)
    pose[:3, :3] = Rotation.from_rotvec(step[:3]).as_matrix() @ pose[:3, :3]
    pose[:3, 3] += step[3:]
    return pose
