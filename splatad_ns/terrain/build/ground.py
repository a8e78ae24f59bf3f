"""The height of the land, and how far it reaches."""

import numpy as np
from jaxtyping import Bool, Float64
from scipy import ndimage

from splatad_ns.terrain.build.grid import Area, Grid, Raster, filled
from splatad_ns.terrain.build.points import Points, Role

WIDEST_GAP = 30.0
"""Metres across which the ground is closed. So is any hole that it surrounds."""
ON_GROUND = 0.25
"""Metres above the ground within which an unclassified point belongs to it."""
WINDOWS, STEEPEST = (3.0, 6.0, 12.0, 24.0, 48.0), 0.2
"""Where no ground is classified: the widths of what may stand on it, and the slope that it may keep across them."""
LEAST_CLASSIFIED = 0.01
"""Points on the land for each unclassified one, below which the ground counts as not classified."""


def ground_heights(points: Points, grid: Grid) -> Raster:
    """The height of the land at the middle of every cell."""
    on_land = points.roles <= Role.WATER
    if on_land.sum() < LEAST_CLASSIFIED * (points.roles == Role.UNKNOWN).sum() or not on_land.any():
        on_land |= _lowest_layer(points, grid)
    positions = points.positions[on_land]
    heights, cells = filled(grid.average(positions, positions[:, 2])), grid.cells(positions)
    north, east = np.gradient(ndimage.uniform_filter(heights, 3, mode="nearest"), grid.spacing)
    aside = positions[:, :2] - grid.middles(cells)
    return filled(grid.average(positions, positions[:, 2] - east[cells] * aside[:, 0] - north[cells] * aside[:, 1]))


def extent(positions: Float64[np.ndarray, "N 3"], grid: Grid) -> Area:
    """The cells that have land: those with points, and the gaps and holes between them."""
    width = grid.window(WIDEST_GAP)
    grown = ndimage.maximum_filter(np.pad(grid.marked(positions), width), width)
    return ndimage.binary_fill_holes(ndimage.minimum_filter(grown, width)[width:-width, width:-width])


def _lowest_layer(points: Points, grid: Grid) -> Bool[np.ndarray, " N"]:
    """A progressive morphological filter: ever wider openings shave off what rises faster than ground does."""
    z = points.positions[:, 2]
    lowest = -grid.highest(points.positions, -z, np.nan)
    surface = filled(lowest)
    surface = np.maximum(surface, ndimage.median_filter(surface, 3) - 1)  # stray points from below the ground
    bare = surface == lowest
    for metres in WINDOWS:
        opened = ndimage.grey_opening(surface, grid.window(metres), mode="nearest")
        bare &= surface - opened < min(ON_GROUND + STEEPEST * metres / 2, 2.5)
        surface = opened
    cells = grid.cells(points.positions)
    return (z == lowest[cells]) & (bare[cells] | ~bare.any())  # of a few points far apart, it may shave off all
