"""Digests of the files that a job reads, by which a batch notices that a finished step is out of date."""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from splatad_ns.dataparsers.bag import SUFFIXES as BAG_SUFFIXES
from splatad_ns.dataparsers.kitti_tracking import SENSORS as KITTI_SENSORS
from splatad_ns.drive.drive_json import FILE_NAME
from splatad_ns.drive.files import any_case

SCENE_FILE = "scene.safetensors"
"""As in scene/file.py, whose import would bring PyTorch into every worker."""
TEXT, MAX_TEXT_BYTES = (".json", ".yaml", ".yml", ".txt", ".xml", ".csv"), 2**24
"""These files count by what they hold. All others count by their size and the time of their last change."""
NOT_DATA = ("outputs", "nohup.out", "Thumbs.db")
ABSENT = "absent"
"""In place of a digest. Data that was deleted or is not mounted does not make its scores wrong."""


@dataclass(frozen=True)
class Input:
    path: Path
    kind: Literal["data", "data of a run", "argument", "named by a grid"]
    sequence: str | None = None


def digest(source: Input, ignored: Collection[Path]) -> str:
    """A hash that changes with an input's files. `ignored` are the batch's own, which may lie among the data."""
    if source.kind == "data of a run":
        return digest(data, ignored) if (data := _data_of(source.path)) else ABSENT
    if not os.path.exists(source.path):
        return ABSENT
    total = hashlib.sha256()
    for path in sorted(set(_files(source, ignored))):
        if os.path.isfile(path) and os.access(path, os.R_OK):
            status = path.stat()
            is_text = path.suffix.lower() in TEXT and status.st_size <= MAX_TEXT_BYTES
            state = hashlib.sha256(path.read_bytes()).hexdigest() if is_text else int(status.st_mtime)
            total.update(os.fsencode(f"{os.path.relpath(path, source.path)}\0{status.st_size} {state}\0"))
    return total.hexdigest()


def is_batch(path: Path) -> bool:
    """Whether a file has the key that every batch has."""
    return isinstance(content := _content(path), dict) and "logs" in content


def is_scenario(path: Path) -> bool:
    """Whether a file has keys that only a scenario has, and not the one that every batch has."""
    keys = content.keys() if isinstance(content := _content(path), dict) else set()
    return "logs" not in keys and bool(keys & {"ego", "actors", "cameras", "lidars", "lighting", "terrain"})


def _files(source: Input, ignored: Collection[Path]) -> Iterable[Path]:
    path = source.path
    if source.kind == "named by a grid":
        return set(_with_named(path)) - {path}
    if not path.is_dir():
        rig = _with_named(path.with_name("rig.yaml")) if path.suffix in BAG_SUFFIXES else ()
        return [*_with_named(path), *rig]
    if path.parent.name in KITTI_SENSORS:  # one camera's folder stands for its whole sequence
        return _walk(path.parents[1], path.name, {*ignored})
    # A raw drive of KITTI has its calibration beside it.
    return [*_walk(path, source.sequence, {*ignored}), *path.parent.glob("calib_*_to_*.txt")]


def _walk(folder: Path, sequence: str | None, passed: set[Path]) -> Iterator[Path]:
    """Follows links. Where a folder is named for the sequence, its sibling folders are other sequences."""
    if folder.resolve() in passed or not os.access(folder, os.R_OK | os.X_OK):
        return
    passed.add(folder.resolve())
    if (folder / FILE_NAME).is_file():
        yield from _with_named(folder / FILE_NAME)
        return
    with os.scandir(folder) as listing:
        entries = [e for e in listing if not (e.name.startswith(".") or e.name.endswith(".log") or e.name in NOT_DATA)]
    yield from (Path(entry) for entry in entries if entry.is_file() and Path(entry) not in passed)
    children = sorted(Path(entry) for entry in entries if entry.is_dir())
    chosen = [child for child in children if sequence and sequence in child.name]
    for child in chosen or children:
        yield from _walk(child, None if chosen else sequence, passed)


def _with_named(path: Path) -> Iterator[Path]:
    """A file, and those that it names if it is a drive.json or a scenario. A run stands for its scene file."""
    yield path
    for text in set(_texts(_content(path))):
        named = path.parent / os.path.expanduser(text.replace("\\", "/"))
        run = named.parent if named.name == "config.yml" else named
        yield from filter(None, (any_case(named), any_case(run / SCENE_FILE)))


def _content(path: Path) -> Any:
    """Nothing if it is neither JSON nor YAML: the command that reads the file says what is wrong with it."""
    try:
        if path.suffix.lower() == ".json":
            return json.loads(path.read_bytes())
        if path.stat().st_size <= MAX_TEXT_BYTES and path.suffix.lower() not in (".csv", ".txt"):
            return yaml.load(path.read_bytes(), yaml.BaseLoader)  # which builds only text, lists and dicts
    except (OSError, ValueError, OverflowError, RecursionError, yaml.YAMLError):
        pass
    return None


def _texts(content: Any) -> Iterator[str]:
    pending, seen = [content], set()
    while pending:
        if isinstance(value := pending.pop(), str) and "\0" not in value:
            yield value
        elif isinstance(value, list | dict) and id(value) not in seen:  # YAML's aliases repeat a part
            seen.add(id(value))
            pending += value.values() if isinstance(value, dict) else value


def _data_of(run: Path) -> Input | None:
    """As its config.yml names it, where a path is a list of its parts."""
    config = _content(run / "config.yml" if run.is_dir() else run.with_name("config.yml"))
    match config:
        case {"pipeline": {"datamanager": {"dataparser": {"data": list(parts)} as parser}}}:
            sequence = str(parser.get("sequence", "null"))
            return Input(Path(*map(str, parts)), "data", None if sequence == "null" else sequence)
    return None
