"""Reads LAS and LAZ tiles into one frame, in metres."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import laspy
import numpy as np
from jaxtyping import Float64
from pyproj import CRS, Transformer
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import TransverseMercatorConversion
from pyproj.exceptions import ProjError

from splatad_ns.errors import TerrainError
from splatad_ns.formats import las
from splatad_ns.terrain.build.points import COLOUR, ROLE_OF_CLASS, Points, Role
from splatad_ns.terrain.build.projections import globe, projection_of, unusable
from splatad_ns.terrain.map_frame import LOCAL, MapFrame

CHUNK_POINTS = 1_000_000
SUFFIXES = (".las", ".laz")
LONGEST_SIDE = 16_000
"""Metres, of a terrain. Within them, float32 keeps a millimetre."""
HIGHEST = 50_000
"""Metres above or below zero. A point beyond comes from a wrong scale or offset."""


@dataclass(frozen=True)
class Tile:
    path: Path
    count: int
    corners: Float64[np.ndarray, "2 4"]
    """Their x and y, as the header states them."""
    crs: CRS | None
    """Without its vertical part. `None` for local metres, and for an empty tile."""
    metres_per_z: float

    @staticmethod
    def open(path: Path, crs: str | None) -> "Tile":
        """Reads a tile's header. `crs` takes the place of the file's own projection."""
        with las.opened(path, TerrainError) as reader:
            header = reader.header
        (left, bottom, _), (right, top, _) = header.mins, header.maxs
        corners = np.array([[left, right, left, right], [bottom, bottom, top, top]])
        if header.point_count and not np.isfinite([*corners.flat, *header.scales, *header.offsets]).all():
            raise TerrainError(f"{path} has a bound, a scale or an offset that is not finite. Write it anew.")
        if not header.point_count or (crs is not None and crs.strip().lower() == LOCAL):
            return Tile(path, header.point_count, corners, None, 1.0)
        return Tile(path, header.point_count, corners, *projection_of(path, header, crs))

    def into(self, frame: MapFrame, x: np.ndarray, y: np.ndarray) -> Float64[np.ndarray, "2 N"]:
        """Converts the tile's own x and y into a terrain's frame."""
        if self.crs is None:
            return np.stack([x - frame.middle[0], y - frame.middle[1]])
        return self._checked(frame.transformer_from(self.crs).transform(x, y))

    def degrees(self) -> Float64[np.ndarray, "2 4"]:
        """The corners' longitudes and latitudes."""
        assert self.crs is not None
        try:
            corners = Transformer.from_crs(self.crs, globe(self.crs), always_xy=True).transform(*self.corners)
        except ProjError as error:
            raise unusable(self.path, f"{self.crs.name} cannot be converted to degrees") from error
        return self._checked(np.where(np.abs(corners) <= [[360], [90]], corners, np.inf))

    def read(self, frame: MapFrame, spacing: float) -> Points:
        """Reads the points into a terrain's frame without their noise, and downsamples them a chunk at a time."""
        parts, brightest = [], 0
        with las.opened(self.path, TerrainError) as reader:
            has_colour = "red" in reader.header.point_format.dimension_names
            for chunk in reader.chunk_iterator(CHUNK_POINTS):
                roles, ones = ROLE_OF_CLASS[np.asarray(chunk.classification)], np.ones(len(chunk))
                colours = np.array([chunk.red, chunk.green, chunk.blue] if has_colour else [0 * ones] * 3)
                brightest = max(brightest, colours.max(initial=0))
                split = np.asarray(chunk.number_of_returns) > 1
                sums = np.stack([ones, split, chunk.intensity, colours.any(axis=0), *colours])
                x, y = self.into(frame, np.asarray(chunk.x), np.asarray(chunk.y))
                points = Points(np.column_stack([x, y, np.asarray(chunk.z) * self.metres_per_z]), roles, sums.T)
                points = points[(roles != Role.NOISE) & ~np.asarray(chunk.withheld, bool)]
                self._check_reach(points.positions)
                parts.append(points.downsampled(spacing))
        points = Points.joined(parts).downsampled(spacing)
        if brightest < 256:  # many writers put 8 bits into the 16-bit fields
            points.sums[:, COLOUR] *= 257
        return points

    def _check_reach(self, positions: Float64[np.ndarray, "N 3"]) -> None:
        east, north, height = np.abs(positions).max(axis=0, initial=0)
        if (farthest := max(east, north)) > LONGEST_SIDE:
            raise TerrainError(
                f"{self.path} has a point {farthest / 1000:.6g} km from the terrain's middle. It is of another place, "
                "or the bounds in its header are wrong; then write it anew."
            )
        if height > HIGHEST:
            raise TerrainError(
                f"{self.path} has a point {height:.6g} m above or below zero, and the limit is {HIGHEST:,} m. "
                "Correct the scale and the offset of its heights."
            )

    def _checked(self, coordinates: object) -> Float64[np.ndarray, "2 N"]:
        if not np.isfinite(array := np.asarray(coordinates)).all():
            x, y = self.corners[:, 0]
            raise unusable(self.path, f"({x:.0f}, {y:.0f}) is no place in {self.crs and self.crs.name}")
        return array


def open_tiles(paths: Sequence[Path], crs: str | None) -> list[Tile]:
    """Opens tiles, and those in folders. A tile counts once, and an empty one not at all."""
    files: dict[Path, Path] = {}
    for path in paths:
        inside = sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in SUFFIXES)
        if path.is_dir() and not inside:
            raise TerrainError(f"{path} holds no .las or .laz file.")
        files |= {each.resolve(): each for each in inside or [path]}
    if tiles := [tile for path in files.values() if (tile := Tile.open(path, crs)).count]:
        return tiles
    raise TerrainError(f"There are no points in {', '.join(map(str, paths)) or 'no tiles'}. Give LAS or LAZ tiles.")


def frame_of(tiles: Sequence[Tile]) -> MapFrame:
    """The frame whose origin is in the middle of all tiles."""
    if (crs := tiles[0].crs) is None:
        corners = np.hstack([tile.corners for tile in tiles])
        x, y = np.round((corners.min(axis=1) + corners.max(axis=1)) / 2).tolist()
        return MapFrame(None, (x, y))
    corners = np.hstack([tile.degrees() for tile in tiles])
    corners[0] = np.unwrap(corners[0], period=360)
    longitude, latitude = np.round((corners.min(axis=1) + corners.max(axis=1)) / 2, 6).tolist()
    conversion = TransverseMercatorConversion(latitude, longitude)
    return MapFrame(ProjectedCRS(conversion, "terrain", geodetic_crs=globe(crs)).to_wkt(), (longitude, latitude))


def write_tile(
    path: Path,
    positions: Float64[np.ndarray, "N 3"],
    classes: np.ndarray,
    colours: Float64[np.ndarray, "N 3"] | None = None,
) -> None:
    """Writes points as LAS 1.4 in plain metres, or as LAZ if it is named so. Colours are sRGB from 0 to 1."""
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.offsets, header.scales = np.floor(positions.min(axis=0)), np.full(3, 0.001)
    tile = laspy.LasData(header)
    tile.x, tile.y, tile.z = positions.T
    tile.classification = classes
    tile.return_number = tile.number_of_returns = np.ones(len(positions), np.uint8)
    if colours is not None:
        tile.red, tile.green, tile.blue = np.round(65535 * colours.T).astype(np.uint16)
    tile.write(path)
