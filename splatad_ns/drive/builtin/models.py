"""Things that move: the shapes of vehicles and people, and their carrying along a track."""

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.builtin.poses import level_pose, pitched
from splatad_ns.drive.builtin.shapes import Kind, Material, Shape, Shapes, Vector, tabulate
from splatad_ns.drive.log import Track
from splatad_ns.geometry import Poses, Trajectory

STRIDE_TIME = 1.1
"""Seconds in which a limb swings forth and back."""
BOX_MARGIN = 0.02
"""Metres between an actor's shapes and its box, so that range noise leaves its points inside."""
PAINTS: tuple[Vector, ...] = (
    (0.80, 0.13, 0.11),
    (0.14, 0.36, 0.74),
    (0.95, 0.74, 0.14),
    (0.12, 0.52, 0.48),
    (0.90, 0.44, 0.12),
)
_TRIM = (0.16, 0.16, 0.17)
_SKIN = (0.80, 0.60, 0.47)
# Half length, waist height, roof height; the cabin's centre, half length and share of that at the roof.
_CAR_STYLES = (
    (2.25, 0.92, 1.42, -0.25, 1.40, 0.52),  # saloon
    (1.95, 0.94, 1.48, -0.42, 1.38, 0.62),  # hatchback
    (2.30, 1.05, 1.68, -0.50, 1.68, 0.72),  # estate
)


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


def car(rng: np.random.Generator, paint: Vector) -> Shapes:
    """A saloon, a hatchback or an estate, chosen at random."""
    length, waist, roof, cabin_x, cabin, roof_share = _CAR_STYLES[rng.integers(len(_CAR_STYLES))]
    width, shoulder = 0.88, waist - 0.14
    body = (length, width, (shoulder - 0.3) / 2)
    glasshouse = (cabin, width * 0.93, (roof - waist) / 2)
    cabin_centre = (cabin_x, 0, waist + glasshouse[2])
    shapes = [
        Shape(Kind.BOX, (0, 0, 0.3 + body[2]), body, paint, Material.BODYWORK),
        Shape(Kind.WEDGE, (0, 0, waist - 0.07), (length, width, 0.07), paint, top=(0.92, 0.93)),
        Shape(Kind.WEDGE, cabin_centre, glasshouse, paint, Material.CABIN, top=(roof_share, 0.8), lean=-0.08),
        Shape(Kind.BOX, (0, 0, 0.29), (length + 0.04, width - 0.02, 0.09), _TRIM),
    ]
    for side in (-1, 1):
        mirror = (cabin_x + cabin - 0.3, side * (width + 0.03), waist + 0.07)
        shapes.append(Shape(Kind.BALL, mirror, (0.06, 0.11, 0.07), paint))
        for axle in (length - 0.8, 0.8 - length):
            hub = (axle, side * (width - 0.09), 0.34)
            shapes.append(Shape(Kind.ROD, hub, (0.34, 0.34, 0.12), _TRIM, Material.WHEEL, axis=1))
    return tabulate(shapes)


def walker(coat: Vector) -> tuple[Part, ...]:
    """A pedestrian's trunk, and four limbs that swing."""
    trousers, hair = (0.17, 0.23, 0.42), (0.25, 0.16, 0.10)
    trunk = [
        Shape(Kind.ROD, (0, 0, 1.15), (0.12, 0.18, 0.27), coat),
        Shape(Kind.BALL, (0, 0, 1.42), (0.12, 0.25, 0.10), coat),
        Shape(Kind.BALL, (0.02, 0, 1.63), (0.10, 0.09, 0.125), _SKIN),
        Shape(Kind.BALL, (-0.01, 0, 1.67), (0.11, 0.10, 0.105), hair),
        Shape(Kind.BALL, (-0.17, 0, 1.24), (0.11, 0.15, 0.21), (0.92, 0.78, 0.2)),
    ]
    leg = [
        Shape(Kind.ROD, (0, 0, -0.42), (0.08, 0.075, 0.42), trousers),
        Shape(Kind.BALL, (0.05, 0, -0.86), (0.14, 0.06, 0.055), (0.9, 0.9, 0.9)),
    ]
    arm = [
        Shape(Kind.ROD, (0, 0, -0.27), (0.055, 0.05, 0.27), coat),
        Shape(Kind.BALL, (0, 0, -0.59), (0.045, 0.035, 0.07), _SKIN),
    ]
    return (
        Part(tabulate(trunk)),
        *(Part(tabulate(leg), (0, side * 0.09, 0.92), side * 0.42) for side in (-1, 1)),
        *(Part(tabulate(arm), (0, side * 0.23, 1.42), side * -0.5) for side in (-1, 1)),
    )
