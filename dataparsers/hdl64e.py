"""The Velodyne HDL-64E that recorded KITTI: its beams, and the rings and times that its files leave out."""

import math
import os
from pathlib import Path

import numpy as np
from jaxtyping import Float64, Integer

from splatad_ns.drive.drops import sweep_from_points
from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import check_points
from splatad_ns.drive.sensors import Lidar
from splatad_ns.drive.sweep import Sweep

# KITTI does not publish this unit's calibration. It was recovered from drive 2011_09_26_0005, top ring first.
# A ring's returns lie on z = ρ tan(elevation) + height. All rings share the readings of the head's encoder, so
# aligning their patterns of 0.09° and 0.18° steps gives how far each beam points to the left of the head.
# fmt: off
ELEVATIONS = np.radians([
      1.937,   1.574,   1.305,   0.872,   0.579,   0.181,  -0.089,  -0.452,
     -0.803,  -1.201,  -1.494,  -1.833,  -2.208,  -2.547,  -2.874,  -3.236,
     -3.539,  -3.936,  -4.216,  -4.588,  -4.914,  -5.251,  -5.611,  -5.958,
     -6.329,  -6.676,  -6.999,  -7.287,  -7.679,  -8.058,  -8.310,  -8.711,
     -9.026,  -9.573, -10.063, -10.471, -10.957, -11.599, -12.115, -12.562,
    -13.041, -13.485, -14.048, -14.598, -15.189, -15.657, -16.177, -16.554,
    -17.187, -17.730, -18.324, -18.797, -19.321, -19.736, -20.223, -20.788,
    -21.316, -21.935, -22.437, -22.857, -23.322, -23.971, -24.507, -24.999,
])
HEIGHTS = np.array([
     0.2091,  0.2086,  0.2083,  0.2077,  0.2073,  0.2068,  0.2065,  0.2060,
     0.2056,  0.2051,  0.2048,  0.2044,  0.2040,  0.2036,  0.2032,  0.2028,
     0.2025,  0.2021,  0.2018,  0.2014,  0.2011,  0.2008,  0.2005,  0.2001,
     0.1998,  0.1995,  0.1992,  0.1990,  0.1987,  0.1983,  0.1981,  0.1978,
     0.1258,  0.1254,  0.1251,  0.1247,  0.1244,  0.1239,  0.1236,  0.1232,
     0.1229,  0.1226,  0.1223,  0.1219,  0.1215,  0.1212,  0.1209,  0.1207,
     0.1203,  0.1199,  0.1197,  0.1194,  0.1192,  0.1188,  0.1186,  0.1183,
     0.1178,  0.1176,  0.1174,  0.1172,  0.1169,  0.1166,  0.1163,  0.1160,
])
AZIMUTH_OFFSETS = np.radians([
       1.31,   -0.96,   -2.94,   -5.18,    4.87,    2.62,    0.53,   -1.72,
      -3.70,   -5.95,    5.57,    3.32,    1.36,   -0.94,   -2.93,   -5.17,
       4.81,    2.57,    0.57,   -1.68,   -3.69,   -5.94,    5.62,    3.37,
       1.36,   -0.90,   -3.05,   -5.16,    4.86,    2.62,    0.59,   -1.67,
       2.05,   -1.18,   -4.44,   -7.80,    7.51,    4.26,    0.94,   -2.45,
      -5.65,   -9.08,    8.84,    5.45,    2.18,   -1.24,   -4.52,   -7.95,
       7.77,    4.28,    1.01,   -2.47,   -5.78,   -9.25,    9.10,    5.69,
       2.32,   -1.23,   -4.65,   -8.09,    8.05,    4.47,    1.06,   -2.46,
])
# fmt: on
SIDE_OFFSETS = np.tile([-0.026, 0.026], 32)
"""Metres to the left of the spin axis at which each beam passes."""
FIRINGS_PER_TURN = 2151
MAX_RANGE = 80.0
"""Metres. The unit reaches further, but KITTI's files are cut here."""
EGO_EXTENT = (2.0, 1.6, 2.0)
POINT_BYTES = 16


def hdl64e(name: str, ego_from_sensor: Float64[np.ndarray, "4 4"], period: float) -> Lidar:
    elevations, heights = tuple(ELEVATIONS.tolist()), tuple(HEIGHTS.tolist())
    return Lidar(name, ego_from_sensor, elevations, heights, math.tau / FIRINGS_PER_TURN, period, max_range=MAX_RANGE)


def check_scan(path: Path) -> None:
    """Refuses a truncated file, reading only its last point."""
    with reading(path), path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        if size == 0 or size % POINT_BYTES:
            raise ValueError(f"it is truncated, since {size} bytes are not one or more points of {POINT_BYTES} bytes")
        check_points(path, size // POINT_BYTES)
        file.seek(size - POINT_BYTES)
        ring = _nearest_rings(np.frombuffer(file.read(), "<f4")[None, :3].astype(np.float64))[0]
        # Files end with the lowest rings, which always reach the road.
        if ring < len(ELEVATIONS) - 4:
            raise ValueError(f"it is truncated, since it ends in ring {ring + 1} of {len(ELEVATIONS)}")


def read_scan(path: Path, lidar: Lidar, duration: float) -> Sweep:
    """The sweep in a `.bin` file that took `duration` seconds."""
    with reading(path):
        scan = np.fromfile(path, "<f4").reshape(-1, 4).astype(np.float64)
    scan = scan[np.isfinite(scan).all(axis=1) & scan[:, :2].any(axis=1)]
    points = scan[:, :3]
    azimuths = np.arctan2(points[:, 1], points[:, 0])
    rings = _rings(points, azimuths)
    # The head turns clockwise from the rear to the rear, so each ring's seam lies off the rear by its own offset.
    head = azimuths - AZIMUTH_OFFSETS[rings] - np.arctan2(SIDE_OFFSETS[rings], np.hypot(points[:, 0], points[:, 1]))
    times = ((0.5 - head / math.tau) % 1 - 0.5) * duration
    return sweep_from_points(lidar, points, times, rings, scan[:, 3].clip(0, 1), EGO_EXTENT, duration)


def _rings(points: Float64[np.ndarray, "N 3"], azimuths: Float64[np.ndarray, " N"]) -> Integer[np.ndarray, " N"]:
    """A file lists ring after ring, each counter-clockwise from straight ahead."""
    # The sign bit tells a ring's last point from the next one's first where y was rounded to zero.
    turned = azimuths + math.tau * np.signbit(azimuths)
    rings = np.cumsum(np.diff(turned, prepend=0) < -math.radians(10))
    # A ring that saw only sky leaves no trace in the order.
    return rings if rings.max(initial=0) == len(ELEVATIONS) - 1 else _nearest_rings(points)


def _nearest_rings(points: Float64[np.ndarray, "N 3"]) -> Integer[np.ndarray, " N"]:
    beams = np.hypot(points[:, :1], points[:, 1:2]) * np.tan(ELEVATIONS) + HEIGHTS
    return np.abs(beams - points[:, 2:]).argmin(axis=1)
