"""The projection of a tile, and the unit of its heights."""

import math
import warnings
from pathlib import Path

import laspy
from laspy.vlrs.known import GeoKeyDirectoryVlr, WktCoordinateSystemVlr
from pyproj import CRS
from pyproj.database import Unit, get_units_map
from pyproj.exceptions import CRSError

from splatad_ns.errors import TerrainError
from splatad_ns.terrain.map_frame import crs_named

_PROJECTED_KEY, _MAP_UNIT_KEY, _VERTICAL_KEY, _VERTICAL_UNIT_KEY, _USER_DEFINED = 3072, 3076, 4096, 4099, 32767
"""Of GeoTIFF, in which LAS before 1.4 gives its projection."""


def projection_of(path: Path, header: laspy.LasHeader, given: str | None) -> tuple[CRS, float]:
    """The horizontal projection, `given` or else the file's own, and the metres to a unit of height."""
    whole = _own_crs(path, header) if given is None else crs_named(given, "--crs")
    flat = whole.to_2d()
    flat = flat.source_crs if flat.is_bound and flat.source_crs else flat
    if not (flat.is_projected or flat.is_geographic):
        raise unusable(path, f"{whole.name} is no map of the Earth")
    keys = _geo_keys(header)
    if flat.is_projected and keys.get(_MAP_UNIT_KEY) and not _has_wkt(header):
        unit = _linear_unit(keys[_MAP_UNIT_KEY])
        if given is None:
            flat = _in_unit(path, flat, unit)
        elif unit and not _is_in(flat, unit):
            own = flat.axis_info[0].unit_name
            warnings.warn(f"The tiles state the unit {unit.name}, and are read in that of --crs: {own}.", stacklevel=1)
    return flat, _metres_per_z(whole, flat, keys)


def unusable(path: Path, cause: str) -> TerrainError:
    """The error for a tile whose projection cannot be used, with its cure."""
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


def _records(header: laspy.LasHeader) -> list[object]:
    return [*header.vlrs, *(header.evlrs or ())]


def _has_wkt(header: laspy.LasHeader) -> bool:
    """It states its own unit, and counts before any GeoKeys."""
    return any(isinstance(record, WktCoordinateSystemVlr) and record.string for record in _records(header))


def _geo_keys(header: laspy.LasHeader) -> dict[int, int]:
    directories = [record for record in _records(header) if isinstance(record, GeoKeyDirectoryVlr)]
    return {key.id: key.value_offset for directory in directories for key in directory.geo_keys}


def _linear_unit(code: int | None) -> Unit | None:
    return next((unit for unit in get_units_map("EPSG", "linear").values() if unit.code == str(code)), None)


def _is_in(crs: CRS, unit: Unit) -> bool:
    return math.isclose(crs.axis_info[0].unit_conversion_factor, unit.conv_factor)


def _in_unit(path: Path, crs: CRS, unit: Unit | None) -> CRS:
    """The unit's key counts before the EPSG code's own unit: US state planes often have a metric code and feet."""
    if unit is None:
        raise unusable(path, f"its GeoKey {_MAP_UNIT_KEY} names no known unit of length")
    if _is_in(crs, unit):
        return crs
    described = crs.to_json_dict()
    described.pop("id", None)
    described["name"] = f"{crs.name}, in {unit.name}"
    for axis in described["coordinate_system"]["axis"]:
        axis["unit"] = {"type": "LinearUnit", "name": unit.name, "conversion_factor": unit.conv_factor}
    return CRS.from_json_dict(described)


def _metres_per_z(whole: CRS, flat: CRS, keys: dict[int, int]) -> float:
    """Heights whose unit is not stated have that of the map, or metres beside degrees."""
    axes = list(whole.axis_info)
    if not any(axis.direction == "up" for axis in axes):
        if unit := _linear_unit(keys.get(_VERTICAL_UNIT_KEY)):
            return unit.conv_factor
        try:
            axes = CRS.from_epsg(keys.get(_VERTICAL_KEY, 0)).axis_info
        except CRSError:
            axes = []
    stated = (axis.unit_conversion_factor for axis in axes if axis.direction == "up")
    return next(stated, flat.axis_info[0].unit_conversion_factor if flat.is_projected else 1.0)
