"""The scene file: safetensors with a JSON header, holding all that rendering needs."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError
from torch import Tensor

from splatad_ns.errors import InputError
from splatad_ns.formats.outputs import replacing
from splatad_ns.formats.versions import Format
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.gaussians import GaussianParameters
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.scene import Scene
from splatad_ns.scene.stored_recording import header_text, pack_recording, unpack_recording, verdicts

HEADER_KEY = "splatad_scene"
SCENE_FILE = "scene.safetensors"
"""Its name in a run's folder."""


class SceneFileError(InputError):
    """A stored scene cannot be read."""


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


class _Stored(BaseModel, extra="forbid"):
    """Has pydantic make the dataclass, and hold each field to its type."""

    config: SceneConfig


def pack(scene: Scene) -> tuple[str, dict[str, Tensor]]:
    """The header and the tensors from which `unpack` makes the same scene."""
    header, recorded = pack_recording(scene.recording)
    learned = {name: value.detach().cpu().contiguous() for name, value in scene.state_dict().items()}
    return header_text({"version": FORMAT.version, "config": asdict(scene.config)} | header), learned | recorded


def unpack(text: str, tensors: dict[str, Tensor], source: Path | str) -> Scene:
    """Makes a scene on the CPU of what `pack` gave. `source` names it in errors."""
    with naming_damage(source):
        return _scene(json.loads(text), dict(tensors), source)


def save_scene(scene: Scene, path: Path) -> None:
    """Writes a scene file, which replaces an older one only once it is whole."""
    write_file(path, HEADER_KEY, *pack(scene))


def load_scene(path: Path, device: torch.device | str = "cpu") -> Scene:
    """Reads a scene file of any released version."""
    return unpack(*read_file(path, HEADER_KEY), path).to(device)


def write_file(path: Path, key: str, header: str, tensors: dict[str, Tensor]) -> None:
    """Writes safetensors with a header under that key, at one stroke."""
    with replacing(path) as draft:
        # save_file would make a file that only its owner can read.
        draft.write_bytes(safetensors.torch.save(tensors, {key: header}))


def headers_of(path: Path) -> dict[str, str]:
    """A file's headers by their keys. Its tensors are not read."""
    with _opening(path), safetensors.safe_open(path, "pt") as file:
        return file.metadata() or {}


def read_file(path: Path, key: str) -> tuple[str, dict[str, Tensor]]:
    """The header under that key, and the tensors."""
    if key not in (headers := headers_of(path)):
        raise SceneFileError(f"{path} holds tensors but no scene. Give a run's scene.safetensors.")
    with _opening(path):
        return headers[key], safetensors.torch.load_file(path)


@contextmanager
def naming_damage(source: Path | str) -> Iterator[None]:
    """Inside, whatever a damaged header or tensor leads to raises a `SceneFileError`."""
    try:
        yield
    except SceneFileError:
        raise
    except (LookupError, TypeError, ValueError, ArithmeticError, RuntimeError) as error:
        cause = repr(error)
        if isinstance(error, ValidationError):
            cause = f"{'.'.join(map(str, error.errors()[0]['loc']))}: {error.errors()[0]['msg']}"
        raise SceneFileError(f"{source} holds a damaged scene ({cause}). Copy or train it again.") from error


def check_verdicts(source: Path | str, found: Iterable[tuple[str, bool]]) -> None:
    """Refuses the first part that is not sound."""
    if part := next((part for part, is_sound in found if not is_sound), None):
        raise SceneFileError(f"{source} holds impossible values in {part}. Copy or train it again.")


@contextmanager
def _opening(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, safetensors.SafetensorError) as error:
        raise SceneFileError(f"{path} cannot be read ({error}). Give a run's scene.safetensors.") from error


def _scene(header: dict[str, Any], tensors: dict[str, Tensor], source: Path | str) -> Scene:
    FORMAT.upgrade(source, header["version"], header, tensors)
    config, recording = _Stored(config=header["config"]).config, unpack_recording(header, tensors)
    check_verdicts(source, _verdicts(recording, tensors))
    gaussians = GaussianParameters.blank(len(tensors["gaussians.body_ids"]), config.feature_channels)
    gaussians.body_ids.copy_(tensors["gaussians.body_ids"])
    scene = Scene(config, recording, gaussians)
    scene.load_state_dict({name: value for name, value in tensors.items() if not name.startswith("recorded.")})
    return scene


def _verdicts(recording: Recording, tensors: dict[str, Tensor]) -> Iterator[tuple[str, bool]]:
    """Gaussians that are not finite are fine: renders skip them."""
    yield from verdicts(recording)
    ids = tensors["gaussians.body_ids"]
    yield "gaussians.body_ids", bool(((ids >= 0) & (ids <= len(recording.actors))).all())
    for name, values in tensors.items():
        yield name, name.startswith("gaussians.") or bool(values.isfinite().all())
