"""A scan that is ready to be given shapes, and the water in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float64
from scipy import ndimage

from splatad_ns.terrain.build.grid import Area, Grid, Raster, filled
from splatad_ns.terrain.build.points import Points, Role

LOWEST_BUSH = 0.5
"""Metres. Lower plants are grass."""
LEAST_LAKE, SPARSE = 500.0, 0.3
"""Square metres, and the share of the usual returns that water gives at most."""
SHORE = 25.0
"""Metres from a lake within which level ground is part of it."""


@dataclass(frozen=True, eq=False)
class Site:
    """A scan whose points all have roles, above its ground."""

    points: Points
    colours: Float64[np.ndarray, "N 3"]
    """sRGB, or NaN."""
    heights: Float64[np.ndarray, " N"]
    grid: Grid
    ground: Raster
    extent: Area

    @cached_property
    def water(self) -> Area:
        return _water(self)

    def having(self, role: Role) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The positions, colours and heights of the points that have a role."""
        rows = self.points.roles == role
        return self.points.positions[rows], self.colours[rows], self.heights[rows]


def _water(site: Site) -> Area:
    """What is classified so and the gaps beside it; and any wide, low area that returns a few pulses but not many."""
    grid, occupied = site.grid, site.grid.marked(site.points.positions)
    wet, dry = grid.marked(site.having(Role.WATER)[0]), grid.marked(site.having(Role.GROUND)[0])
    if wet.any():
        return filled(np.where(wet, 1.0, np.where(occupied, 0.0, np.nan))) > 0.5
    density = grid.blurred(occupied, 3 * grid.spacing)
    labels, count = ndimage.label(site.extent & (density < SPARSE * np.median(density[occupied])))
    numbers, inner = np.arange(count + 1), ndimage.minimum_filter(labels > 0, 5)
    area = np.bincount(labels[inner], minlength=count + 1)
    returns = np.bincount(labels[inner & occupied], minlength=count + 1)
    low = ndimage.mean(site.ground, labels, numbers) < np.percentile(site.ground[dry if dry.any() else occupied], 15)
    lakes = (area * grid.spacing**2 > LEAST_LAKE) & (returns > 0.003 * area) & low
    if not (water := lakes[labels]).any():
        return water
    # Patches that return more, and whatever crosses it, belong to it as far as the ground lies level with it.
    gaps, (rows, columns) = ndimage.distance_transform_edt(~water, grid.spacing, return_indices=True)
    return water | ((gaps < SHORE) & (site.ground < levelled(site.ground, water, grid)[rows, columns] + 0.4))


def levelled(ground: Raster, water: Area, grid: Grid) -> Raster:
    """The ground's heights, smoothed where there is water. It is not made level, since rivers fall."""
    if not water.any():
        return ground
    return np.where(water, grid.blurred(ground * water, 8.0) / grid.blurred(water, 8.0).clip(1e-6), ground)
