"""The scene file: safetensors with a JSON header, holding all that rendering needs."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from splatad_ns.drive.limits import MAX_DURATION
from splatad_ns.errors import InputError
from splatad_ns.formats.outputs import replacing
from splatad_ns.formats.versions import Format
from splatad_ns.geometry import Trajectory
from splatad_ns.geometry.poses import LARGEST, are_rigid
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.gaussians import GaussianParameters
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.scene import Scene
from splatad_ns.sensors import Sweep
from splatad_ns.sensors.camera import MAX_PIXELS
from splatad_ns.sensors.lidar import LONGEST_SWEEP, MAX_RAYS

HEADER_KEY = "splatad_scene"
SCENE_FILE = "scene.safetensors"
"""Its name in a run's folder."""


class SceneFileError(InputError):
    """A stored scene cannot be read."""


def faulty_parts(recording: Recording, tensors: dict[str, Tensor]) -> list[str]:
    """Names the parts that hold impossible values. Gaussians that are not finite are fine: renders skip them."""
    return [part for part, is_sound in _verdicts(recording, tensors) if not is_sound]


def _from_version_1(header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    header["config"]["half_precision"] = False  # its decoders were trained in float32, and render as they did


def _from_version_3(header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    header.setdefault("parked", [])
    for part in ("deformation", "lidar_opacity", "exposure_drift", "sky_map", "glare", "flat_field", "skip_steep"):
        header["config"].setdefault(part, False)
    for old, new in (("trajectory", "trajectory"), ("mounting", "extrinsic")):
        tensors[f"rig.{new}_translations"] = tensors.pop(f"rig.{old}_shifts")
        tensors[f"rig.{new}_rotvecs"] = tensors.pop(f"rig.{old}_turns")


FORMAT = Format("scene", 5, SceneFileError, {1: _from_version_1, 3: _from_version_3})


class _Stored(BaseModel, arbitrary_types_allowed=True, coerce_numbers_to_str=True, extra="forbid"):
    """Has pydantic make these dataclasses, and hold each field to its type."""

    config: SceneConfig
    recording: Recording


def pack(scene: Scene) -> tuple[str, dict[str, Tensor]]:
    """The header and the tensors from which `unpack` makes the same scene."""
    recording = scene.recording
    header = {
        "version": FORMAT.version,
        "config": asdict(scene.config),
        "name": recording.name,
        "origin": asdict(recording.origin),
        "span": recording.span,
        "cameras": [asdict(camera) for camera in recording.cameras],
        "originals": [asdict(original.camera) for original in recording.originals],
        "lidars": [_without(lidar, "listed") for lidar in recording.lidars],
        "ray_lists": [lidar.name for lidar in recording.lidars if lidar.listed],
        "actors": [_without(track, "trajectory") for track in recording.actors],
        "parked": [_without(track, "trajectory") for track in recording.parked],
        "captures": recording.captures,
        "ros_names": recording.ros_names and asdict(recording.ros_names),
        "camera_offsets": list(recording.camera_offsets),
    }
    tensors = {name: value.detach().cpu().contiguous() for name, value in scene.state_dict().items()}
    tracks = (*recording.actors, *recording.parked)
    trajectories = [recording.ego, *(track.trajectory for track in tracks), *recording.camera_offsets.values()]
    for index, trajectory in enumerate(trajectories):
        tensors[f"recorded.{index}.times"] = torch.tensor(np.ascontiguousarray(trajectory.times))
        tensors[f"recorded.{index}.poses"] = torch.tensor(np.ascontiguousarray(trajectory.world_from_body))
    for index, original in enumerate(recording.originals):
        if original.body is not None:
            tensors[f"recorded.body.{index}"] = torch.frombuffer(bytearray(original.body), dtype=torch.uint8)
    for index, lidar in enumerate(recording.lidars):
        if rays := lidar.listed:
            tensors[f"recorded.rays.{index}"] = torch.tensor(np.stack([rays.azimuths, rays.elevations, rays.times]))
    return json.dumps(header, default=lambda array: array.tolist()), tensors


def unpack(text: str, tensors: dict[str, Tensor], source: Path | str) -> Scene:
    """Makes a scene on the CPU of what `pack` gave. `source` names it in errors."""
    try:
        return _scene(json.loads(text), dict(tensors), source)
    except SceneFileError:
        raise
    except (LookupError, TypeError, ValueError, ArithmeticError, RuntimeError) as error:
        cause = repr(error)
        if isinstance(error, ValidationError):
            cause = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
        raise SceneFileError(f"{source} holds a damaged scene ({cause}). Copy or train it again.") from error


def save_scene(scene: Scene, path: Path) -> None:
    """Writes a scene file, which replaces an older one only once it is whole."""
    header, tensors = pack(scene)
    with replacing(path) as draft:
        # save_file would make a file that only its owner can read.
        draft.write_bytes(safetensors.torch.save(tensors, {HEADER_KEY: header}))


def load_scene(path: Path, device: torch.device | str = "cpu") -> Scene:
    """Reads a scene file of any released version."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = (file.metadata() or {}).get(HEADER_KEY)
        tensors = safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise SceneFileError(f"{path} cannot be read ({error}). Give a run's scene.safetensors.") from error
    if header is None:
        raise SceneFileError(f"{path} holds tensors but no scene. Give a run's scene.safetensors.")
    return unpack(header, tensors, path).to(device)


def _without(entry: object, field: str) -> dict[str, Any]:
    return {name: value for name, value in vars(entry).items() if name != field}


def _scene(header: dict[str, Any], tensors: dict[str, Tensor], source: Path | str) -> Scene:
    FORMAT.upgrade(source, header["version"], header, tensors)
    header.setdefault("originals", [])
    stored = _Stored.model_validate({"config": header["config"], "recording": _recording_fields(header, tensors)})
    if parts := faulty_parts(stored.recording, tensors):
        raise SceneFileError(f"{source} holds impossible values in {parts[0]}. Copy or train it again.")
    gaussians = GaussianParameters.blank(len(tensors["gaussians.body_ids"]), stored.config.feature_channels)
    gaussians.body_ids.copy_(tensors["gaussians.body_ids"])
    scene = Scene(stored.config, stored.recording, gaussians)
    scene.load_state_dict({name: value for name, value in tensors.items() if not name.startswith("recorded.")})
    return scene


def _recording_fields(header: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    def trajectory(index: int) -> dict[str, np.ndarray]:
        times, poses = (tensors[f"recorded.{index}.{part}"].cpu().double().numpy() for part in ("times", "poses"))
        return {"times": times, "world_from_body": poses}

    def sensors(kind: str) -> list[dict[str, Any]]:
        return [each | {"ego_from_sensor": np.array(each["ego_from_sensor"], float)} for each in header[kind]]

    def body(index: int) -> bytes | None:
        return None if (png := tensors.get(f"recorded.body.{index}")) is None else png.cpu().numpy().tobytes()

    def rays(index: int, name: str) -> Sweep | None:
        if name not in header.get("ray_lists", []) and f"recorded.rays.{index}" not in tensors:
            return None
        azimuths, elevations, times = tensors[f"recorded.rays.{index}"].cpu().float().numpy()
        return Sweep.unanswered(azimuths, elevations, np.zeros_like(times), times, np.zeros_like(times))

    moving, stored = len(header["actors"]), header["actors"] + header["parked"]
    tracks = [track | {"trajectory": trajectory(index)} for index, track in enumerate(stored, 1)]
    offsets = {name: trajectory(index) for index, name in enumerate(header.get("camera_offsets", []), 1 + len(stored))}
    return {
        **{key: header[key] for key in ("name", "origin", "span", "captures")},
        "ros_names": header.get("ros_names"),
        "camera_offsets": offsets,
        "ego": trajectory(0),
        "cameras": sensors("cameras"),
        "originals": [{"camera": each, "body": body(index)} for index, each in enumerate(sensors("originals"))],
        "lidars": [each | {"listed": rays(index, each["name"])} for index, each in enumerate(sensors("lidars"))],
        "actors": tracks[:moving],
        "parked": tracks[moving:],
    }


def _verdicts(recording: Recording, tensors: dict[str, Tensor]) -> Iterator[tuple[str, bool]]:
    start, end = recording.span
    yield "span", _bounded(start) and 0 <= end - start <= MAX_DURATION
    yield "the vehicle's path", _is_path(recording.ego)
    for sensor in recording.sensors:
        times = recording.times_of(sensor)
        yield f"the times of {sensor.name}", _bounded(*times) and times == sorted(times)
    for camera in (*recording.cameras, *(original.camera for original in recording.originals)):
        yield f"the sensor {camera.name}", camera.width * camera.height <= MAX_PIXELS
    originals = [original.camera.name for original in recording.originals if original.is_whole()]
    yield "the recorded cameras", not recording.originals or originals == [each.name for each in recording.cameras]
    for name, offsets in recording.camera_offsets.items():
        yield f"the poses of {name}", _is_path(offsets)
    for lidar in recording.lidars:
        yield f"the sensor {lidar.name}", len(lidar.elevations) == len(lidar.heights)
        yield f"the rays of {lidar.name}", lidar.listed is None or _is_pattern(lidar.listed)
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


def _is_pattern(rays: Sweep) -> bool:
    limits = ((rays.azimuths, math.tau), (rays.elevations, math.pi / 2 + 1e-6), (rays.times, LONGEST_SWEEP))
    within = all((np.abs(values) <= most).all() for values, most in limits)
    return rays.times.ndim == 1 and 0 < len(rays.times) <= MAX_RAYS and within


def _bounded(*values: float) -> bool:
    return all(abs(value) < LARGEST for value in values)
