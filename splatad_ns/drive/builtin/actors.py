"""Things that move: shapes carried along a track."""

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.builtin.poses import level_pose, pitched
from splatad_ns.drive.builtin.shapes import Shapes, Vector
from splatad_ns.drive.log import Track
from splatad_ns.geometry import Poses, Trajectory

STRIDE_TIME = 1.1
"""Seconds in which a limb swings forth and back."""
BOX_MARGIN = 0.02
"""Metres between an actor's shapes and its box, so that range noise leaves its points inside."""


@dataclass(frozen=True, eq=False)
class Part:
    """Shapes that move as one, given about a joint."""

    shapes: Shapes
    joint: Vector = (0.0, 0.0, 0.0)
    """In the actor's frame."""
    swing: float = 0.0
    """Amplitude in radians about the joint's y axis."""

    def actor_from_part(self, times: Float64[np.ndarray, " T"]) -> Poses:
        """The part's pose in the actor's frame at each time, as it swings about its joint."""
        return level_pose(*self.joint) @ pitched(self.swing * np.sin(math.tau * times / STRIDE_TIME))

    def swept_bounds(self, poses: Poses) -> tuple[Float64[np.ndarray, "S 3"], Float64[np.ndarray, "S 3"]]:
        """The low and high corners of boxes that hold each shape in all of these poses of the part."""
        centres, halves = self.shapes.bounds()
        rotations = np.ascontiguousarray(poses[:, :3, :3].transpose(1, 2, 0))
        centres, halves = centres @ rotations + poses[:, :3, 3].T[:, None], halves @ np.abs(rotations)
        return (centres - halves).min(-1).T, (centres + halves).max(-1).T


@dataclass(frozen=True, eq=False)
class Actor:
    track: Track
    parts: tuple[Part, ...]
    """In the frame of the track's box."""

    def moved(self, forward: float = 0.0, left: float = 0.0, yaw: float = 0.0) -> "Actor":
        """The same actor, translated by metres and rotated by radians in its own frame at every time."""
        path = self.track.trajectory.offset_by(level_pose(forward, left, 0.0, yaw))
        return replace(self, track=replace(self.track, trajectory=path))


def boxed_actor(name: str, label: str, parts: tuple[Part, ...], path: Trajectory) -> Actor:
    """An actor whose box is fitted around `parts`, which are given in the frame that follows `path`."""
    stride = np.linspace(0, STRIDE_TIME, 33)
    corners = np.concatenate([corner for part in parts for corner in part.swept_bounds(part.actor_from_part(stride))])
    low, high = corners.min(0) - BOX_MARGIN, corners.max(0) + BOX_MARGIN
    centre = (low + high) / 2
    size, deformable = tuple((high - low).tolist()), any(part.swing for part in parts)
    track = Track(name, label, size, path.offset_by(level_pose(*centre)), deformable)
    return Actor(track, tuple(replace(part, joint=tuple((part.joint - centre).tolist())) for part in parts))
