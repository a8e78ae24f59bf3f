"""The height of the land, and its sheet of ground, grass, road and water."""

import numpy as np
from jaxtyping import Bool, Float64, Int64
from scipy import ndimage

from splatad_ns.kernels.packets import Template
from splatad_ns.terrain.build import palette
from splatad_ns.terrain.build.grid import Area, Grid, Raster, filled
from splatad_ns.terrain.build.points import INTENSITY, SPLIT, Points, Role
from splatad_ns.terrain.build.site import LOWEST_BUSH, Site, levelled
from splatad_ns.terrain.build.table import Table, lattice

FEATHER = 4.0
"""Metres over which measured colours give way to those of the templates."""
DARKEST = 0.3
"""A darker grey tells nothing of the ground."""
IN_SHADE = 0.62
"""Of its template's usual brightness. Darker ground lay in a shadow when it was photographed."""

Kinds = Int64[np.ndarray, "rows columns"]
Colours = Float64[np.ndarray, "rows columns 3"]
WIDEST_GAP = 30.0
"""Metres across which the ground is closed. So is any hole that it surrounds."""
ON_GROUND = 0.25
"""Metres above the ground within which an unclassified point belongs to it."""
WINDOWS, STEEPEST = (3.0, 6.0, 12.0, 24.0, 48.0), 0.2
"""Where no ground is classified: the widths of what may stand on it, and the slope that it may keep across them."""
LEAST_CLASSIFIED = 0.01
"""Points on the land for each unclassified one, below which the ground counts as not classified."""


def land(site: Site, photographed: Colours | None) -> Table:
    """The packets of the land. `photographed` is the orthophoto's colour in each cell, if there is one."""
    grid, raised = site.grid, site.points.roles > Role.WATER
    cover = grid.highest(site.points.positions[raised], site.heights[raised].clip(0), 0)
    positions, colours = site.points.positions[~raised], site.colours[~raised]
    seen = np.stack([grid.average(positions, channel) for channel in colours.T], axis=-1)
    seen = seen if photographed is None else palette.or_else(photographed, seen)
    seen[ndimage.maximum_filter(cover > 1, 3)] = np.nan  # it shows what stands over the ground, or leans over it
    intensities = _relative_intensities(site.points[~raised], grid)
    kinds = np.where(site.water, Template.WATER, _dry_templates(site, seen, intensities))

    shade = sum(grid.blurred((cover / (1.5 * reach)).clip(max=1), reach) for reach in (1.0, 4.0)) / 2
    cells, neighbours = lattice(site.extent)
    return Table.of(
        np.column_stack([grid.middles(cells), levelled(site.ground, site.water, grid)[cells]]),
        kinds[cells],
        palette.linear(_colours(kinds, seen, intensities, grid)[cells]),
        grid.spacing / 2,
        neighbours,
        drawn=site.extent[cells],
        openness=1 - 0.55 * np.asarray(shade)[cells],
    )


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


def _relative_intensities(points: Points, grid: Grid) -> Raster:
    """The ground's intensity over its median, or 1. A pulse that met leaves first has lost some, so is left out."""
    whole = points[(points.mean(INTENSITY) > 0) & (points.mean(SPLIT) < 0.3)]
    if not len(whole):
        return np.ones(grid.shape)
    return filled(grid.average(whole.positions, whole.mean(INTENSITY) / np.median(whole.mean(INTENSITY))))


def _dry_templates(site: Site, seen: Colours, intensities: Raster) -> Kinds:
    """By colour where there is one. Elsewhere, asphalt returns little of a lidar's infrared and plants much."""
    grid, (plants, _, heights) = site.grid, site.having(Role.FOLIAGE)
    telling = (palette.luma(seen) > DARKEST) | palette.is_green(seen)
    sums, weights = _nearby(seen, telling, grid)
    seen = np.where(telling[..., None], seen, sums / np.where(weights > 0.1, weights, np.nan))
    intensities, known = grid.blurred(intensities, 0.8), np.isfinite(seen[..., 0])
    planted = grid.blurred(grid.marked(plants[heights < 3 * LOWEST_BUSH]), 2.0)
    wooded = grid.blurred(grid.marked(plants), 3.0)
    guessed = ((planted > 0.15) | (wooded > 0.7) | (intensities > 1.15)) & (intensities > 0.9)
    grey = np.ptp(seen, axis=-1) < 0.09
    grass = np.where(known, palette.is_green(seen) | (guessed & ~grey), guessed)
    road = np.where(known, grey & ((intensities < 0.95) | (palette.luma(seen) < 0.45)), intensities < 0.95)
    grass, road = (grid.blurred(area, 0.7 * grid.spacing) > 0.5 for area in (grass, road))
    paved = grid.marked(site.having(Role.ROAD)[0])
    if paved.any():  # then the scan's own classes say where roads are, also under the cars and trees that hid them
        road = filled(np.where(paved, 1.0, np.where(grid.marked(site.having(Role.GROUND)[0]), 0.0, np.nan))) > 0.5
        grass &= ~road
    return np.select([grass, road], [Template.GRASS, Template.ROAD], Template.GROUND)


def _colours(kinds: Kinds, seen: Colours, intensities: Raster, grid: Grid) -> Colours:
    """Without a measured colour, a cell takes that of its like nearby, or else their usual one, varied by intensity."""
    colours = np.zeros_like(seen)
    for template in map(Template, np.unique(kinds)):
        own = kinds == template
        usual = palette.typical(seen[own], template)
        known = own & (palette.luma(seen) > IN_SHADE * min(float(palette.luma(usual)), 0.55))
        sums, weights = (each[own] for each in _nearby(seen, known, grid))
        contrast = {Template.WATER: 0.0, Template.GRASS: 0.25}.get(template, 0.45)
        varied = (intensities[own] / np.median(intensities[own])).clip(0.5, 1.8)[:, None] ** contrast
        guessed = (sums + 0.05 * usual) / (weights + 0.05) * varied
        colours[own] = np.where(known[own, None] & (template != Template.WATER), seen[own], guessed)
        if template == Template.GRASS:
            colours[own] = 0.65 * colours[own] + 0.35 * palette.SRGB[template]
    return colours


def _nearby(seen: Colours, known: Area, grid: Grid) -> tuple[Colours, Float64[np.ndarray, "rows columns 1"]]:
    """Weighted sums of the known colours around each cell, and their weights."""
    sums = [grid.blurred(np.where(known, seen[..., channel], 0), FEATHER) for channel in range(3)]
    return np.stack(sums, axis=-1), grid.blurred(known, FEATHER)[..., None]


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
