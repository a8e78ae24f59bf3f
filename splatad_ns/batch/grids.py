"""Spells out the renders whose scenario is a grid: a job for each cell, which waits for its run's."""

import functools
import hashlib
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from splatad_ns.batch import schema
from splatad_ns.batch.inputs import SCENE_FILE, Input
from splatad_ns.batch.jobs import CELL_SCENARIO, PRODUCTS, CellOf, Job, Step, folder_name, scenario_flags
from splatad_ns.errors import BatchError, SimulationError

MAX_NAME_BYTES, DIGEST_LETTERS = 120, 8

Cells = list[tuple[Mapping[str, float], str]]
"""Each cell's values, and its scenario's text."""


def with_cells(jobs: Sequence[Job]) -> list[Job]:
    """The jobs without their renders of grids, each followed by a job for every cell."""
    cells_of, spelled = functools.cache(_cells), []
    for job in jobs:
        render = next((step for step in job.steps if step.name == "render"), None)
        names = scenario_flags(render.command) if render else []
        if not (render and names and (cells := cells_of(path := job.home / names[-1]))):
            spelled.append(job)
            continue
        spelled.append(replace(job, steps=tuple(step for step in job.steps if step is not render)))
        spelled += [_cell_job(job, render, path, values, text) for values, text in cells]
    return spelled


def batch_of(scenario: Path, runs: Sequence[Path], flags: str) -> dict[str, Any]:
    """The batch that renders a scenario on each of these runs, with more flags of `splatad render` as one line."""
    try:
        words = shlex.split(flags)
    except ValueError as error:
        raise BatchError(f"--render cannot be split into flags: {error}.") from error
    if scenario_flags(words):
        raise BatchError(f"The scenario is {scenario}, so leave --scenario out of --render.")
    logs = []
    for run in (Path(os.path.abspath(os.path.expanduser(each))) for each in runs):
        if not run.exists():
            raise BatchError(f"{run} is missing. Give a run's folder, its config.yml or a scene file.")
        folder = run.parent if run.name in ("config.yml", SCENE_FILE) else run
        logs.append({"name": _last_bytes("-".join(folder.parts[1:][-3:])), "run": str(run)})
    render = [f"--scenario={scenario.absolute()}", *words]
    return {"steps": ["render"], "render": render, "logs": logs, "variants": [{"name": _last_bytes(scenario.stem)}]}


def short_keys(keys: Sequence[str]) -> list[str]:
    """The last part of each key, or the whole of it where two would be the same."""
    lasts = [key.rpartition(".")[2] for key in keys]
    return [last if lasts.count(last) == 1 else key for key, last in zip(keys, lasts, strict=True)]


def number_text(value: float) -> str:
    """As short as reads back the same."""
    return repr(value).removesuffix(".0")


def cell_name(values: Mapping[str, float]) -> str:
    """Such as `speed_kph=30,gap=10`. It does not depend on the other cells, so longer lists leave it as it is."""
    keys = (folder_name(key.replace("[", "").replace("]", "")) for key in short_keys(list(values)))
    name = ",".join(f"{key}={number_text(value)}" for key, value in zip(keys, values.values(), strict=True))
    if len(name) <= MAX_NAME_BYTES:
        return name
    return f"{name[: MAX_NAME_BYTES - DIGEST_LETTERS - 1]}-{hashlib.sha256(name.encode()).hexdigest()[:DIGEST_LETTERS]}"


def _last_bytes(name: str) -> str:
    return os.fsencode(name)[-schema.MAX_NAME_BYTES :].decode(errors="ignore")


def _cells(path: Path) -> Cells:
    """None unless the file is a grid. If it cannot be read, its render says why."""
    from splatad_ns.simulation.grid import Grid  # PyTorch would slow every other batch
    from splatad_ns.simulation.scenario import read_content

    try:
        content = read_content(path)
    except SimulationError:
        return []
    grid = Grid.of(content, path)
    return [(cell.values, cell.scenario.with_full_paths().text()) for cell in grid] if grid.axes else []


def _cell_job(job: Job, render: Step, grid: Path, values: Mapping[str, float], text: str) -> Job:
    name = cell_name(values)
    folder, verb, flags = job.folder / "grid" / name, render.command[:3], _without_scenario(render.command[4:])
    places = f"--output={(folder / PRODUCTS['render']).parent}", f"--scenario={folder / CELL_SCENARIO}"
    # The grid's own name and digest are left out, or a longer list would repeat every cell.
    source = render.settings[: -len(("render", *render.command[4:], *scenario_flags(render.command)))]
    settings = (*source, "render", *flags, hashlib.sha256(text.encode()).hexdigest())
    inputs = (*(each for each in render.inputs if each.path != grid), Input(grid, "named by a grid"))
    step = Step("render", (*verb, *places, *flags), settings, inputs)
    return replace(job, folder=folder, steps=(step,), cell=CellOf(job.folder, name, tuple(values.items()), text))


def _without_scenario(flags: Sequence[str]) -> list[str]:
    pairs = zip(("", *flags), flags, strict=False)
    return [word for before, word in pairs if "--scenario" not in (before, word.partition("=")[0])]
