"""The first guess at where a drive lies in a terrain."""

import math

import numpy as np
from jaxtyping import Float64
from scipy.optimize import brentq
from scipy.spatial.transform import Rotation

from splatad_ns.drive.log import Origin
from splatad_ns.errors import TerrainError
from splatad_ns.geometry import rigid, to_parent
from splatad_ns.terrain.file import Terrain
from splatad_ns.terrain.georeference.settings import TerrainSettings
from splatad_ns.terrain.map_frame import MapFrame, crs_named
from splatad_ns.terrain.placed import Placed

WGS84 = "EPSG:4326"
EARTH_RADIUS = 6_378_137.0
_NOWHERE = 1e9
"""Metres from a terrain's middle, for a place that its projection does not reach."""
_FOLD = 0.98569
"""Radians of latitude at which the northing of a GPS/IMU's Mercator, scaled by that latitude, is greatest."""


class OutsideTerrainError(TerrainError):
    """No part of a path lies on the terrain."""


def terrain_from_world(
    terrain: Terrain, settings: TerrainSettings, origin: Origin, road: Float64[np.ndarray, "N 3"]
) -> Float64[np.ndarray, "4 4"]:
    """The scene's pose in a terrain, by the settings or the log. `road` is the wheels' path in the scene."""
    (x, y), yaw = _place(terrain.frame, settings, origin)
    pose = rigid(Rotation.from_euler("z", yaw + math.radians(settings.yaw_deg)), np.array([x, y, 0.0]))
    road = to_parent(pose, road)
    rises = Placed(terrain).ground_at(np.nan_to_num(road[:, :2], posinf=_NOWHERE, neginf=_NOWHERE)) - road[:, 2]
    if not np.isfinite(rises).any():
        told = settings.position or settings.log_crs or settings.latitude is not None
        distance = math.hypot(*road[0, :2])
        where = f"starts {distance:,.0f} m from its middle" if told or not terrain.frame.crs else "gives no place in it"
        raise OutsideTerrainError(
            f"The drive lies outside {settings.file}: its log {where}. "
            "Place it by position, by latitude and longitude, or by log_crs."
        )
    pose[2, 3] = np.nanmedian(rises) if settings.height is None else settings.height
    return pose


def _place(frame: MapFrame, settings: TerrainSettings, origin: Origin) -> tuple[Float64[np.ndarray, " 2"], float]:
    """The scene's origin in the terrain, and the direction of its x axis."""
    x, y, _ = origin.position
    if settings.position:
        return np.array(settings.position), 0.0
    if settings.latitude is not None:
        return _from_degrees(frame, settings.longitude or 0, settings.latitude)
    if settings.log_crs:
        projection = frame.transformer_from(crs_named(settings.log_crs, "log_crs"))
        here, onwards = np.transpose(projection.transform([x, x + 1], [y, y]))
        if not abs(math.dist(here, onwards) - 1) < 0.01:
            raise TerrainError(f"A log is in true metres, and at ({x:.0f}, {y:.0f}) {settings.log_crs} is not.")
        return here, math.atan2(*(onwards - here)[::-1])
    if frame.crs is None:
        return np.subtract((x, y), frame.middle), 0.0
    return _from_degrees(frame, *_from_mercator(x, y, math.radians(frame.middle[1])))


def _from_degrees(frame: MapFrame, longitude: float, latitude: float) -> tuple[Float64[np.ndarray, " 2"], float]:
    here, east = np.transpose(frame.transformer_from(WGS84).transform([longitude, longitude + 1e-5], [latitude] * 2))
    if not np.isfinite([here, east]).all():
        return np.full(2, _NOWHERE), 0.0
    return here, math.atan2(*(east - here)[::-1])


def _from_mercator(x: float, y: float, nearby: float) -> tuple[float, float]:
    """Longitude and latitude of KITTI's coordinates. Two latitudes have each northing, so a `nearby` one decides."""

    def excess(latitude: float) -> float:
        return EARTH_RADIUS * math.cos(latitude) * math.asinh(math.tan(latitude)) - y

    ends = (-_FOLD, _FOLD) if abs(nearby) < _FOLD else (math.copysign(_FOLD, nearby), math.copysign(1.57, nearby))
    latitude = brentq(excess, *ends, xtol=1e-13) if excess(ends[0]) * excess(ends[1]) < 0 else 0.0
    return math.degrees(x / EARTH_RADIUS / math.cos(latitude)), math.degrees(latitude)
