"""What the values in a stored scene must satisfy before they reach SciPy or the kernels."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float64
from torch import Tensor

from splatad_ns.drive.limits import MAX_DURATION, MAX_PIXELS
from splatad_ns.drive.sensors import Camera, Lidar
from splatad_ns.drive.trajectory import Trajectory
from splatad_ns.scene.recording import Recording

LARGEST = 1e12
"""No length or time is larger, and its square still fits a float32."""


def are_rigid(poses: Float64[np.ndarray, "*batch 4 4"]) -> bool:
    turns = poses[..., :3, :3]
    return bool(
        (np.abs(poses) < LARGEST).all()
        and np.abs(turns @ turns.swapaxes(-1, -2) - np.eye(3)).max() <= 0.01
        and (np.linalg.det(turns) > 0).all()
        and np.abs(poses[..., 3, :] - (0, 0, 0, 1)).max() <= 1e-6
    )


def faulty_parts(recording: Recording, tensors: dict[str, Tensor]) -> list[str]:
    """Their names. A Gaussian that is not finite is no fault, since renders skip it."""
    return [part for part, is_sound in _verdicts(recording, tensors) if not is_sound]


def _verdicts(recording: Recording, tensors: dict[str, Tensor]) -> Iterator[tuple[str, bool]]:
    (start, end), ids = recording.span, tensors["gaussians.body_ids"]
    yield "span", _bounded(start) and 0 <= end - start <= MAX_DURATION
    yield "the vehicle's path", _is_path(recording.ego)
    for sensor in recording.sensors:
        times = [capture.time for capture in recording.captures if capture.sensor == sensor.name]
        yield f"the sensor {sensor.name}", _is_camera(sensor) if isinstance(sensor, Camera) else _is_lidar(sensor)
        yield f"the mounting of {sensor.name}", are_rigid(sensor.ego_from_sensor)
        yield f"the times of {sensor.name}", _bounded(*times) and times == sorted(times)
    names = {sensor.name for sensor in recording.sensors}
    yield "captures", any(capture.sensor in names for capture in recording.captures)
    for track in (*recording.actors, *recording.parked):
        yield f"the track {track.id}", _bounded(*track.size) and _is_path(track.trajectory)
    yield "gaussians.body_ids", bool(((ids >= 0) & (ids <= len(recording.actors))).all())
    for name, values in tensors.items():
        yield name, name.startswith("gaussians.") or bool(values.isfinite().all())


def _is_path(path: Trajectory) -> bool:
    times, poses = path.times, path.world_from_body
    return 0 < len(times) == len(poses) and _bounded(*times) and bool((np.diff(times) > 0).all()) and are_rigid(poses)


def _is_camera(camera: Camera) -> bool:
    positive = _positive(camera.width, camera.height, camera.fx, camera.fy)
    return (
        positive and camera.width * camera.height <= MAX_PIXELS and _bounded(camera.cx, camera.cy, camera.readout_time)
    )


def _is_lidar(lidar: Lidar) -> bool:
    """Its range may be infinite."""
    rings = 0 < len(lidar.elevations) == len(lidar.heights) and _bounded(*lidar.elevations, *lidar.heights)
    return rings and _positive(lidar.azimuth_step, lidar.period) and _bounded(*lidar.divergence) and lidar.max_range > 0


def _positive(*values: float) -> bool:
    return all(1 / LARGEST < value < LARGEST for value in values)


def _bounded(*values: float) -> bool:
    return all(abs(value) < LARGEST for value in values)
