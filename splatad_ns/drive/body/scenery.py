"""Whether static scenery could make an edge that stays at the same pixels while the camera moves.

It can in two ways. It is so far away that only a turn would move it, as clouds and mountains are. Or it slides along
itself, as lane lines, kerbs and guard rails do, on a straight road or in an even bend.
"""

import math

import numpy as np
from jaxtyping import Bool, Float
from scipy.spatial.transform import Rotation

from splatad_ns.geometry import Poses

HIGHEST_CAMERA = 4.0
"""Metres above the ground. With `STEEPEST_FALL`, it limits how far away scenery below the horizon can be."""
STEEPEST_FALL = math.radians(2)
"""How far below the horizon distant land may lie."""
NEAREST_SCENERY = 1.0
"""Metres."""
ANGLE_ERROR = math.radians(3)
"""How far the direction of an edge, the camera's extrinsics and the direction of travel may be off together."""
VISIBLE_SHIFT = math.radians(0.5)
"""A shift across an edge that is well beyond its wobble and the noise of a heading."""
BASELINE = 10.0
"""Metres over which a shift is measured, unless the poses are farther apart or the path is under twice as long."""


def must_move(
    rays: Float[np.ndarray, "N 3"],
    planes: Float[np.ndarray, "N 3"],
    up: Float[np.ndarray, " 3"],
    world_from_camera: Poses,
) -> Bool[np.ndarray, " N"]:
    """Whether, from most of the poses onwards, scenery at any possible distance would cross the edge.

    An edge is given by the ray to it and the normal of the plane through it and the camera. These and `up` are unit
    vectors in the camera's frame.
    """
    driven = np.append(0, np.linalg.norm(np.diff(world_from_camera[:, :3, 3], axis=0), axis=1).cumsum())
    ends = np.searchsorted(driven, driven + min(BASELINE, driven[-1] / 2))
    (starts,) = (ends < len(driven)).nonzero()
    steps = np.linalg.inv(world_from_camera[starts]) @ world_from_camera[ends[starts]]
    rotvecs = Rotation.from_matrix(steps[:, :3, :3]).as_rotvec()
    travels = Rotation.from_rotvec(-rotvecs / 2).apply(steps[:, :3, 3])
    rotvecs = np.outer(rotvecs @ up, up)  # pitch and roll are small, and are the least certain part of a pose

    # A point at inverse distance ρ leaves the plane by the angle  plane · (rotvec × ray) + ρ plane · travel.
    by_rotation, by_travel = np.cross(rays, planes) @ rotvecs.T, planes @ travels.T
    error = ANGLE_ERROR * np.linalg.norm(travels, axis=1)
    # On a slope, the road's horizon and the level one differ. Scenery may be far away down to the lower of the two.
    below = -np.maximum((rays @ up)[:, None], rays @ world_from_camera[starts, 2, :3].T)
    farthest = (below - math.sin(STEEPEST_FALL)).clip(min=0) / HIGHEST_CAMERA
    limits = (farthest, 1 / NEAREST_SCENERY)
    least = np.minimum(*(by_rotation + nearness * (by_travel - error) for nearness in limits))
    most = np.maximum(*(by_rotation + nearness * (by_travel + error) for nearness in limits))
    return ((least > VISIBLE_SHIFT) | (most < -VISIBLE_SHIFT)).mean(axis=1) >= 0.5
