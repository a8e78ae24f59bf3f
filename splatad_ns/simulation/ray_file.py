"""A lidar's rays as a CSV file."""

import csv
import difflib
import math
from itertools import islice
from pathlib import Path

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import MAX_POINTS, check_points

COLUMNS = ("azimuth_deg", "elevation_deg", "time")
CURE = f"Give a CSV file in UTF-8 that starts with {','.join(COLUMNS)}; time may be left out."


def read_rays(path: Path) -> Float64[np.ndarray, "3 R"]:
    """Azimuths and elevations in radians, and times. Other columns are ignored."""
    with reading(path, CURE), path.open(encoding="utf-8-sig") as file:
        numbered = ((number, line) for number, line in enumerate(file, 1) if line.strip(",; \t\n"))
        lines = list(islice(numbered, MAX_POINTS + 2))
        check_points(path, len(lines) - 1)
        try:
            table = _table(lines)
        except csv.Error as error:
            raise ValueError(error) from error
    columns = np.array(table).T
    return np.stack([*np.radians(columns[:2]), columns[2] if len(columns) > 2 else 0 * columns[0]])


def _table(lines: list[tuple[int, str]]) -> list[list[float]]:
    """From the lines that are not blank, with their numbers."""
    header = lines[0][1].strip() if lines else ""
    # Only a cell whose quotes are not closed reaches into the empty line that is added.
    rows = csv.reader(
        [*(line for _, line in lines), ""], delimiter=max(",;\t", key=header.count), skipinitialspace=True
    )
    names = [name.strip().lower() for name in next(rows)]
    if not set(COLUMNS[:2]) <= set(names) or max(map(names.count, COLUMNS)) > 1:
        raise ValueError(f"its first line is '{header[:60]}'")
    if "time" not in names and (near := difflib.get_close_matches("time", names)):
        raise ValueError(f"it has the column '{near[0]}' in place of time")
    places, table = [names.index(name) for name in COLUMNS if name in names], []
    for row in filter(None, rows):
        if rows.line_num > len(lines):
            raise ValueError("a quotation mark is not closed")
        table.append(_numbers(row, places, len(names), lines[rows.line_num - 1][0]))
    if not table:
        raise ValueError("it has no rays")
    return table


def _numbers(row: list[str], places: list[int], width: int, line: int) -> list[float]:
    try:
        numbers = [float(row[place]) for place in places]
    except (ValueError, IndexError):
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)) or any(row[width:]):
        raise ValueError(f"line {line} has the cells {row[:8]}, and not a number with a decimal point in each column")
    return numbers
