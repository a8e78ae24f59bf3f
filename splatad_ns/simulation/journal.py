"""What an unfinished render has written, so that the same command can go on from there."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from splatad_ns.errors import SimulationError
from splatad_ns.scene.file import pack
from splatad_ns.simulation.opening import scene_file
from splatad_ns.simulation.scenario import Scenario
from splatad_ns.simulation.stage import OneScene, Stage

JOURNAL_NAME = "unfinished-render.jsonl"
DRAFT_NAME = ".draft"


def is_unfinished(folder: Path) -> bool:
    """Whether a folder holds a render that was stopped."""
    return (folder / JOURNAL_NAME).is_file()


class Journal:
    """A render's progress on disk: a line for its inputs, then one for each finished step, with its files' sizes.

    Args:
        folder: Claimed by the caller. It must be empty, or hold an unfinished render with the same inputs.
        inputs: All that the files depend on, under names that a message can use.
    """

    def __init__(self, folder: Path, inputs: Mapping[str, str]) -> None:
        self._folder, self._path, self._inputs = folder, folder / JOURNAL_NAME, inputs
        self._finished: dict[str, dict[str, Any]] = {}
        if not is_unfinished(folder):
            return
        before, *steps = self._read() or [{}]
        if changed := [name for name, value in inputs.items() if before.get(name) != value]:
            raise SimulationError(
                f"{folder} holds an unfinished render, and this one differs in {' and '.join(changed)}. "
                "To go on, run the command that began it. Otherwise delete that folder, or give a new one."
            )
        self._finished = {step["step"]: step for step in steps}

    def once(self, step: str, write: Callable[[Path], Any]) -> Any:
        """Calls `write` with an empty folder for its files, unless that step was finished and its files are still
        whole. Returns its result, as JSON can hold it."""
        if (done := self._finished.get(step)) and all(self._has(name, size) for name, size in done["files"].items()):
            return done["result"]
        draft = self._folder / DRAFT_NAME
        shutil.rmtree(draft, ignore_errors=True)  # a killed render leaves it
        draft.mkdir()
        try:
            result = write(draft)
            files = {str(path.relative_to(draft)): path.stat().st_size for path in draft.rglob("*") if path.is_file()}
            self._append({"step": step, "result": result, "files": files})
            for name in files:
                (self._folder / name).parent.mkdir(exist_ok=True)
                (draft / name).replace(self._folder / name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return result

    def finish(self) -> None:
        """Deletes the journal, which marks the render as whole."""
        shutil.rmtree(self._folder / DRAFT_NAME, ignore_errors=True)
        self._path.unlink(missing_ok=True)

    def _has(self, name: str, size: int) -> bool:
        return (path := self._folder / name).is_file() and path.stat().st_size == size

    def _read(self) -> list[Any]:
        """A line that was cut short, as by a full disk, counts as not written."""
        lines = []
        for line in self._path.read_bytes().splitlines():
            with suppress(ValueError):
                lines.append(json.loads(line))
        return lines

    def _append(self, step: Mapping[str, Any]) -> None:
        """The file begins with the first step, so a render that finished none leaves its folder free. A step starts
        its own line, whatever became of the one before."""
        start = "" if self._path.exists() else json.dumps(self._inputs)
        with self._path.open("a", encoding="utf8") as file:
            file.write(f"{start}\n{json.dumps(step)}")


def fingerprint(stage: Stage, scenario: Scenario, flags: object) -> dict[str, str]:
    """Digests all that a render depends on. Files count by what they hold, and `flags` by its `repr`."""
    return {
        "the scene": _scene_digest(stage),
        "the scenario or the flags": hashlib.sha256(f"{scenario.entry!r} {flags!r}".encode()).hexdigest(),
        "a file that the scenario names": _files_digest(scenario),
        "the device": stage.device.type,
        "the release of splatad-ns": version("splatad-ns"),
    }


def _scene_digest(stage: Stage) -> str:
    """As it was loaded: a training may have replaced its file since. An outline changes with any of its segments."""
    header, tensors = pack(stage.scene) if isinstance(stage, OneScene) else stage.learned.pack()
    digest = hashlib.sha256(header.encode())
    for tensor in tensors.values():
        digest.update(tensor.numpy().data)
    return digest.hexdigest()


def _files_digest(scenario: Scenario) -> str:
    entry, digest = scenario.entry, hashlib.sha256()
    paths = [scene_file(scenario.file(edit.scene)) for edit in entry.actors if edit.scene]
    paths += [scenario.file(lidar.rays) for lidar in entry.lidars or () if lidar.rays]
    paths += [scenario.file(entry.terrain.file)] if entry.terrain else []
    for path in dict.fromkeys(paths):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
