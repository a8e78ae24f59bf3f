"""Finds what a run's path stands for, and loads it."""

import os
from pathlib import Path

import torch

from splatad_ns.errors import SimulationError
from splatad_ns.scene.file import SCENE_FILE, headers_of, load_scene
from splatad_ns.scene.plan import PLAN_FILE
from splatad_ns.simulation.segments import outline
from splatad_ns.simulation.segments.stage import Segments
from splatad_ns.simulation.segments.store import Store
from splatad_ns.simulation.stage import OneScene, Stage


def load_stage(path: Path | str, device: torch.device) -> Stage:
    """One scene, or a drive in segments, of which none is loaded yet."""
    if outline.HEADER_KEY in headers_of(file := scene_file(path)):
        return Segments(Store(outline.Outline.load(file), file.parent, device))
    scene = load_scene(file, device)
    scene.freeze()
    return OneScene(scene)


def scene_file(path: Path | str) -> Path:
    """The scene file of a run's folder or of its config.yml. Any other file is taken to be one."""
    path = Path(os.path.expanduser(path))
    if not path.exists():
        raise SimulationError(f"{path} is missing. Give a run's folder, its config.yml or a scene file.")
    file = path / SCENE_FILE if path.is_dir() else path.with_name(SCENE_FILE) if path.suffix == ".yml" else path
    if not file.is_file() and file.with_name(PLAN_FILE).is_file():
        raise SimulationError(f"Not all segments in {file.parent} are trained. Run its splatad batch command again.")
    if not file.is_file():
        raise SimulationError(f"{file.parent} has no {SCENE_FILE}. Give the folder that ns-train named when it ended.")
    return file
