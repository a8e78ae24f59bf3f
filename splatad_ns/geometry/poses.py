"""Rigid transforms as 4×4 matrices. One named `a_from_b` takes points in frame b to frame a."""

import numpy as np
from jaxtyping import Float, Float64
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

LARGEST = 1e12
"""No length or time is larger, and its square still fits a float32."""

Pose = Float64[np.ndarray, "4 4"]
Poses = Float64[np.ndarray, "*batch 4 4"]


def rigid(rotation: Rotation | None = None, translation: ArrayLike = (0, 0, 0)) -> Poses:
    """The transforms that rotate and then translate. Either part may be left out, or be one for all."""
    rotations = np.eye(3) if rotation is None else rotation.as_matrix()
    matrix = np.tile(np.eye(4), (*np.broadcast_shapes(rotations.shape[:-2], np.shape(translation)[:-1]), 1, 1))
    matrix[..., :3, :3], matrix[..., :3, 3] = rotations, translation
    return matrix


def are_rigid(poses: Poses) -> bool:
    """Whether every matrix is a rotation and a translation, as nearly as a file's rounding allows."""
    rotations = poses[..., :3, :3]
    return bool(
        (np.abs(poses) < LARGEST).all()
        and np.abs(rotations @ rotations.swapaxes(-1, -2) - np.eye(3)).max() <= 0.01
        and (np.linalg.det(rotations) > 0).all()
        and np.abs(poses[..., 3, :] - (0, 0, 0, 1)).max() <= 1e-6
    )


def mean_pose(poses: Poses) -> Pose:
    """The mean rotation with the mean translation."""
    return rigid(Rotation.from_matrix(poses[:, :3, :3]).mean(), poses[:, :3, 3].mean(axis=0))


def rotvecs_between(start: Poses, end: Poses) -> Float64[np.ndarray, "*batch 3"]:
    """The rotation vectors, in the parent frame, that lead from one set of poses to the other."""
    steps = end[..., :3, :3] @ start[..., :3, :3].swapaxes(-1, -2)
    return Rotation.from_matrix(steps.reshape(-1, 3, 3)).as_rotvec().reshape(*steps.shape[:-2], 3)


def to_parent(parent_from_child: Poses, points: Float[np.ndarray, "*#N 3"]) -> Float64[np.ndarray, "*N 3"]:
    """Applies one rigid transform to all points, or one to each."""
    return _rotated(parent_from_child[..., :3, :3], points) + parent_from_child[..., :3, 3]


def to_child(parent_from_child: Poses, points: Float[np.ndarray, "*#N 3"]) -> Float64[np.ndarray, "*N 3"]:
    """Takes points from the parent's frame to the child's, which undoes `to_parent`."""
    return _rotated(parent_from_child[..., :3, :3].swapaxes(-1, -2), points - parent_from_child[..., :3, 3])


def _rotated(rotations: Float64[np.ndarray, "*batch 3 3"], points: np.ndarray) -> Float64[np.ndarray, "*N 3"]:
    """One rotation for all points is a matrix product, which is several times faster than `einsum`."""
    return points @ rotations.T if rotations.ndim == 2 else np.einsum("...ij,...j->...i", rotations, points)
