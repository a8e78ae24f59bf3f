"""Cuts a sweep into the things that stand on the ground."""

import numpy as np
from jaxtyping import Float64, Int64
from scipy.ndimage import distance_transform_edt, percentile_filter

from splatad_ns.geometry import cluster_labels, grouped, voxel_downsample

GROUND_CELL, GROUND_WINDOW = 1.0, 5
"""The ground is found from the lowest returns in so many cells of so many metres across."""
GROUND_PERCENTILE = 20
"""Of those. The very lowest may be a reflection, which seems to lie under the road."""
CLEARANCE, HEADROOM = 0.3, 4.5
"""Metres above the ground between which returns count."""
VOXEL, GAP = 0.2, 0.7
"""Metres. Returns closer than `GAP` are of one object."""


def heights_above_ground(points: Float64[np.ndarray, "N 3"]) -> Float64[np.ndarray, " N"]:
    """Each point's metres above the ground, which is estimated from the lowest returns around it."""
    cells = tuple(((points[:, :2] - points[:, :2].min(axis=0)) / GROUND_CELL).astype(int).T)
    lowest = np.full([axis.max() + 1 for axis in cells], np.inf)
    np.minimum.at(lowest, cells, points[:, 2])
    filled = lowest[tuple(distance_transform_edt(np.isinf(lowest), return_distances=False, return_indices=True))]
    return points[:, 2] - percentile_filter(filled, GROUND_PERCENTILE, GROUND_WINDOW)[cells]


def objects(points: Float64[np.ndarray, "N 3"], heights: Float64[np.ndarray, " N"]) -> list[Int64[np.ndarray, "M"]]:
    """The rows of each Euclidean cluster of the points that stand above the ground."""
    standing = np.flatnonzero((heights > CLEARANCE) & (heights < HEADROOM))
    if len(standing) == 0:
        return []
    first, voxel = voxel_downsample(points[standing], VOXEL)
    labels = cluster_labels(points[standing[first]], GAP)[voxel]
    return [standing[rows] for rows in grouped(labels)]
