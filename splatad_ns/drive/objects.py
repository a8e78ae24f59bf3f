"""Cuts a sweep into the things that stand on the ground."""

from collections.abc import Iterator

import numpy as np
from jaxtyping import Float64, Int64
from scipy.ndimage import distance_transform_edt, percentile_filter
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from splatad_ns.geometry import voxel_downsample

GROUND_CELL, GROUND_WINDOW = 1.0, 5
"""The ground is found from the lowest returns in so many cells of so many metres across."""
GROUND_PERCENTILE = 20
"""Of those. The very lowest may be a reflection, which seems to lie under the road."""
CLEARANCE, HEADROOM = 0.3, 4.5
"""Metres above the ground between which returns count."""
VOXEL, GAP = 0.2, 0.7
"""Metres. Returns closer than `GAP` are of one object."""


def heights_above_ground(points: Float64[np.ndarray, "N 3"]) -> Float64[np.ndarray, " N"]:
    cells = tuple(((points[:, :2] - points[:, :2].min(axis=0)) / GROUND_CELL).astype(int).T)
    lowest = np.full([axis.max() + 1 for axis in cells], np.inf)
    np.minimum.at(lowest, cells, points[:, 2])
    filled = lowest[tuple(distance_transform_edt(np.isinf(lowest), return_distances=False, return_indices=True))]
    return points[:, 2] - percentile_filter(filled, GROUND_PERCENTILE, GROUND_WINDOW)[cells]


def objects(points: Float64[np.ndarray, "N 3"], heights: Float64[np.ndarray, " N"]) -> Iterator[Int64[np.ndarray, "M"]]:
    """The indices of each one's points."""
    standing = np.flatnonzero((heights > CLEARANCE) & (heights < HEADROOM))
    if len(standing) == 0:
        return
    first, voxel = voxel_downsample(points[standing], VOXEL)
    pairs = KDTree(points[standing[first]]).query_pairs(GAP, output_type="ndarray")
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(first), len(first)))
    labels = connected_components(links, directed=False)[1][voxel]
    yield from np.split(standing[np.argsort(labels, kind="stable")], np.bincount(labels).cumsum()[:-1])
