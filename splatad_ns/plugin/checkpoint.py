"""Checkpoints: the scene, the optimisers' state and the settings, under the names that nerfstudio looks for."""

import pickle
import re
from pathlib import Path
from typing import Any

import torch

from splatad_ns.formats.outputs import replacing
from splatad_ns.formats.versions import Format
from splatad_ns.plugin.messages import RunError
from splatad_ns.scene.file import pack
from splatad_ns.training.training import Training

VERSION_KEY = "splatad_checkpoint"


def _from_version_1(state: dict[str, Any]) -> None:
    training = state.get("training", {})
    training["terms"] = {"PlanarRegulariser": dict(zip(("rows", "planes"), training.pop("ties", ()), strict=False))}


FORMAT = Format("checkpoint", 2, RunError, {1: _from_version_1})


def name_of(step: int) -> str:
    """The file name of the checkpoint after a step."""
    return f"step-{step:09d}.ckpt"


def checkpoints(folder: Path) -> list[Path]:
    """The checkpoints in a folder, oldest first. Half-written and stray files are not among them."""
    return sorted(path for path in folder.glob("*.ckpt") if re.fullmatch(r"step-\d{9}\.ckpt", path.name))


def latest(folder: Path) -> Path:
    """The newest checkpoint in a folder, which must have one."""
    if not (found := checkpoints(folder)):
        raise RunError(f"There is no checkpoint in {folder}. Give a run that has saved one.")
    return found[-1]


def save(folder: Path, step: int, training: Training, settings: dict[str, str]) -> Path:
    """Writes a checkpoint and returns its path. `step` is the last one that was taken."""
    header, tensors = pack(training.scene)
    state = {
        VERSION_KEY: FORMAT.version,
        "step": step,
        "pipeline": {"header": header, "tensors": tensors},
        "training": training.state_dict(),
        "settings": settings,
    }
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / name_of(step)
    with replacing(path) as draft, draft.open("wb") as file:
        try:
            torch.save(state, file)
        except RuntimeError as error:  # closing a half-written archive fails too, which hides a full disk
            raise (error.__context__ or error) from None
    return path


def load(path: Path) -> dict[str, Any]:
    """Reads a checkpoint of any released version, and runs no code from it. Tensors are read when they are used."""
    if not path.is_file():
        raise RunError(f"{path} is not a file. Give a checkpoint from a run's nerfstudio_models folder.")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except (OSError, RuntimeError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise RunError(f"{path} is damaged or holds more than tensors. Copy it again, or remove it.") from error
    if not isinstance(state, dict) or not isinstance(version := state.get(VERSION_KEY), int):
        raise RunError(f"{path} is not a SplatAD checkpoint. Give one that splatad or splatad-small wrote.")
    FORMAT.upgrade(path, version, state)
    return state
