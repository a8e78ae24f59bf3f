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
        header = lines[0][1].strip() if lines else ""
        separator = max(",;\t", key=header.count)
        rows = csv.reader((line for _, line in lines), delimiter=separator, skipinitialspace=True)
        try:
            names = [name.strip().lower() for name in next(rows, [])]
            if not set(COLUMNS[:2]) <= set(names) or max(map(names.count, COLUMNS)) > 1:
                raise ValueError(f"its first line is '{header[:60]}'")
            if "time" not in names and (near := difflib.get_close_matches("time", names)):
                raise ValueError(f"it has the column '{near[0]}' in place of time")
            places = [names.index(name) for name in COLUMNS if name in names]
            table = [_numbers(row, places, len(names), n) for (n, _), row in zip(lines[1:], rows, strict=True)]
        except csv.Error as error:
            raise ValueError(error) from error
        if not table:
            raise ValueError("it has no rays")
    columns = np.array(table).T
    return np.stack([*np.radians(columns[:2]), columns[2] if len(columns) > 2 else 0 * columns[0]])


def _numbers(row: list[str], places: list[int], width: int, line: int) -> list[float]:
    try:
        numbers = [float(row[place]) for place in places]
    except (ValueError, IndexError):
        numbers = [math.nan]
    if not all(map(math.isfinite, numbers)) or any(row[width:]):
        raise ValueError(f"line {line} has the cells {row[:8]}, and not a number with a decimal point in each column")
    return numbers
