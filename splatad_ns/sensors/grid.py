"""Rows and columns for a lidar's rays, for what is kept or drawn by direction."""

import functools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from splatad_ns.sensors.sweep import Sweep

MOST_ROWS = 128
FINEST_CELL = math.radians(0.1)
RAYS_PER_CELL = 4
"""On average, in the grid of a list of rays."""


class Grid(NamedTuple):
    """A spinning lidar has a row for each ring and a column for each firing."""

    elevations: tuple[float, ...]
    """Radians, by row."""
    azimuth_step: float


def azimuth_arc(azimuths: Float[np.ndarray, " R"]) -> tuple[float, float]:
    """The start and the width, counter-clockwise, of the shortest arc that holds all the azimuths."""
    around = np.sort(azimuths.astype(np.float64) % math.tau)
    gaps = np.diff(around, prepend=around[-1] - math.tau)
    start = around[gaps.argmax()]
    return float(start - math.tau * (start > math.pi)), float(math.tau - gaps.max())


@functools.lru_cache(16)
def grid_over(rays: Sweep) -> Grid:
    """Even bands of elevation, from the lowest up, with about square cells."""
    low, height = float(rays.elevations.min()), float(np.ptp(rays.elevations))
    area = azimuth_arc(rays.azimuths)[1] * height
    cell = max(math.sqrt(RAYS_PER_CELL * area / len(rays.azimuths)), height / MOST_ROWS, FINEST_CELL)
    rows = max(round(height / cell), 1)
    return Grid(tuple(low + (row + 0.5) * height / rows for row in range(rows)), cell)
