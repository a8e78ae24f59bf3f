"""From tiles to terrain."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float64

from splatad_ns.errors import TerrainError
from splatad_ns.terrain.build import palette
from splatad_ns.terrain.build.buildings import buildings
from splatad_ns.terrain.build.classify import roles_of
from splatad_ns.terrain.build.furniture import clutter, poles
from splatad_ns.terrain.build.grid import Area, Grid
from splatad_ns.terrain.build.land import extent, ground_heights, land
from splatad_ns.terrain.build.orthophoto import Orthophoto
from splatad_ns.terrain.build.plants import plants
from splatad_ns.terrain.build.points import Points, Role
from splatad_ns.terrain.build.site import Site
from splatad_ns.terrain.build.table import Table
from splatad_ns.terrain.build.tiles import LONGEST_SIDE, Tile, frame_of, open_tiles
from splatad_ns.terrain.file import SPACINGS, Terrain
from splatad_ns.terrain.map_frame import MapFrame

MOST_CELLS = 9_000_000
"""Of the rectangle around all tiles."""
LEAST_OCCUPIED, LEAST_PHOTOGRAPHED = 0.55, 0.98
"""A note is given if a smaller share of the cells holds a point, or of the points lies in the orthophoto."""


def build_terrain(
    paths: Sequence[Path], orthophoto: Path | None = None, spacing: float = 1.0, crs: str | None = None
) -> Terrain:
    """Builds a terrain from LAS or LAZ tiles. The arguments are those of `splatad terrain build`."""
    if not SPACINGS[0] <= spacing <= SPACINGS[1]:
        raise TerrainError(f"--spacing is {spacing:g}. Give {SPACINGS[0]:g} to {SPACINGS[1]:g} metres.")
    tiles = open_tiles(paths, crs)
    frame = frame_of(tiles)
    corners = np.hstack([tile.into(frame, *tile.corners) for tile in tiles]).T
    _check_size(tiles, corners, spacing)
    photo = Orthophoto(orthophoto, frame, tiles[0].crs, corners, spacing) if orthophoto else None
    points = read_points(tiles, frame, spacing)
    if photo and (share := np.isfinite(photo.colours(points.positions)[:, 0]).mean()) < LEAST_PHOTOGRAPHED:
        if not share:
            raise TerrainError(f"The scan lies outside what the orthophoto {orthophoto} shows. Give another, or none.")
        message = f"{1 - share:.0%} of the scan lies outside {orthophoto}, and is coloured by its points or classes."
        warnings.warn(message, stacklevel=2)
    return terrain_of(points, frame, spacing, photo)


def read_points(tiles: Sequence[Tile], frame: MapFrame, spacing: float) -> Points:
    """The points of all tiles in one frame, downsampled to voxels of `spacing`."""
    points = Points.joined([tile.read(frame, spacing) for tile in tiles]).downsampled(spacing)
    if not len(points):
        raise TerrainError(f"All points of {tiles[0].path} and any other tiles are noise or withheld.")
    _check_size(tiles, points.positions, spacing)  # headers can be wrong
    return points


def terrain_of(points: Points, frame: MapFrame, spacing: float, photo: Orthophoto | None = None) -> Terrain:
    """Classifies points that are downsampled to `spacing`, and gives them shapes."""
    grid = Grid.around(points.positions, spacing, margin=1)
    ground = ground_heights(points, grid)
    heights = points.positions[:, 2] - grid.sample(ground, points.positions)
    colours = palette.or_else(photo.colours(points.positions), points.colours()) if photo else points.colours()
    points = replace(points, roles=roles_of(points, heights, colours, spacing))
    kept = points.roles != Role.NOISE
    site = Site(points[kept], colours[kept], heights[kept], grid, ground, extent(points.positions[kept], grid))
    _check_density(grid.marked(points.positions), grid)
    photographed = photo.colours(grid.all_middles()).reshape(*grid.shape, 3) if photo else None
    table = Table.joined([land(site, photographed), *buildings(site), *plants(site), *clutter(site), poles(site)])
    return Terrain(table.chunked(), frame, spacing)


def _check_density(occupied: Area, grid: Grid) -> None:
    """Around the points themselves, so that lakes and gaps do not count."""
    if (share := float(np.median(grid.blurred(occupied, 3 * grid.spacing)[occupied]))) < LEAST_OCCUPIED:
        # Scattered points leave e⁻ⁿ of the cells empty if each holds n on average. The advice is for n = 2.
        better = min(grid.spacing * (-2 / np.log1p(-share)) ** 0.5, SPACINGS[1])
        advice = f"Try --spacing {better:.2g}." if better > grid.spacing else "Give a denser scan."
        message = f"Only {share:.0%} of the cells hold a point, so roofs and trees may be lost. {advice}"
        warnings.warn(message, stacklevel=2)


def _check_size(tiles: Sequence[Tile], positions: Float64[np.ndarray, "N D"], spacing: float) -> None:
    width, depth = np.ptp(positions[:, :2], axis=0)
    cells = (width / spacing + 3) * (depth / spacing + 3)
    if not (cells <= MOST_CELLS and max(width, depth) <= LONGEST_SIDE):
        named = f"{tiles[0].path} and the other tiles span" if len(tiles) > 1 else f"{tiles[0].path} spans"
        raise TerrainError(
            f"{named} {width:,.0f} by {depth:,.0f} m, which is {cells:,.0f} cells of {spacing:g} m. The limit is "
            f"{MOST_CELLS:,} cells and {LONGEST_SIDE:,} m. Give fewer, adjoining tiles, or a larger --spacing."
        )
