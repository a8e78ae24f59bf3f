"""The projection of a tile, and the unit of its heights."""

from pathlib import Path

import laspy
from pyproj import CRS
from pyproj.database import get_units_map
from pyproj.exceptions import CRSError

from splatad_ns.terrain.errors import TerrainError
from splatad_ns.terrain.frame import crs_named

_PROJECTED_KEY, _VERTICAL_KEY, _VERTICAL_UNIT_KEY, _USER_DEFINED = 3072, 4096, 4099, 32767
"""Of GeoTIFF, in which LAS before 1.4 gives its projection."""


def projection_of(path: Path, header: laspy.LasHeader, given: str | None) -> tuple[CRS, float]:
    """The horizontal part of the `given` one or else of the file's own, and the metres to a unit of height."""
    whole = _own_crs(path, header) if given is None else crs_named(given, "--crs")
    flat = whole.to_2d()
    flat = flat.source_crs if flat.is_bound and flat.source_crs else flat
    if not (flat.is_projected or flat.is_geographic):
        raise unusable(path, f"{whole.name} is no map of the Earth")
    return flat, _metres_per_z(whole, flat, _geo_keys(header))


def unusable(path: Path, cause: str) -> TerrainError:
    return TerrainError(
        f"{path} has no usable projection: {cause}. "
        "Name the right one with --crs, as in --crs EPSG:2154, or give --crs local for plain metres."
    )


def globe(crs: CRS) -> CRS:
    """A projection's own longitudes and latitudes if they are degrees from Greenwich, or else those of WGS 84."""
    own = crs.geodetic_crs
    in_degrees = own and own.axis_info[0].unit_name.lower() == "degree"
    return own if own and in_degrees and own.prime_meridian and not own.prime_meridian.longitude else CRS("EPSG:4326")


def _own_crs(path: Path, header: laspy.LasHeader) -> CRS:
    try:
        crs = header.parse_crs()
    except CRSError as error:
        raise unusable(path, "its own cannot be parsed") from error
    # Of a user-defined projection, laspy gives only the globe on which it is based.
    if crs is None or (crs.is_geographic and _geo_keys(header).get(_PROJECTED_KEY) == _USER_DEFINED):
        raise unusable(path, "it names none by WKT or EPSG code")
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
