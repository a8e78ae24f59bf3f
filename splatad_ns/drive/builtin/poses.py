"""Rigid transforms for things that stand on level ground."""

import numpy as np
from jaxtyping import Float64
from numpy.typing import ArrayLike

from splatad_ns.geometry import Trajectory


def level_pose(x: ArrayLike, y: ArrayLike, z: ArrayLike, yaw: ArrayLike = 0.0) -> Float64[np.ndarray, "*batch 4 4"]:
    x, y, z, yaw = np.broadcast_arrays(x, y, z, yaw)
    pose = np.zeros((*x.shape, 4, 4))
    pose[..., 0, 0] = pose[..., 1, 1] = np.cos(yaw)
    pose[..., 1, 0], pose[..., 0, 1] = np.sin(yaw), -np.sin(yaw)
    pose[..., 0, 3], pose[..., 1, 3], pose[..., 2, 3] = x, y, z
    pose[..., 2, 2] = pose[..., 3, 3] = 1
    return pose


def pitched(angles: Float64[np.ndarray, " T"]) -> Float64[np.ndarray, "T 4 4"]:
    """Turns about y."""
    poses = np.tile(np.eye(4), (len(angles), 1, 1))
    poses[:, 0, 0] = poses[:, 2, 2] = np.cos(angles)
    poses[:, 0, 2], poses[:, 2, 0] = np.sin(angles), -np.sin(angles)
    return poses


def invert(poses: Float64[np.ndarray, "T 4 4"]) -> Float64[np.ndarray, "T 4 4"]:
    inverse = poses.copy()
    inverse[:, :3, :3] = poses[:, :3, :3].transpose(0, 2, 1)
    inverse[:, :3, 3] = -np.einsum("tji,tj->ti", poses[:, :3, :3], poses[:, :3, 3])
    return inverse


def poses_at(trajectory: Trajectory, times: Float64[np.ndarray, " T"]) -> Float64[np.ndarray, "T 4 4"]:
    """`trajectory.at(times)`, at a cost that does not grow with the trajectory's length."""
    first, last = np.searchsorted(trajectory.times, [times.min(), times.max()])
    near = slice(max(first - 2, 0), last + 2)
    return Trajectory(trajectory.times[near], trajectory.world_from_body[near]).at(times)
