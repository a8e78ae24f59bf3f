"""Settings: nested dataclasses whose fields are flags, with their limits standing on their types."""

import functools
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Annotated, Any

from pydantic import Field

Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]


class Settings:
    """Remembers which of its fields were assigned to after it was made, which is how Python gives a flag."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)["_assigned"] = {name, *vars(self).get("_assigned", ())}
        super().__setattr__(name, value)


def flattened(config: Any, prefix: str = "") -> dict[str, Any]:
    """The value of every setting at any depth, by its dotted name."""
    return {path: getattr(owner, name) for path, owner, name in _walk(config, prefix)}


def assign(config: Any, path: str, value: Any) -> None:
    """Changes the setting with this dotted name."""
    *owners, name = path.split(".")
    setattr(functools.reduce(getattr, owners, config), name, value)


def take_assigned(config: Any) -> set[str]:
    """The dotted names of the settings that were assigned to since the last call."""
    settings = list(_walk(config, ""))
    found = {path for path, owner, name in settings if name in vars(owner).get("_assigned", ())}
    for _, owner, _ in settings:
        vars(owner).pop("_assigned", None)
    return found


def _walk(config: Any, prefix: str) -> Iterator[tuple[str, Any, str]]:
    for field in fields(config):
        if field.name not in vars(config):  # YAML restores an object without `__init__`, so an older one lacks it
            continue
        value = getattr(config, field.name)
        if is_dataclass(value) and not isinstance(value, type):
            yield from _walk(value, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, config, field.name
