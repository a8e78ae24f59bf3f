"""The Velodyne HDL-32E that recorded nuScenes: its beams, and the times that its files leave out."""

import math
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float32

from splatad_ns.drive.drops import sweep_from_points
from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import check_points
from splatad_ns.drive.motion import uncompensate
from splatad_ns.geometry import Pose, Trajectory, to_parent
from splatad_ns.geometry.angles import azimuths_of, radii_of
from splatad_ns.sensors import Lidar, Sweep, lidar_models

RINGS = 32
ELEVATIONS = lidar_models.HDL32E_ELEVATIONS
PERIOD = 0.05
MID_AZIMUTH = 0.0
"""The lidar has x right and y forward. A sweep starts on the left and is on the right half way through."""
POINT_BYTES = 20
LEAST_SHARE = 0.95
"""The share of a revolution below which a file counts as cut short."""
PLACEHOLDER_REACH = 0.2
"""Metres. A dropped ray is stored as a point at the sensor, which the poses find again to a few centimetres."""
EGO_EXTENT = (1.0, 2.0, 2.0)
PAPER_FIRST_RING = 2
"""The paper's code finds dropped rays from this ring up."""


def hdl32e(name: str, ego_from_sensor: Pose, columns: int) -> Lidar:
    """The lidar with these extrinsics, which fires each ring `columns` times in a revolution."""
    elevations, divergence = tuple(ELEVATIONS.tolist()), (3.33e-3, 1.67e-3)
    return Lidar(name, ego_from_sensor, elevations, (0.0,) * RINGS, math.tau / columns, PERIOD, divergence=divergence)


def read_grid(path: Path) -> Float32[np.ndarray, "columns 32 5"]:
    """A file's x, y, z, intensity and ring for every firing, in the order of time."""
    with reading(path):
        size = path.stat().st_size
        check_points(path, size // POINT_BYTES)
        if size % (RINGS * POINT_BYTES) or size < 2 * RINGS * POINT_BYTES:
            raise ValueError(f"it is truncated, since {size} bytes are not whole columns of {RINGS} points")
        grid = np.fromfile(path, "<f4").reshape(-1, RINGS, 5)
        if (grid[..., 4] != np.arange(RINGS)).any():
            raise ValueError(f"its points do not run through the rings 0 to {RINGS - 1} again and again")
    return grid


def whole_revolutions(paths: Iterable[Path]) -> dict[Path, int]:
    """The number of columns in each file that holds a whole revolution. The others are left out with a warning, since
    the times of their points cannot be told."""
    columns, short = {}, {}
    for path in paths:
        grid = read_grid(path)
        if (angle := _angle_covered(grid)) < LEAST_SHARE * math.tau:
            short[path] = angle
        else:
            columns[path] = len(grid)
    if short:
        path, angle = next(iter(short.items()))
        warnings.warn(
            f"{len(short)} sweep(s) fall short of a revolution; they are left out. {path} covers "
            f"{math.degrees(angle):.0f}°. It was recorded so, or its download was cut short.",
            stacklevel=2,
        )
    return columns


def _angle_covered(grid: Float32[np.ndarray, "columns 32 5"]) -> float:
    """Radians. With too few returns to tell, a whole revolution."""
    # The farthest point of a column shows best where the head pointed.
    farthest = grid[np.arange(len(grid)), np.nan_to_num(radii_of(grid)).argmax(axis=1)]
    azimuths = np.unwrap(azimuths_of(farthest)[radii_of(farthest) > 2])
    return float(np.ptp(azimuths)) if len(azimuths) > len(grid) / 2 else math.tau


def read_sweep(path: Path, lidar: Lidar, ego: Trajectory, time: float, paper_drops: bool) -> Sweep:
    """The sweep whose middle is at `time`. Its file is deskewed to the last firing, half a period later."""
    grid = read_grid(path)
    columns, stored = len(grid), grid.reshape(-1, 5).astype(np.float64)
    times = np.linspace(-PERIOD / 2, PERIOD / 2, columns).repeat(RINGS)
    world = to_parent(ego.at(time + PERIOD / 2) @ lidar.ego_from_sensor, stored[:, :3])
    points = uncompensate(world, time + times, lidar, ego)
    kept = np.linalg.norm(points, axis=1) > PLACEHOLDER_REACH
    # The number of columns varies from revolution to revolution.
    own = replace(lidar, azimuth_step=math.tau / columns, period=PERIOD * columns / (columns - 1))
    rings, intensities = stored[kept, 4].astype(int), stored[kept, 3] / 255
    sweep = sweep_from_points(own, points[kept], times[kept], rings, intensities, EGO_EXTENT)
    return sweep.take(sweep.returned | (sweep.rings >= PAPER_FIRST_RING)) if paper_drops else sweep
