"""The voxel grid: cubes of one size with a corner at the origin, each named by an integer key."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int64

BITS = 20
"""Of a key, for each axis. That leaves the three highest for a caller's own label."""
REACH = 2 ** (BITS - 1) - 2
"""Voxels to each side of the origin. Points beyond share the outermost ones."""


def pack_keys(x: Any, y: Any, z: Any) -> Any:
    """The keys of the voxels at these int64 indices, in arrays or tensors. Keys sort by x, then y, then z."""
    x, y, z = (index.clip(-REACH, REACH) + 2 ** (BITS - 1) for index in (x, y, z))
    return (x << 2 * BITS) + (y << BITS) + z


def voxel_keys(points: Float[np.ndarray, "N 3"], side: float) -> Int64[np.ndarray, " N"]:
    """The key of the voxel in which each point lies."""
    return pack_keys(*np.floor(points / side).astype(np.int64).T)


def voxel_downsample(points: Float[np.ndarray, "N 3"], side: float) -> tuple[np.ndarray, np.ndarray]:
    """The row of the first point in each occupied voxel, and for each point its voxel's place in that list."""
    return np.unique(voxel_keys(points - points.min(axis=0), side), return_index=True, return_inverse=True)[1:]
