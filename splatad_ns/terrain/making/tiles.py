"""Reads LAS and LAZ tiles into one frame, in metres."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import laspy
import lazrs
import numpy as np
from jaxtyping import Float64
from pyproj import CRS, Transformer
from pyproj.crs import ProjectedCRS
from pyproj.crs.coordinate_operation import TransverseMercatorConversion
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from splatad_ns.terrain.errors import TerrainError
from splatad_ns.terrain.frame import LOCAL, Frame, crs_named
from splatad_ns.terrain.making.points import COLOUR, ROLE_OF_CLASS, Points, Role

CHUNK_POINTS = 1_000_000
SUFFIXES = (".las", ".laz")
_PROJECTED_KEY, _VERTICAL_KEY, _VERTICAL_UNIT_KEY, _USER_DEFINED = 3072, 4096, 4099, 32767
"""Of GeoTIFF, in which LAS before 1.4 gives its projection."""
_NAME_IT = "Name the right one with --crs, as in --crs EPSG:2154, or give --crs local for plain metres."


@dataclass(frozen=True)
class Tile:
    path: Path
    count: int
    corners: Float64[np.ndarray, "2 4"]
    """Their x and y, as the header states them."""
    crs: CRS | None
    """Without its vertical part. `None` for local metres."""
    metres_per_z: float

    @staticmethod
    def open(path: Path, crs: str | None) -> "Tile":
        """Reads only the header. `crs` takes the place of the file's own."""
        with _reading(path), laspy.open(path) as reader:
            header = reader.header
        needed = header.offset_to_point_data + header.point_count * header.point_format.size
        if path.stat().st_size < (header.offset_to_point_data if header.are_points_compressed else needed):
            raise TerrainError(
                f"{path} is cut short: it lacks some of its {header.point_count:,} points. Copy it again."
            )
        (left, bottom, _), (right, top, _) = header.mins, header.maxs
        corners = np.array([[left, right, left, right], [bottom, bottom, top, top]])
        if crs is not None and crs.strip().lower() == LOCAL:
            return Tile(path, header.point_count, corners, None, 1.0)
        whole = _own_crs(path, header) if crs is None else crs_named(crs, "--crs")
        flat = whole.to_2d()
        flat = flat.source_crs if flat.is_bound and flat.source_crs else flat
        if not (flat.is_projected or flat.is_geographic):
            raise TerrainError(f"{path} has no usable projection: {whole.name} is no map of the Earth. {_NAME_IT}")
        return Tile(path, header.point_count, corners, flat, _metres_per_z(whole, flat, _geo_keys(header)))

    def into(self, frame: Frame, x: np.ndarray, y: np.ndarray) -> Float64[np.ndarray, "2 N"]:
        if self.crs is None:
            return np.stack([x - frame.middle[0], y - frame.middle[1]])
        return self._checked(frame.transformer_from(self.crs).transform(x, y))

    def degrees(self) -> Float64[np.ndarray, "2 4"]:
        """The corners' longitudes and latitudes."""
        assert self.crs is not None
        corners = self._checked(
            Transformer.from_crs(self.crs, _globe(self.crs), always_xy=True).transform(*self.corners)
        )
        return self._checked(np.where(np.abs(corners) <= [[360], [90]], corners, np.inf))

    def read(self, frame: Frame, spacing: float) -> Points:
        """Thinned a chunk at a time, and without the noise."""
        parts, count, brightest = [], 0, 0
        with _reading(self.path), laspy.open(self.path) as reader:
            has_colour = "red" in reader.header.point_format.dimension_names
            for chunk in reader.chunk_iterator(CHUNK_POINTS):
                count += len(chunk)
                roles, ones = ROLE_OF_CLASS[np.asarray(chunk.classification)], np.ones(len(chunk))
                colours = np.array([chunk.red, chunk.green, chunk.blue] if has_colour else [0 * ones] * 3)
                brightest = max(brightest, colours.max(initial=0))
                sums = np.stack(
                    [ones, np.asarray(chunk.number_of_returns) > 1, chunk.intensity, colours.any(axis=0), *colours]
                )
                x, y = self.into(frame, np.asarray(chunk.x), np.asarray(chunk.y))
                points = Points(np.column_stack([x, y, np.asarray(chunk.z) * self.metres_per_z]), roles, sums.T)
                parts.append(points[(roles != Role.NOISE) & ~np.asarray(chunk.withheld, bool)].thinned(spacing))
        if count != self.count:
            raise TerrainError(
                f"{self.path} is cut short: it has {count:,} of its {self.count:,} points. Copy it again."
            )
        points = Points.joined(parts).thinned(spacing)
        if brightest < 256:  # many writers put 8 bits into the 16-bit fields
            points.sums[:, COLOUR] *= 257
        return points

    def _checked(self, coordinates: object) -> Float64[np.ndarray, "2 N"]:
        if not np.isfinite(array := np.asarray(coordinates)).all():
            x, y = self.corners[:, 0]
            raise TerrainError(
                f"{self.path} has no usable projection: ({x:.0f}, {y:.0f}) is no place in "
                f"{self.crs and self.crs.name}. {_NAME_IT}"
            )
        return array


