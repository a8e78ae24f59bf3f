"""Reduces a sweep to small flat patches of the static world, which is what registration aligns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64, Integer
from scipy.spatial import KDTree

from splatad_ns.drive.log import SweepCapture, Track
from splatad_ns.drive.motion import deskewed_returns
from splatad_ns.drive.tracks import inside_box
from splatad_ns.geometry import Trajectory, fit_planes, to_parent, voxel_keys

VOXEL = 0.15
"""Metres. Returns are averaged in cells of this size, so that a patch spans several rings even near the sensor."""
SPACING = 0.3
"""Metres between patches."""
NEIGHBOURS = 20
MAX_RADIUS = 2.0
GRAZING = 0.015
"""Radians. A patch that is seen more nearly edge on is one scan line through foliage, and travels with the lidar."""
SEAM_SPEED = 50.0
"""Metres that a second counts for between neighbours. It keeps the two ends of a sweep out of one patch."""


@dataclass(frozen=True, eq=False)
class Surfels:
    """Patches in the world frame."""

    centres: Float64[np.ndarray, "S 3"]
    normals: Float64[np.ndarray, "S 3"]
    """Towards the sensor."""
    thickness: Float64[np.ndarray, " S"]
    """The standard deviation along the normal."""
    times: Float64[np.ndarray, " S"]
    """When each was seen, in the log's seconds."""


def find_surfels(capture: SweepCapture, ego: Trajectory, moving: Sequence[Track]) -> Surfels:
    """The flat patches of a sweep that lie outside the moving boxes."""
    points, times = deskewed_returns(capture, ego)
    static = np.ones(len(points), bool)
    for track in moving:
        static &= ~inside_box(track, points, times)[0]
    if not static.any():
        return Surfels(np.empty((0, 3)), np.empty((0, 3)), np.empty(0), np.empty(0))

    events = np.column_stack([points, (times - capture.time) * SEAM_SPEED])[static]
    _, cell, counts = np.unique(_cells(events, VOXEL), return_inverse=True, return_counts=True)
    events = np.column_stack([np.bincount(cell, column) / counts for column in events.T])
    seeds = events[np.unique(_cells(events, SPACING), return_index=True)[1]]
    distances, neighbours = KDTree(events).query(seeds, NEIGHBOURS, distance_upper_bound=MAX_RADIUS)
    patches = events[neighbours[np.isfinite(distances[:, -1])]]

    centres, variances, axes = fit_planes(patches[..., :3])
    thickness, width, length = np.sqrt(variances).T
    # A stretch of one ring is thin in two directions and has no normal.
    flat = (thickness < 0.2 * width) & (width > 0.25 * length)
    centres, normals, thickness = centres[flat], axes[flat, :, 0], thickness[flat]
    times = capture.time + patches[flat, :, 3].mean(axis=1) / SEAM_SPEED
    to_sensor = to_parent(ego.at(times), capture.sensor.ego_from_sensor[:3, 3]) - centres
    facing = np.einsum("ni,ni->n", normals, to_sensor) / np.linalg.norm(to_sensor, axis=1)
    normals[facing < 0] *= -1
    real = np.abs(facing) > GRAZING
    return Surfels(centres[real], normals[real], thickness[real], times[real])


def _cells(events: Float64[np.ndarray, "N 4"], size: float) -> Integer[np.ndarray, " N"]:
    """A number for the voxel, and the half of the sweep, in which each point lies."""
    return 2 * voxel_keys(events[:, :3] - events[:, :3].min(axis=0), size) + (events[:, 3] > 0)
