"""The scene file: safetensors with a JSON header, holding all that rendering needs."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor

from splatad_ns.drive.log import Origin, Track
from splatad_ns.drive.sensors import Camera, Lidar
from splatad_ns.drive.trajectory import Trajectory
from splatad_ns.errors import InputError
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.gaussians import Gaussians
from splatad_ns.scene.recording import Capture, Recording
from splatad_ns.scene.scene import Scene

FORMAT_VERSION = 3
HEADER_KEY = "splatad_scene"
SCENE_FILE = "scene.safetensors"
"""Its name in a run's folder."""


class SceneFileError(InputError):
    """A stored scene cannot be read."""


def pack(scene: Scene) -> tuple[str, dict[str, Tensor]]:
    """The header and the tensors from which `unpack` makes the same scene."""
    recording = scene.recording
    header = {
        "version": FORMAT_VERSION,
        "config": asdict(scene.config),
        "name": recording.name,
        "origin": asdict(recording.origin),
        "span": recording.span,
        "cameras": [asdict(camera) for camera in recording.cameras],
        "lidars": [asdict(lidar) for lidar in recording.lidars],
        "actors": [_without_trajectory(track) for track in recording.actors],
        "parked": [_without_trajectory(track) for track in recording.parked],
        "captures": recording.captures,
    }
    tensors = {name: value.detach().cpu().contiguous() for name, value in scene.state_dict().items()}
    tracks = (*recording.actors, *recording.parked)
    for index, trajectory in enumerate([recording.ego, *(track.trajectory for track in tracks)]):
        tensors[f"recorded.{index}.times"] = torch.tensor(np.ascontiguousarray(trajectory.times))
        tensors[f"recorded.{index}.poses"] = torch.tensor(np.ascontiguousarray(trajectory.world_from_body))
    return json.dumps(header, default=lambda array: array.tolist()), tensors


def unpack(text: str, tensors: dict[str, Tensor], source: Path | str) -> Scene:
    """A scene on the CPU. `source` names it in errors."""
    try:
        header = json.loads(text)
        if header["version"] > FORMAT_VERSION:
            raise SceneFileError(
                f"{source} has scene format version {header['version']}, and this splatad-ns reads up to "
                f"{FORMAT_VERSION}. Upgrade splatad-ns."
            )
        if header["version"] == 1:  # its decoders were trained in float32, and render as they did
            header["config"]["half_precision"] = False
        config = SceneConfig(**header["config"])
        gaussians = Gaussians.blank(len(tensors["gaussians.body_ids"]), config.feature_channels)
        gaussians.body_ids.copy_(tensors["gaussians.body_ids"])
        scene = Scene(config, _recording(header, tensors), gaussians)
        scene.load_state_dict({name: value for name, value in tensors.items() if not name.startswith("recorded.")})
    except (LookupError, TypeError, RuntimeError, json.JSONDecodeError) as error:
        raise SceneFileError(f"{source} holds a damaged scene ({error!r}). Copy or train it again.") from error
    return scene


def save_scene(scene: Scene, path: Path) -> None:
    header, tensors = pack(scene)
    with replacing(path) as draft:
        # save_file would make a file that only its owner can read.
        draft.write_bytes(safetensors.torch.save(tensors, {HEADER_KEY: header}))


def load_scene(path: Path, device: torch.device | str = "cpu") -> Scene:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = (file.metadata() or {}).get(HEADER_KEY)
        tensors = safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise SceneFileError(f"{path} cannot be read ({error}). Give a run's scene.safetensors.") from error
    if header is None:
        raise SceneFileError(f"{path} holds tensors but no scene. Give a run's scene.safetensors.")
    return unpack(header, tensors, path).to(device)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole and on disk."""
    draft = path.with_name(f".{path.name}.part")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _without_trajectory(track: Track) -> dict[str, Any]:
    return {name: value for name, value in vars(track).items() if name != "trajectory"}


def _recording(header: dict[str, Any], tensors: dict[str, Tensor]) -> Recording:
    def trajectory(index: int) -> Trajectory:
        return Trajectory(*(tensors[f"recorded.{index}.{part}"].cpu().numpy() for part in ("times", "poses")))

    def fields(stored: dict[str, Any]) -> dict[str, Any]:
        restored: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
        return {k: np.array(v) if k == "ego_from_sensor" else v for k, v in restored.items()}

    moving, stored = len(header["actors"]), header["actors"] + header.get("parked", [])
    tracks = tuple(Track(**fields(track), trajectory=trajectory(1 + i)) for i, track in enumerate(stored))
    return Recording(
        name=header["name"],
        origin=Origin(**fields(header["origin"])),
        span=tuple(header["span"]),
        ego=trajectory(0),
        cameras=tuple(Camera(**fields(camera)) for camera in header["cameras"]),
        lidars=tuple(Lidar(**fields(lidar)) for lidar in header["lidars"]),
        actors=tracks[:moving],
        parked=tracks[moving:],
        captures=tuple(Capture(*capture) for capture in header["captures"]),
    )
