"""A lidar's rays as a CSV file."""

import csv
import math
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import check_points
from splatad_ns.sensors import Sweep
from splatad_ns.sensors.lidar import LONGEST_SWEEP, MAX_RAYS

COLUMNS = ("azimuth_deg", "elevation_deg", "time")
"""The manual's names, which count before any other spelling."""

_ANGLE_UNITS = dict.fromkeys(("deg", "degrees", "°"), math.pi / 180) | dict.fromkeys(("rad", "radians"), 1.0)
_TIME_UNITS = dict.fromkeys(("", "s", "sec", "seconds"), 1.0) | {"ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}
_TIME_NAMES = ("time", "times", "t", "dt", "timestamp", "offsettime", "timeoffset")
_SPELLINGS = (
    {name + unit: size for name in ("azimuth", "az") for unit, size in _ANGLE_UNITS.items()},
    {name + unit: size for name in ("elevation", "el") for unit, size in _ANGLE_UNITS.items()},
    {name + unit: size for name in _TIME_NAMES for unit, size in _TIME_UNITS.items()} | {"offsetns": 1e-9},
)
"""For each of `COLUMNS`: its names without spaces and signs, with the radians or the seconds to their unit."""
_NO_TIMES = re.compile(
    r"(ring|channel|laser|beam|line|row|column|col|ray|point)?(id|index|number)?|unnamed0|[xyz]"
    r"|(range|distance|height)m?|intensity|reflectivity|note|comment"
)
CURE = f"Give a CSV file in UTF-8 that starts with {','.join(COLUMNS)}; time may be left out."


class Column(NamedTuple):
    place: int
    unit: float
    """In radians or seconds."""


def find_columns(names: Sequence[str]) -> list[Column]:
    """Finds the columns of the azimuth, the elevation and any time. Raises `ValueError` with the cause."""
    found = []
    for usual, spellings in zip(COLUMNS, _SPELLINGS, strict=True):
        places = [place for place, name in enumerate(names) if _bare(name) in spellings]
        places = [place for place in places if names[place].strip().lower() == usual] or places
        if len(places) > 1:
            raise ValueError(f"its columns '{names[places[0]]}' and '{names[places[1]]}' both stand for {usual}")
        if not places and usual != "time":
            kind = usual.removesuffix("_deg")
            raise ValueError(f"its first line, '{','.join(names)[:60]}', names neither {usual} nor {kind}_rad")
        found += [Column(place, spellings[_bare(names[place])]) for place in places]
    return found


def may_be_time(name: str) -> bool:
    """Whether a column of numbers that was not found could still be meant as the rays' times."""
    bare = _bare(name)
    return not (_NO_TIMES.fullmatch(bare) or any(bare in spellings for spellings in _SPELLINGS))


def read_rays(path: Path) -> Float64[np.ndarray, "3 R"]:
    """Reads azimuths and elevations in radians, and times in seconds. Other columns are ignored, unless there are no
    times and one of them may be those."""
    with reading(path, CURE), path.open(encoding="utf-8-sig") as file:
        numbered = ((number, line) for number, line in enumerate(file, 1) if line.strip(",; \t\n"))
        lines = list(islice(numbered, MAX_RAYS + 2))
        check_points(path, len(lines) - 1)
        try:
            return _table(lines)
        except csv.Error as error:
            raise ValueError(error) from error


def write_rays(path: Path, rays: Sweep) -> None:
    """Writes a scan pattern with all the digits that its rays have."""
    table = np.column_stack([*np.degrees([rays.azimuths, rays.elevations], dtype=np.float64), rays.times])
    np.savetxt(path, table, "%.9g", ",", header=",".join(COLUMNS), comments="")


def _table(lines: list[tuple[int, str]]) -> Float64[np.ndarray, "3 R"]:
    """From the lines that are not blank, with their numbers."""
    header = lines[0][1].strip() if lines else ""
    # Only a cell whose quotes are not closed reaches into the empty line that is added.
    delimiter = max(",;\t", key=header.count)
    rows = csv.reader([*(line for _, line in lines), ""], delimiter=delimiter, skipinitialspace=True)
    names, first_row = [name.strip() for name in next(rows)], list[str]()
    columns, table = find_columns(names), []
    places = [column.place for column in columns]
    for row in filter(None, rows):
        if rows.line_num > len(lines):
            raise ValueError("a quotation mark is not closed")
        table.append(_numbers(row, places, len(names), lines[rows.line_num - 1][0]))
        first_row = first_row or row
    if not table:
        raise ValueError("it has no rays")
    values = (np.array(table) * [column.unit for column in columns]).T
    if len(columns) == len(COLUMNS):
        _check_times(names, columns[2], values[2])
        return values
    for name, cell in zip(names, first_row, strict=False):
        if may_be_time(name) and _is_number(cell):
            raise ValueError(
                f"it has no column named time, and '{name}' may hold the times. If it does, name it time, time_ms, "
                "time_us or time_ns; if not, take it out"
            )
    return np.vstack([values, np.zeros(len(table))])


def _check_times(names: list[str], column: Column, seconds: Float64[np.ndarray, " R"]) -> None:
    if (farthest := np.abs(seconds).max()) > LONGEST_SWEEP:
        raise ValueError(
            f"its column '{names[column.place]}' reaches {farthest:g} s, and a ray's time is within "
            f"{LONGEST_SWEEP:g} s of the scan's middle. For another unit, name it time_ms, time_us or time_ns"
        )


def _is_number(cell: str) -> bool:
    """Also with a decimal comma."""
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True


def _numbers(row: list[str], places: list[int], width: int, line: int) -> list[float]:
    try:
        numbers = [float(row[place]) for place in places]
    except (ValueError, IndexError):
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)) or any(row[width:]):
        raise ValueError(f"line {line} has the cells {row[:8]}, and not a number with a decimal point in each column")
    return numbers


def _bare(name: str) -> str:
    return re.sub(r"[\s_\-./:()\[\]#]", "", name.casefold())
