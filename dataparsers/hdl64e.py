"""The Velodyne HDL-64E that recorded KITTI: its beams, and the rings and times that its files leave out."""

import math
import os
import warnings
from pathlib import Path

import numpy as np
from jaxtyping import Float64, Integer

from splatad_ns.drive.beams import Beams
from splatad_ns.drive.drops import in_range, sweep_from_points
from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import check_points
from splatad_ns.geometry import Pose
from splatad_ns.geometry.angles import azimuths_of, radii_of
from splatad_ns.sensors import Lidar, Sweep, lidar_models

ELEVATIONS, HEIGHTS = lidar_models.HDL64E_ELEVATIONS, lidar_models.HDL64E_HEIGHTS
# How far each beam points to the left of the head, in drive 2011_09_26_0005. All rings share the readings of the head's
# encoder, so aligning their patterns of 0.09° and 0.18° steps gives it.
# fmt: off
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
FIRINGS = 2151
MAX_RANGE = 80.0
"""Metres. The unit reaches further, but KITTI's files are cut here."""
EGO_EXTENT = (2.0, 1.6, 2.0)
POINT_BYTES = 16
_BEAMS = Beams(ELEVATIONS, HEIGHTS)


def hdl64e(name: str, ego_from_sensor: Pose, period: float) -> Lidar:
    """The lidar with these extrinsics, which takes `period` seconds for a revolution."""
    elevations, heights = tuple(ELEVATIONS.tolist()), tuple(HEIGHTS.tolist())
    return Lidar(name, ego_from_sensor, elevations, heights, math.tau / FIRINGS, period, max_range=MAX_RANGE)


def whole_scans(files: dict[int, Path]) -> dict[int, Path]:
    """The files, by frame, that reach the lowest rings, which always meet the road. The others are left out with a
    warning, since their missing rings would pass for dropped rays."""
    rings = {frame: _last_ring(path) for frame, path in files.items()}
    if short := [frame for frame, ring in rings.items() if ring < len(ELEVATIONS) - 4]:
        warnings.warn(
            f"{len(short)} sweep(s) lack their lowest rings; they are left out. {files[short[0]]} ends in ring "
            f"{rings[short[0]] + 1} of {len(ELEVATIONS)}. It was recorded so, or its download was cut short.",
            stacklevel=2,
        )
    return {frame: path for frame, path in files.items() if frame not in short}


def _last_ring(path: Path) -> int:
    """Reads only the last point, and refuses a file that ends within one."""
    with reading(path), path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        if size == 0 or size % POINT_BYTES:
            raise ValueError(f"it is truncated, since {size} bytes are not one or more points of {POINT_BYTES} bytes")
        check_points(path, size // POINT_BYTES)
        file.seek(size - POINT_BYTES)
        return int(_BEAMS.nearest(np.frombuffer(file.read(), "<f4")[None, :3].astype(np.float64))[0])


def read_scan(path: Path, lidar: Lidar, duration: float) -> Sweep:
    """The sweep in a `.bin` file that took `duration` seconds."""
    with reading(path):
        scan = np.fromfile(path, "<f4").reshape(-1, 4).astype(np.float64)
    scan = scan[in_range(scan[:, :3]) & scan[:, :2].any(axis=1)]
    points = scan[:, :3]
    azimuths = azimuths_of(points)
    rings = _rings(points, azimuths)
    # The head spins clockwise from the rear to the rear, so each ring's seam lies off the rear by its own offset.
    head = azimuths - AZIMUTH_OFFSETS[rings] - np.arctan2(SIDE_OFFSETS[rings], radii_of(points))
    times = ((0.5 - head / math.tau) % 1 - 0.5) * duration
    return sweep_from_points(lidar, points, times, rings, scan[:, 3], EGO_EXTENT, duration)


def _rings(points: Float64[np.ndarray, "N 3"], azimuths: Float64[np.ndarray, " N"]) -> Integer[np.ndarray, " N"]:
    """A file lists ring after ring, each counter-clockwise from straight ahead."""
    # The sign bit tells a ring's last point from the next one's first where y was rounded to zero.
    turned = azimuths + math.tau * np.signbit(azimuths)
    rings = np.cumsum(np.diff(turned, prepend=0) < -math.radians(10))
    # A ring that saw only sky leaves no trace in the order.
    return rings if rings.max(initial=0) == len(ELEVATIONS) - 1 else _BEAMS.nearest(points)
