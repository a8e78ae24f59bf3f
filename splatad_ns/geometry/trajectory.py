"""The pose of a rigid body over time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float64
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from splatad_ns.geometry.poses import Pose, Poses, rotvecs_between

VELOCITY_WINDOW = 0.1
"""Seconds over which a velocity is measured: about one sweep."""


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Poses at increasing times. Between and beyond them the body moves and turns at a constant rate."""

    times: Float64[np.ndarray, " T"]
    world_from_body: Float64[np.ndarray, "T 4 4"]

    def at(self, times: ArrayLike) -> Poses:
        """The poses at any times."""
        query = np.asarray(times, dtype=np.float64)
        if len(self.times) == 1 or query.size == 0:
            return np.broadcast_to(self.world_from_body[0], (*query.shape, 4, 4)).copy()
        flat = query.ravel()
        before = np.clip(np.searchsorted(self.times, flat) - 1, 0, len(self.times) - 2)
        share = ((flat - self.times[before]) / (self.times[before + 1] - self.times[before]))[:, None]
        rotations, positions = self.world_from_body[:, :3, :3], self.world_from_body[:, :3, 3]
        poses = np.tile(np.eye(4), (len(flat), 1, 1))
        poses[:, :3, :3] = rotations[before] @ Rotation.from_rotvec(share * self._rotvecs[before]).as_matrix()
        poses[:, :3, 3] = positions[before] + share * (positions[before + 1] - positions[before])
        return poses.reshape(*query.shape, 4, 4)

    def velocities_at(self, times: ArrayLike) -> Float64[np.ndarray, "*batch 6"]:
        """The linear and then the angular velocity at any times, in the world's frame."""
        before, after = self.at(np.add.outer([-VELOCITY_WINDOW / 2, VELOCITY_WINDOW / 2], times))
        return np.concatenate([(after - before)[..., :3, 3], rotvecs_between(before, after)], axis=-1) / VELOCITY_WINDOW

    def covers(self, time: float, margin: float = 0.0) -> bool:
        """Whether the time lies from the first pose to the last, or at most `margin` seconds beyond them."""
        return bool(self.times[0] - margin <= time <= self.times[-1] + margin)

    def offset_by(self, body_from_new: Pose) -> "Trajectory":
        """The trajectory of a frame that is fixed to the body."""
        return Trajectory(self.times, self.world_from_body @ body_from_new)

    @cached_property
    def _rotvecs(self) -> Float64[np.ndarray, "T-1 3"]:
        """The rotation vector from each pose to the next, in the body's frame."""
        rotations = self.world_from_body[:, :3, :3]
        return Rotation.from_matrix(rotations[:-1].transpose(0, 2, 1) @ rotations[1:]).as_rotvec()
