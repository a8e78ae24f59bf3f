"""Roofs and bridge decks as sheets cut to an outline, and the walls that no aerial scan sees."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import shapely
from jaxtyping import Bool, Float64
from scipy import ndimage
from scipy.spatial import KDTree
from shapely.geometry.polygon import orient

from splatad_ns.kernels.packets import SHEET_THICKNESS, Template
from splatad_ns.terrain.build import palette
from splatad_ns.terrain.build.grid import Grid
from splatad_ns.terrain.build.outlines import outlines
from splatad_ns.terrain.build.points import Role
from splatad_ns.terrain.build.roofs import roof_planes, separate_roofs
from splatad_ns.terrain.build.site import Site
from splatad_ns.terrain.build.table import Table, lattice, seeds_at

LEAST_POINTS = 6
"""Of a roof."""
HALF_DIAGONAL = 0.71
"""Of a cell, in spacings."""
EAVES, FLAT = 0.3, 0.17
"""Metres by which a roof overhangs its walls, if its slope is more than that."""
FOUNDATION = 0.5
"""Metres by which walls reach into the ground."""
ROOF_GAIN = 0.8
"""Roofs were photographed in full sun."""
FLAT_ROOF = np.array([0.56, 0.55, 0.53])
"""sRGB, where none was measured."""

Positions = Float64[np.ndarray, "N 3"]


def buildings(site: Site) -> Iterator[Table]:
    """The packets of every roof, bridge deck and building's wall."""
    for role, template in ((Role.BUILDING, Template.ROOF), (Role.BRIDGE, Template.DECK)):
        positions, colours, _ = site.having(role)
        on_top = _on_top(positions, site.grid)
        positions, colours = positions[on_top], colours[on_top]
        if len(positions) < LEAST_POINTS:
            continue
        tree, usual = KDTree(positions[:, :2]), palette.typical(colours, template)
        for rows in (each for each in separate_roofs(positions, site.grid.spacing) if len(each) >= LEAST_POINTS):
            own = positions[rows]
            # A roof reaches in under any higher one beside it, so that no gap opens between their walls.
            gaps, near = tree.query(own[:, :2], 9, distance_upper_bound=1.6 * site.grid.spacing)
            higher = np.isfinite(gaps) & (positions[near % len(positions), 2] > own[:, 2:] + 1)
            for outline in outlines(np.vstack([own, positions[near[higher]]]), site.grid.spacing):
                yield from _building(site, template, orient(outline), own, colours[rows], usual)


def _on_top(positions: Positions, grid: Grid) -> Bool[np.ndarray, " N"]:
    """Leaves out the returns from walls and balconies."""
    return positions[:, 2] == grid.highest(positions, positions[:, 2], 0)[grid.cells(positions)]


def _building(
    site: Site, template: Template, outline: shapely.Polygon, points: Positions, colours: np.ndarray, usual: np.ndarray
) -> Iterator[Table]:
    spacing = site.grid.spacing
    grid = Grid.around(shapely.get_coordinates(outline), spacing, 3)
    reached = outline.buffer(HALF_DIAGONAL * spacing, join_style="mitre")
    area = shapely.contains_xy(reached, *grid.all_middles().T).reshape(grid.shape)
    cells, neighbours = lattice(area)
    middles, inside = grid.middles(cells), area[cells]
    planes = roof_planes(points, middles, spacing)
    heights = _evened(planes[:, 0], cells, grid)
    pitched = np.median(np.linalg.norm(planes[inside, 1:], axis=1)) > FLAT
    if site.water[site.grid.cells(points)].mean() > 0.5:
        template = Template.DECK

    seed = int(seeds_at(points[:1])[0])
    otherwise = (usual if pitched or template == Template.DECK else FLAT_ROOF) * (0.92 + 0.16 * (seed % 11) / 10)
    known = np.isfinite(colours[:, 0])
    otherwise = np.median(colours[known], axis=0) if known.any() else otherwise
    near = KDTree(points[:, :2]).query(middles, LEAST_POINTS)[1]
    albedo = ROOF_GAIN * palette.linear(np.median(palette.or_else(colours, otherwise)[near], axis=1))

    first, second, doubled = _cuts(outline, middles, HALF_DIAGONAL * spacing)
    rows = np.concatenate([np.arange(len(middles)), np.flatnonzero(doubled & inside)])
    first, second = np.vstack([first, second[rows[len(middles) :]]]), (second * ~doubled[:, None])[rows]
    nodes = np.column_stack([middles, heights])[rows]
    yield Table.of(
        nodes, template, albedo[rows], spacing / 2, neighbours[rows], drawn=inside[rows], first=first, second=second
    )
    if template == Template.ROOF:
        roof = np.zeros(grid.shape)
        roof[cells] = heights

        def under_roof(places: np.ndarray) -> np.ndarray:
            return ndimage.map_coordinates(roof, grid.indices(places), order=2, prefilter=False) - SHEET_THICKNESS / 2

        for footprint in shapely.get_parts(outline.buffer(-EAVES if pitched else -0.04, join_style="mitre")):
            if not footprint.is_empty:
                for start, end in _sides(orient(footprint)):
                    yield wall(site, start, end, under_roof, seed)


