"""Makes one outline of trained segments. Where two overlap, their learned poses are blended as their pictures are."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float64
from scipy.spatial.transform import Rotation

from splatad_ns.drive.log import Track
from splatad_ns.drive.segments import Span, weights_at
from splatad_ns.geometry import Poses, Trajectory, mean_pose, rigid
from splatad_ns.scene.file import load_scene
from splatad_ns.scene.recording import TRACK_MARGIN, Recording
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation.labels.instances import parked_places
from splatad_ns.simulation.learned_poses import LearnedPoses
from splatad_ns.simulation.paths import STEP
from splatad_ns.simulation.segments.outline import Outline, Segment

ACTOR_STEP = 0.1
"""Seconds between an actor's poses, besides those of its labels."""


def join(recording: Recording, files: Sequence[Path], folder: Path) -> Outline:
    """The outline, for `folder`, of the scene files that were trained on a recording. One is in memory at a time."""
    segments, egos, heights = [], {}, []
    extrinsics, delays, paths = defaultdict(list), defaultdict(list), defaultdict[str, dict[int, Trajectory]](dict)
    for number, file in enumerate(files):
        learned = LearnedPoses(scene := load_scene(file))
        name, span = file.relative_to(folder).as_posix(), scene.recording.span
        segments.append(Segment(file=name, span=span, bytes=file.stat().st_size, gaussians=_gaussians_of_actors(scene)))
        egos[number] = learned.ego
        heights.append(learned.ego_from_road[2, 3])
        for sensor in learned.sensors.values():
            extrinsics[sensor.name].append(sensor.ego_from_sensor)
        for camera, delay in learned.delays.items():
            delays[camera].append(delay)
        for track in scene.recording.actors:
            paths[track.id][number] = learned.tracks[track.id].trajectory

    spans, (start, end) = [segment.span for segment in segments], recording.span
    ego = _blended(recording.ego, egos, spans, np.arange(start - TRACK_MARGIN, end + TRACK_MARGIN, STEP))
    actors = tuple(_with_learned_path(track, paths[track.id], spans) for track in recording.actors)
    mounted = [mean_pose(np.stack(extrinsics[each.name] or [each.ego_from_sensor])) for each in recording.sensors]
    mean_delays = {camera.name: float(np.mean(delays[camera.name] or 0)) for camera in recording.cameras}
    whole = replace(recording, actors=actors)
    return Outline(whole, tuple(segments), ego, np.stack(mounted), mean_delays, float(np.median(heights)))


@torch.no_grad()
def _gaussians_of_actors(scene: Scene) -> dict[str, int]:
    recording, bodies, places = scene.recording, scene.gaussians.body_ids, parked_places(scene)
    moving = torch.bincount(bodies, minlength=1 + len(recording.actors))[1:]
    parked = torch.bincount(places[(places >= 0) & (bodies == 0)], minlength=len(recording.parked))
    counts = zip((*recording.actors, *recording.parked), torch.cat([moving, parked]).tolist(), strict=True)
    return {track.id: count for track, count in counts if count}


def _with_learned_path(track: Track, learned: Mapping[int, Trajectory], spans: Sequence[Span]) -> Track:
    labelled = track.trajectory.times
    times = np.unique(np.append(labelled, np.arange(labelled[0], labelled[-1], ACTOR_STEP)).round(6))
    return replace(track, trajectory=_blended(track.trajectory, learned, spans, times))


def _blended(
    recorded: Trajectory, learned: Mapping[int, Trajectory], spans: Sequence[Span], times: Float64[np.ndarray, " T"]
) -> Trajectory:
    """`learned` is by segment. Where one has no path, it counts with the recorded one."""
    shares = defaultdict[int, dict[int, float]](dict)
    for row, time in enumerate(times.tolist()):
        for number, share in weights_at(spans, time):
            shares[number][row] = share
    poses: Poses = np.zeros((len(times), 4, 4))
    for number, by_row in shares.items():
        rows, own = np.array(list(by_row)), learned.get(number, recorded)
        is_known = (own.times[0] - STEP <= times[rows]) & (times[rows] <= own.times[-1] + STEP)
        found = np.where(is_known[:, None, None], own.at(times[rows]), recorded.at(times[rows]))
        poses[rows] += np.reshape(list(by_row.values()), (-1, 1, 1)) * found
    return Trajectory(times, rigid(Rotation.from_matrix(poses[:, :3, :3]), poses[:, :3, 3]))
