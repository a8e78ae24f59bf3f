"""A `Recording` as part of a file: keys of a JSON header, and tensors whose names begin with `recorded.`."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from splatad_ns.drive.limits import MAX_DURATION
from splatad_ns.geometry import Trajectory
from splatad_ns.geometry.poses import LARGEST, are_rigid
from splatad_ns.scene.recording import Recording
from splatad_ns.sensors import Sweep
from splatad_ns.sensors.camera import MAX_PIXELS
from splatad_ns.sensors.lidar import LONGEST_SWEEP, MAX_RAYS


class _Stored(BaseModel, arbitrary_types_allowed=True, coerce_numbers_to_str=True, extra="forbid"):
    """Has pydantic make the dataclasses, and hold each field to its type."""

    recording: Recording


def pack_recording(recording: Recording) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The keys and the tensors from which `unpack_recording` makes the same."""
    header = {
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
    tensors = {}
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
    return header, tensors


def unpack_recording(header: dict[str, Any], tensors: dict[str, Tensor]) -> Recording:
    """Raises whatever damage leads to. `verdicts` finds the values that are of the right type and impossible."""
    return _Stored.model_validate({"recording": _fields({"originals": []} | header, tensors)}).recording


def header_text(header: dict[str, Any]) -> str:
    """A header as JSON."""
    return json.dumps(header, default=lambda array: array.tolist())


def verdicts(recording: Recording) -> Iterator[tuple[str, bool]]:
    """Each part's name, and whether its values are possible."""
    start, end = recording.span
    yield "span", _bounded(start) and 0 <= end - start <= MAX_DURATION
    yield "the vehicle's path", is_path(recording.ego)
    for sensor in recording.sensors:
        times = recording.times_of(sensor)
        yield f"the times of {sensor.name}", _bounded(*times) and times == sorted(times)
    for camera in (*recording.cameras, *(original.camera for original in recording.originals)):
        yield f"the sensor {camera.name}", camera.width * camera.height <= MAX_PIXELS
    originals = [original.camera.name for original in recording.originals if original.is_whole()]
    yield "the recorded cameras", not recording.originals or originals == [each.name for each in recording.cameras]
    for name, offsets in recording.camera_offsets.items():
        yield f"the poses of {name}", is_path(offsets)
    for lidar in recording.lidars:
        yield f"the sensor {lidar.name}", len(lidar.elevations) == len(lidar.heights)
        yield f"the rays of {lidar.name}", lidar.listed is None or _is_pattern(lidar.listed)
    names = {sensor.name for sensor in recording.sensors}
    yield "captures", any(capture.sensor in names for capture in recording.captures)
    for track in (*recording.actors, *recording.parked):
        yield f"the track {track.id}", _bounded(*track.size) and is_path(track.trajectory)


def is_path(path: Trajectory) -> bool:
    """Whether it has rigid poses at rising times."""
    times, poses = path.times, path.world_from_body
    return 0 < len(times) == len(poses) and _bounded(*times) and bool((np.diff(times) > 0).all()) and are_rigid(poses)


def _without(entry: object, field: str) -> dict[str, Any]:
    return {name: value for name, value in vars(entry).items() if name != field}


def _fields(header: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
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


def _is_pattern(rays: Sweep) -> bool:
    limits = ((rays.azimuths, math.tau), (rays.elevations, math.pi / 2 + 1e-6), (rays.times, LONGEST_SWEEP))
    within = all((np.abs(values) <= most).all() for values, most in limits)
    return rays.times.ndim == 1 and 0 < len(rays.times) <= MAX_RAYS and within


def _bounded(*values: float) -> bool:
    return all(abs(value) < LARGEST for value in values)