def _evened(heights: np.ndarray, cells: tuple[np.ndarray, ...], grid: Grid) -> np.ndarray:
    """A median keeps planes and ridges, and takes out the bumps that would make eaves wave."""
    raster = np.full(np.add(grid.shape, 2), np.nan)
    raster[1:-1, 1:-1][cells] = heights
    windows = np.lib.stride_tricks.sliding_window_view(raster, (3, 3))[cells].reshape(-1, 9)
    return np.nanmedian(windows + 0 * windows[:, ::-1], axis=1)  # only whole pairs, or a slope would bend at its rim


def _sides(outline: shapely.Polygon) -> Float64[np.ndarray, "S 2 2"]:
    """Each has the inside on its left."""
    rings = (np.array(ring.coords) for ring in (outline.exterior, *outline.interiors))
    sides = np.array([pair for ring in rings for pair in itertools.pairwise(ring)])
    return sides[np.linalg.norm(sides[:, 1] - sides[:, 0], axis=1) > 1e-3]


def _cuts(outline: shapely.Polygon, middles: np.ndarray, reach: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each cell, the two nearest sides that may cross it, as the kernel takes them; and whether they form a
    hollow corner, where the cell needs a packet for each."""
    sides = _sides(outline)
    lines, spans = shapely.linestrings(sides), sides[:, 1] - sides[:, 0]
    normals = spans[:, ::-1] * (1, -1) / np.linalg.norm(spans, axis=1, keepdims=True)
    places = shapely.points(middles)
    cell, side = shapely.STRtree(lines).query(places, "dwithin", 1.42 * reach)
    order = np.lexsort((shapely.distance(places[cell], lines[side]), cell))
    cell, side = cell[order], side[order]
    rank = np.arange(len(cell)) - np.searchsorted(cell, cell)
    chosen = np.full((2, len(middles)), -1)
    chosen[rank[rank < 2], cell[rank < 2]] = side[rank < 2]
    offsets = ((sides[chosen, 0] - middles) * normals[chosen]).sum(axis=-1, keepdims=True)
    first, second = np.concatenate([normals[chosen], offsets], axis=-1) * (chosen >= 0)[..., None]
    a, b = chosen
    hollow = ((sides[b].mean(axis=1) - sides[a, 0]) * normals[a]).sum(axis=1) > 0
    return first, second, hollow & (b >= 0)


def wall(
    site: Site, start: np.ndarray, end: np.ndarray, top_at: Callable[[np.ndarray], np.ndarray], seed: int
) -> Table:
    """The packets of a straight wall, from under the ground up to the heights that `top_at` gives for x and y."""
    length = float(np.linalg.norm(end - start))
    along = np.linspace(0, length, int(length / site.grid.spacing) + 2)
    places = start + along[:, None] * (end - start) / length
    tops, ground = top_at(places), site.grid.sample(site.ground, places)
    following = np.append(np.arange(1, len(along)), -1)[:, None]
    return Table.of(
        np.column_stack([places, tops]),
        Template.WALL,
        palette.linear(palette.WALLS[seed % len(palette.WALLS)]),
        site.grid.spacing / 2,
        following,
        drawn=following[:, 0] >= 0,
        seed=seed,
        first=(min(ground.min(), tops.min()) - FOUNDATION, np.median(ground), np.percentile(tops, 20)),
        second=np.column_stack([along, np.full_like(along, length), 0 * along]),
    )
