"""What a point's neighbours tell: Euclidean clusters, and planes by local principal component analysis."""

import numpy as np
from jaxtyping import Float, Int64
from scipy import sparse
from scipy.spatial import KDTree


def nearest(positions: Float[np.ndarray, "N 3"], reach: float, count: int) -> Int64[np.ndarray, "N K"]:
    """The rows of each point's `count` nearest others within `reach`, filled up with −1."""
    found = KDTree(positions).query(positions, count + 1, distance_upper_bound=reach)[1][:, 1:]
    return np.where(found < len(positions), found, -1)


def labelled(count: int, pairs: Int64[np.ndarray, "P 2"]) -> Int64[np.ndarray, " N"]:
    """For each of `count` points, the number of the connected component that these pairs put it in."""
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


def grouped(labels: Int64[np.ndarray, " N"]) -> list[Int64[np.ndarray, " M"]]:
    """The rows that have each label, from 0 up."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1]) if len(labels) else []


def cluster_labels(positions: Float[np.ndarray, "N D"], reach: float) -> Int64[np.ndarray, " N"]:
    """The number of each point's cluster. Points within `reach` of each other are in the same one."""
    return labelled(len(positions), KDTree(positions).query_pairs(reach, output_type="ndarray"))


def fit_planes(
    patches: Float[np.ndarray, "N K 3"],
) -> tuple[Float[np.ndarray, "N 3"], Float[np.ndarray, "N 3"], Float[np.ndarray, "N 3 3"]]:
    """Each patch's centre, its variances from least to greatest, and their axes as columns. The first is the normal."""
    centres = patches.mean(axis=1)
    offsets = patches - centres[:, None]
    scatter, axes = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
    return centres, scatter.clip(min=0) / patches.shape[1], axes
