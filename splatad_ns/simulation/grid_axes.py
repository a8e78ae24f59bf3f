"""Finds where a scenario has a list in place of a number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

Place = tuple[int | str, ...]


@dataclass(frozen=True)
class Axis:
    place: Place
    """The keys and indices that lead to it."""
    values: Sequence[Any]

    @property
    def key(self) -> str:
        """As errors name it, such as `actors[0].cut_in.gap`."""
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.place).lstrip(".")


def axes_in(content: Any, failure: ValidationError) -> list[Axis]:
    """The lists at which the validation of `content` wanted one number. So a vector is never among them, and neither
    are the lists in a list of lists, which look like whole vectors."""
    axes = {}
    for error in failure.errors():
        if error["type"] in ("float_type", "int_type") and isinstance(error["input"], list | tuple):
            place, parent, value = _followed(content, error["loc"])
            of_vectors = isinstance(parent, list | tuple) and all(isinstance(each, list | tuple) for each in parent)
            if isinstance(value, list | tuple) and not of_vectors and place != ("version",):
                axes[place] = Axis(place, value)
    return list(axes.values())


def with_value(content: Any, place: Place, value: Any) -> Any:
    """A copy of the content with another value at one place, though YAML's aliases may share that part with others."""
    if not place:
        return value
    changed: Any = dict(content) if isinstance(content, dict) else list(content)
    changed[place[0]] = with_value(content[place[0]], place[1:], value)
    return changed


def _followed(content: Any, location: Place) -> tuple[Place, Any, Any]:
    """The place that an error's location stands for, what holds it and what is there. A location also names the members
    of unions, and has an index where one entry stands for a list."""
    place, parent = [], None
    for step in location:
        is_index = isinstance(content, list | tuple) and isinstance(step, int)
        if is_index or (isinstance(content, dict) and step in content):
            place.append(step)
            parent, content = content, content[step]
    return tuple(place), parent, content
