"""The Hesai Pandar64 that recorded PandaSet: its beams, and the rings that its files leave out."""

import math
from pathlib import Path

import numpy as np
from jaxtyping import Float64
from scipy.spatial.transform import Rotation

from splatad_ns.drive.drops import sweep_from_points
from splatad_ns.drive.files import reading
from splatad_ns.drive.motion import uncompensate
from splatad_ns.drive.trajectory import from_quaternions
from splatad_ns.geometry import Pose, Trajectory, rigid
from splatad_ns.geometry.angles import radii_of
from splatad_ns.sensors import Lidar, Sweep, lidar_models

from .pickled_table import read_table

ELEVATIONS = lidar_models.PANDAR64_ELEVATIONS
_PUBLISHED = from_quaternions((0.0162132, 0.0030579, 0.7114722, -0.7025205), (0.000259, -0.039078, -0.044013))
_CORRECTION = rigid(Rotation.from_euler("y", -0.034, degrees=True), (0.0, -0.032, -0.011))
FRONT_CAMERA_FROM_LIDAR = _PUBLISHED @ np.linalg.inv(_CORRECTION)
"""The lidar has x left and y backward. The devkit's extrinsics alone put up to 15% of the points in the wrong ring."""
MID_AZIMUTH = -math.pi / 2
"""Half way through a sweep, the lidar looks ahead."""
PERIOD = 0.1
EGO_EXTENT = (1.0, 2.0, 2.0)
PAPER_RINGS = 62
"""The paper's code finds dropped rays in the rings before this one."""


def pandar64(ego_from_sensor: Pose) -> Lidar:
    """The lidar with these extrinsics, spinning as it did in PandaSet."""
    elevations = tuple(ELEVATIONS.tolist())
    return Lidar("pandar64", ego_from_sensor, elevations, (0.0,) * len(elevations), math.radians(0.2), PERIOD)


def read_points(path: Path) -> Float64[np.ndarray, "N 5"]:
    """The Pandar64's x, y, z in the world, intensity and time. The forward-facing PandarGT's points are left out."""
    table = read_table(path)
    with reading(path):
        points = np.column_stack([table[name] for name in "xyzit"]).astype(np.float64)[table["d"] == 0]
        points = points[np.isfinite(points).all(axis=1)]
        if not len(points):
            raise ValueError("it has no points of the Pandar64")
    return points


def read_sweep(path: Path, lidar: Lidar, ego: Trajectory, epoch: float, time: float, paper_drops: bool) -> Sweep:
    """The sweep whose middle is at `time`, in the log's seconds. `epoch` is the dataset's time at the log's zero."""
    stored = read_points(path)
    times = stored[:, 4] - epoch
    points = uncompensate(stored[:, :3], times, lidar, ego)
    elevations = np.arctan2(points[:, 2], radii_of(points))
    rings = np.digitize(elevations, (ELEVATIONS[:-1] + ELEVATIONS[1:]) / 2)
    sweep = sweep_from_points(lidar, points, times - time, rings, stored[:, 3] / 255, EGO_EXTENT)
    return sweep.take(sweep.returned | (sweep.rings < PAPER_RINGS)) if paper_drops else sweep