def open_tiles(paths: Sequence[Path], crs: str | None) -> list[Tile]:
    """A folder stands for the tiles in it. A tile counts once, and an empty one not at all."""
    files: dict[Path, Path] = {}
    for path in paths:
        inside = sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in SUFFIXES)
        if path.is_dir() and not inside:
            raise TerrainError(f"{path} holds no .las or .laz file.")
        files |= {each.resolve(): each for each in inside or [path]}
    if tiles := [tile for path in files.values() if (tile := Tile.open(path, crs)).count]:
        return tiles
    raise TerrainError(f"There are no points in {', '.join(map(str, paths)) or 'no tiles'}. Give LAS or LAZ tiles.")


def frame_of(tiles: Sequence[Tile]) -> Frame:
    if (crs := tiles[0].crs) is None:
        corners = np.hstack([tile.corners for tile in tiles])
        x, y = np.round((corners.min(axis=1) + corners.max(axis=1)) / 2).tolist()
        return Frame(None, (x, y))
    corners = np.hstack([tile.degrees() for tile in tiles])
    corners[0] = np.unwrap(corners[0], period=360)
    longitude, latitude = np.round((corners.min(axis=1) + corners.max(axis=1)) / 2, 6).tolist()
    conversion = TransverseMercatorConversion(latitude, longitude)
    return Frame(ProjectedCRS(conversion, "terrain", geodetic_crs=_globe(crs)).to_wkt(), (longitude, latitude))


def _globe(crs: CRS) -> CRS:
    """A projection's own longitudes and latitudes, if they are degrees from Greenwich."""
    own = crs.geodetic_crs
    plain = (
        own
        and own.axis_info[0].unit_name.lower() == "degree"
        and own.prime_meridian
        and not own.prime_meridian.longitude
    )
    return own if own and plain else CRS("EPSG:4326")


def _own_crs(path: Path, header: laspy.LasHeader) -> CRS:
    try:
        crs = header.parse_crs()
    except CRSError as error:
        raise TerrainError(f"{path} has no usable projection: its own cannot be parsed. {_NAME_IT}") from error
    # Of a user-defined projection, laspy gives only the globe on which it is based.
    if crs is None or (crs.is_geographic and _geo_keys(header).get(_PROJECTED_KEY) == _USER_DEFINED):
        raise TerrainError(f"{path} has no usable projection: it names none by WKT or EPSG code. {_NAME_IT}")
    return crs


def _geo_keys(header: laspy.LasHeader) -> dict[int, int]:
    return {key.id: key.value_offset for record in header.vlrs.get("GeoKeyDirectoryVlr") for key in record.geo_keys}


def _metres_per_z(whole: CRS, flat: CRS, keys: dict[int, int]) -> float:
    """Heights whose unit is not stated have that of the map, or metres beside degrees."""
    axes = list(whole.axis_info)
    if not any(axis.direction == "up" for axis in axes):
        for unit in get_units_map("EPSG", "linear").values():
            if unit.code == str(keys.get(_VERTICAL_UNIT_KEY)):
                return unit.conv_factor
        try:
            axes = CRS.from_epsg(keys.get(_VERTICAL_KEY, 0)).axis_info
        except CRSError:
            axes = []
    stated = (axis.unit_conversion_factor for axis in axes if axis.direction == "up")
    return next(stated, flat.axis_info[0].unit_conversion_factor if flat.is_projected else 1.0)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise TerrainError(f"{path} is missing. Give LAS or LAZ tiles, or a folder of them.")
    try:
        yield
    except TerrainError:
        raise
    except (laspy.LaspyException, lazrs.LazrsError, ValueError, EOFError, struct.error) as error:
        with path.open("rb") as file:
            is_las = file.read(4) == b"LASF"
        cause = "is cut short or damaged" if is_las else "is no LAS or LAZ file"
        raise TerrainError(f"{path} {cause} ({error}). Copy or unpack it again.") from error


def write_tile(
    path: Path,
    positions: Float64[np.ndarray, "N 3"],
    classes: np.ndarray,
    colours: Float64[np.ndarray, "N 3"] | None = None,
    crs: str | None = None,
) -> None:
    """As LAS 1.4, or LAZ if it is named so. Colours are sRGB from 0 to 1."""
    header = laspy.LasHeader(version="1.4", point_format=7)
    header.offsets, header.scales = np.floor(positions.min(axis=0)), np.full(3, 0.001)
    if crs:
        header.add_crs(CRS(crs))
    tile = laspy.LasData(header)
    tile.x, tile.y, tile.z = positions.T
    tile.classification = classes
    tile.return_number = tile.number_of_returns = np.ones(len(positions), np.uint8)
    if colours is not None:
        tile.red, tile.green, tile.blue = np.round(65535 * colours.T).astype(np.uint16)
    tile.write(path)
