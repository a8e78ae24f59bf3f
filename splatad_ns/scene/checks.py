"""What the values in a stored scene must satisfy, besides their fields' limits, before they reach the kernels."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from splatad_ns.drive.limits import MAX_DURATION
from splatad_ns.geometry import Trajectory
from splatad_ns.geometry.poses import LARGEST, are_rigid
from splatad_ns.scene.recording import Recording
from splatad_ns.sensors.camera import MAX_PIXELS


def faulty_parts(recording: Recording, tensors: dict[str, Tensor]) -> list[str]:
    """Names the parts that hold impossible values. Gaussians that are not finite are fine: renders skip them."""
    return [part for part, is_sound in _verdicts(recording, tensors) if not is_sound]


def _verdicts(recording: Recording, tensors: dict[str, Tensor]) -> Iterator[tuple[str, bool]]:
    start, end = recording.span
    yield "span", _bounded(start) and 0 <= end - start <= MAX_DURATION
    yield "the vehicle's path", _is_path(recording.ego)
    for sensor in recording.sensors:
        times = recording.times_of(sensor)
        yield f"the times of {sensor.name}", _bounded(*times) and times == sorted(times)
    for camera in recording.cameras:
        yield f"the sensor {camera.name}", camera.width * camera.height <= MAX_PIXELS
    for lidar in recording.lidars:
        yield f"the sensor {lidar.name}", len(lidar.elevations) == len(lidar.heights)
    names = {sensor.name for sensor in recording.sensors}
    yield "captures", any(capture.sensor in names for capture in recording.captures)
    for track in (*recording.actors, *recording.parked):
        yield f"the track {track.id}", _bounded(*track.size) and _is_path(track.trajectory)
    ids = tensors["gaussians.body_ids"]
    yield "gaussians.body_ids", bool(((ids >= 0) & (ids <= len(recording.actors))).all())
    for name, values in tensors.items():
        yield name, name.startswith("gaussians.") or bool(values.isfinite().all())


def _is_path(path: Trajectory) -> bool:
    times, poses = path.times, path.world_from_body
    return 0 < len(times) == len(poses) and _bounded(*times) and bool((np.diff(times) > 0).all()) and are_rigid(poses)


def _bounded(*values: float) -> bool:
    return all(abs(value) < LARGEST for value in values)
