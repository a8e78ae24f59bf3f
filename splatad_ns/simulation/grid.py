"""A scenario whose numbers may be lists, as the grid of all their combinations."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from splatad_ns.errors import SimulationError
from splatad_ns.simulation.grid_axes import Axis, axes_in, with_value
from splatad_ns.simulation.scenario import Scenario, read_content
from splatad_ns.simulation.scenario_schema import ScenarioEntry

MAX_CELLS, MAX_AXES = 1000, 20


@dataclass(frozen=True)
class Cell:
    values: Mapping[str, float]
    """By key, such as `actors[0].cut_in.gap`."""
    scenario: Scenario


@dataclass(frozen=True)
class Grid:
    """Iterate over it for its cells. A scenario without lists is a grid of one."""

    content: Any
    axes: tuple[Axis, ...]
    path: Path | None = None

    @staticmethod
    def load(path: Path | str) -> "Grid":
        """Reads a scenario file."""
        return Grid.of(read_content(Path(path)), Path(path))

    @staticmethod
    def of(content: Any, path: Path | None = None) -> "Grid":
        """Makes a grid of what its file would hold. A cell is validated when its turn comes."""
        try:
            ScenarioEntry.model_validate(content)
            return Grid(content, (), path)
        except ValidationError as error:
            found = axes_in(content, error)
        source = f"{path}: " if path else ""
        if len(found) > MAX_AXES:
            raise SimulationError(f"{source}A grid may have {MAX_AXES} lists, and this has {len(found):,}. Give fewer.")
        if (count := math.prod(max(len(axis.values), 1) for axis in found)) > MAX_CELLS:
            shown = f"{count:,}" if count < 10**9 else "far more"
            raise SimulationError(
                f"{source}A grid may have {MAX_CELLS:,} cells, and this has {shown}. Shorten its lists."
            )
        return Grid(content, tuple(Axis(axis.place, _numbers(axis, source)) for axis in found), path)

    def __len__(self) -> int:
        return math.prod(len(axis.values) for axis in self.axes)

    def __iter__(self) -> Iterator[Cell]:
        for values in itertools.product(*(axis.values for axis in self.axes)):
            content = self.content
            for axis, value in zip(self.axes, values, strict=True):
                content = with_value(content, axis.place, value)
            keys = (axis.key for axis in self.axes)
            yield Cell(dict(zip(keys, values, strict=True)), Scenario.of(content, self.path))


def _numbers(axis: Axis, source: str) -> tuple[float, ...]:
    numbers: list[float] = []
    for value in axis.values:
        try:
            number = float(value) + 0.0  # which turns −0 into 0
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise SimulationError(f"{source}{axis.key} lists {str(value)[:40]!r}. Give numbers, with commas between.")
        if number in numbers:
            raise SimulationError(f"{source}{axis.key} lists {number:g} twice. Give each value once.")
        numbers.append(number)
    if not numbers:
        raise SimulationError(f"{source}{axis.key} is an empty list. Give one or more numbers.")
    return tuple(numbers)
