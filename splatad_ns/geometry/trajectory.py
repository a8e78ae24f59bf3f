"""The pose of a rigid body over time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float64
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.spatial.transform import Rotation

from splatad_ns.geometry.poses import Pose, Poses, rotvecs_between

VELOCITY_WINDOW = 0.1
"""Seconds over which a velocity is measured: about one sweep."""
MANY = 500
"""Times, from which a sparse product is faster than gathering four matrices for each."""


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
        share = (flat - self.times[before]) / (self.times[before + 1] - self.times[before])
        angles, terms = self._steps
        angle = share * angles[before]
        weights = np.column_stack([np.ones_like(share), share, np.sin(angle), 1 - np.cos(angle)])
        if len(flat) < MANY:
            return (weights[:, None] @ terms.reshape(-1, 4, 16)[before]).reshape(*query.shape, 4, 4)
        columns, starts = 4 * before[:, None] + np.arange(4), 4 * np.arange(len(flat) + 1)
        mixing = sparse.csr_array((weights.ravel(), columns.ravel(), starts), shape=(len(flat), len(terms)))
        return (mixing @ terms).reshape(*query.shape, 4, 4)

    def held_at(self, times: ArrayLike) -> Poses:
        """The same, but the first and the last pose hold beyond the ends."""
        return self.at(np.clip(times, self.times[0], self.times[-1]))

    def velocities_at(self, times: ArrayLike) -> Float64[np.ndarray, "*batch 6"]:
        """The linear and then the angular velocity at any times, in the world's frame."""
        before, after = self.at(np.add.outer([-VELOCITY_WINDOW / 2, VELOCITY_WINDOW / 2], times))
        return np.concatenate([(after - before)[..., :3, 3], rotvecs_between(before, after)], axis=-1) / VELOCITY_WINDOW

    def covers(self, time: float, margin: float = 0.0) -> bool:
        """Whether the time lies from the first pose to the last, or at most `margin` seconds beyond them."""
        return bool(self.times[0] - margin <= time <= self.times[-1] + margin)

    def between(self, start: float, end: float) -> "Trajectory":
        """The fewest of its poses that give the same from one time to another."""
        rows = slice(max(int(np.searchsorted(self.times, start)) - 1, 0), int(np.searchsorted(self.times, end)) + 1)
        return Trajectory(self.times[rows], self.world_from_body[rows])

    def offset_by(self, body_from_new: Pose) -> "Trajectory":
        """The trajectory of a frame that is fixed to the body."""
        return Trajectory(self.times, self.world_from_body @ body_from_new)

    @cached_property
    def _steps(self) -> tuple[Float64[np.ndarray, " T-1"], Float64[np.ndarray, "4*(T-1) 16"]]:
        """The angle θ from each pose to the next, and the four matrices that Rodrigues' formula adds up at a share s of
        the way: [R p] + s [0 Δp] + sin(sθ) [RK 0] + (1 − cos(sθ)) [RK² 0], where K is the axis's cross product."""
        rotations, positions = self.world_from_body[:, :3, :3], self.world_from_body[:, :3, 3]
        rotvecs = Rotation.from_matrix(rotations[:-1].transpose(0, 2, 1) @ rotations[1:]).as_rotvec()
        angles = np.linalg.norm(rotvecs, axis=1)
        crossing = np.cross(np.eye(3), (rotvecs / np.where(angles > 0, angles, 1)[:, None])[:, None])
        terms = np.zeros((len(angles), 4, 4, 4))
        terms[:, 0, :3], terms[:, 0, 3, 3] = self.world_from_body[:-1, :3], 1
        terms[:, 1, :3, 3] = np.diff(positions, axis=0)
        terms[:, 2, :3, :3] = rotations[:-1] @ crossing
        terms[:, 3, :3, :3] = rotations[:-1] @ crossing @ crossing
        return angles, terms.reshape(-1, 16)
