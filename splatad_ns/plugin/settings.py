"""A run's settings across time: a stored config may lack today's fields, and a resumed run may be given others."""

from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

from splatad_ns.plugin.messages import RunError, note

FIXED = ("--pipeline.datamanager.", "--pipeline.model.scene.", "--pipeline.model.training.densification.strategy")
"""What a stored scene and its optimisers' state are built on."""


def fill_defaults(config: Any) -> None:
    """YAML restores an object without `__init__`, which leaves out the newer fields that have a default factory."""
    for field in fields(config):
        if field.name not in vars(config) and field.default_factory is not MISSING:
            vars(config)[field.name] = field.default_factory()
        if is_dataclass(value := getattr(config, field.name)):
            fill_defaults(value)


def as_flags(config: Any, prefix: str) -> dict[str, str]:
    """Every value by the name of its flag, but for the data's path and the cache's size, which change no result."""
    flags: dict[str, str] = {}
    for field in fields(config):
        name, value = f"{prefix}.{field.name.replace('_', '-')}", getattr(config, field.name)
        if field.name not in ("_target", "data", "cache_gigabytes"):
            flags |= as_flags(value, name) if is_dataclass(value) else {name: str(value)}
    return flags


def leave_off(config: Any, prefix: str, before: dict[str, str], given: Callable[[str], bool]) -> None:
    """A switch that a run began without stays off unless its flag is `given`, whatever the presets say now. Those
    that are newer than the run are added to its settings `before`."""
    for field in fields(config):
        name, value = f"{prefix}.{field.name.replace('_', '-')}", getattr(config, field.name)
        if is_dataclass(value):
            leave_off(value, name, before, given)
        elif field.default is False and before.setdefault(name, str(False)) == str(False):
            setattr(config, field.name, value and given(name))


def compare(before: dict[str, str], now: dict[str, str]) -> None:
    """Refuses the changes that a resumed run cannot follow, and reports the others."""
    changes = {
        flag: f"{flag.replace('pipeline.datamanager.dataparser.', '')} was {before[flag]} and is now {value}"
        for flag, value in now.items()
        if before.get(flag, value) != value
    }
    if refused := [change for flag, change in changes.items() if flag.startswith(FIXED)]:
        raise RunError(f"The run cannot be resumed: {'; '.join(refused)}. Repeat the flags that it began with.")
    for change in changes.values():
        note(f"{change}, so the run will differ from an unbroken one.")
