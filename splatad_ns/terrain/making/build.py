"""From tiles to terrain."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float64

from splatad_ns.terrain.errors import TerrainError
from splatad_ns.terrain.file import Terrain
from splatad_ns.terrain.frame import Frame
from splatad_ns.terrain.making import palette
from splatad_ns.terrain.making.buildings import buildings
from splatad_ns.terrain.making.classify import roles_of
from splatad_ns.terrain.making.furniture import clutter, poles
from splatad_ns.terrain.making.grid import Area, Grid
from splatad_ns.terrain.making.ground import extent, ground_heights
from splatad_ns.terrain.making.land import Site, land
from splatad_ns.terrain.making.orthophoto import Orthophoto
from splatad_ns.terrain.making.plants import plants
from splatad_ns.terrain.making.points import Points, Role
from splatad_ns.terrain.making.table import Table
from splatad_ns.terrain.making.tiles import Tile, frame_of, open_tiles

SPACINGS = (0.25, 8.0)
MOST_CELLS, LONGEST_SIDE = 9_000_000, 16_000
"""Of the rectangle around all tiles. Within so many metres, float32 keeps a millimetre."""
LEAST_OCCUPIED = 0.55


def build_terrain(
    paths: Sequence[Path], orthophoto: Path | None = None, spacing: float = 1.0, crs: str | None = None
) -> Terrain:
    """The arguments are those of `splatad terrain build`."""
    if not SPACINGS[0] <= spacing <= SPACINGS[1]:
        raise TerrainError(f"--spacing is {spacing:g}. Give {SPACINGS[0]:g} to {SPACINGS[1]:g} metres.")
    tiles = open_tiles(paths, crs)
    frame = frame_of(tiles)
    corners = np.hstack([tile.into(frame, *tile.corners) for tile in tiles]).T
    _check_size(corners, spacing)
    photo = Orthophoto(orthophoto, frame, tiles[0].crs, corners, spacing) if orthophoto else None
    points = read_points(tiles, frame, spacing)
    if photo and (share := np.isfinite(photo.colours(points.positions)[:, 0]).mean()) < 0.98:
        if not share:
            raise TerrainError(f"The scan lies outside what the orthophoto {orthophoto} shows. Give another, or none.")
        message = f"{1 - share:.0%} of the scan lies outside {orthophoto}, and is coloured by its points or classes."
        warnings.warn(message, stacklevel=2)
    return terrain_of(points, frame, spacing, photo)


def read_points(tiles: Sequence[Tile], frame: Frame, spacing: float) -> Points:
    points = Points.joined([_near_the_middle(tile, tile.read(frame, spacing)) for tile in tiles]).thinned(spacing)
    if not len(points):
        raise TerrainError(f"All points of {tiles[0].path} and any other tiles are noise or withheld.")
    _check_size(points.positions, spacing)  # headers can be wrong
    return points


def terrain_of(points: Points, frame: Frame, spacing: float, photo: Orthophoto | None = None) -> Terrain:
    """Of points that are thinned to `spacing`."""
    grid = Grid.around(points.positions, spacing, margin=1)
    ground = ground_heights(points, grid)
    heights = points.positions[:, 2] - grid.sample(ground, points.positions)
    colours = palette.or_else(photo.colours(points.positions), points.colours()) if photo else points.colours()
    points = replace(points, roles=roles_of(points, heights, colours, spacing))
    kept = points.roles != Role.NOISE
    site = Site(points[kept], colours[kept], heights[kept], grid, ground, extent(points.positions[kept], grid))
    _check_density(grid.marked(points.positions), grid)
    photographed = (
        photo.colours(grid.middles(np.nonzero(np.ones(grid.shape)))).reshape(*grid.shape, 3) if photo else None
    )
    table = Table.joined([land(site, photographed), *buildings(site), *plants(site), *clutter(site), poles(site)])
    return Terrain(table.chunked(), frame, spacing)


def _near_the_middle(tile: Tile, points: Points) -> Points:
    if (farthest := np.abs(points.positions[:, :2]).max(initial=0)) > LONGEST_SIDE:
        raise TerrainError(
            f"{tile.path} has a point {farthest / 1000:,.0f} km from the terrain's middle. It is of another place, or "
            "the bounds in its header are wrong; then write it anew."
        )
    return points


def _check_density(occupied: Area, grid: Grid) -> None:
    """Around the points themselves, so that lakes and gaps do not count."""
    if (share := float(np.median(grid.blurred(occupied, 3 * grid.spacing)[occupied]))) < LEAST_OCCUPIED:
        advice = f"Try --spacing {grid.spacing * (-2 / np.log1p(-share)) ** 0.5:.2g}."
        warnings.warn(
            f"Only {share:.0%} of the cells hold a point, so roofs and trees may be lost. {advice}", stacklevel=2
        )


def _check_size(positions: Float64[np.ndarray, "N D"], spacing: float) -> None:
    width, depth = np.ptp(positions[:, :2], axis=0)
    cells = (width / spacing + 3) * (depth / spacing + 3)
    if not (cells <= MOST_CELLS and max(width, depth) <= LONGEST_SIDE):
        raise TerrainError(
            f"The tiles span {width:,.0f} by {depth:,.0f} m, which is {cells:,.0f} cells of {spacing:g} m. The limit "
            f"is {MOST_CELLS:,} cells and {LONGEST_SIDE:,} m. Give fewer, adjoining tiles, or a larger --spacing."
        )
