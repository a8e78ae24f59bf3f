"""The street with its actors, and the part of both that one capture can see."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float32, Float64, Int64

from splatad_ns.drive.builtin.intersect import normalise
from splatad_ns.drive.builtin.layout import REACH
from splatad_ns.drive.builtin.models import Actor
from splatad_ns.drive.builtin.shapes import Shapes, join
from splatad_ns.drive.builtin.street import street_between

SUN = normalise(np.array([-0.52, 0.38, 0.77], np.float32))
"""The direction towards the sun, in the world's frame, unless the world is harsh."""
_LOW_SUN = normalise(np.array([0.95, 0.12, 0.29], np.float32))
"""17° up and 7° to the left of the street, where the front camera sees it."""


@dataclass(frozen=True, eq=False)
class World:
    seed: int
    """Decides the street and the lidar's noise."""
    actors: tuple[Actor, ...] = ()
    harsh: bool = False
    """Tall trees, a white sky and a low sun, seen by cameras that drift, clip and flare."""

    @property
    def sun(self) -> Float32[np.ndarray, " 3"]:
        """The direction towards the sun, in the world's frame."""
        return _LOW_SUN if self.harsh else SUN

    def actor(self, track_id: str) -> Actor:
        """The actor with that track id, or a `KeyError` that lists the known ones."""
        for actor in self.actors:
            if actor.track.id == track_id:
                return actor
        known = ", ".join(actor.track.id for actor in self.actors) or "none"
        raise KeyError(f"There is no actor '{track_id}'. The actors are: {known}.")

    def without(self, track_id: str) -> "World":
        """The same world with that track's actor removed."""
        removed = self.actor(track_id)
        return replace(self, actors=tuple(actor for actor in self.actors if actor is not removed))

    def with_actor(self, actor: Actor) -> "World":
        """The same world with `actor` added, in place of any that has its track id."""
        by_id = {each.track.id: each for each in (*self.actors, actor)}
        return replace(self, actors=tuple(by_id.values()))


@dataclass(frozen=True, eq=False)
class PosedWorld:
    """The shapes around a sensor, posed at each moment of a capture.

    Its local frame is the world's, moved to the sensor, so that float32 is as exact far down the street as near.
    """

    world: World
    shapes: Shapes
    actors: Int64[np.ndarray, " S"]
    """Each shape's index in `World.actors`, or −1 for the street."""
    lows: Float32[np.ndarray, "3 S"]
    highs: Float32[np.ndarray, "3 S"]
    """With `lows`, boxes that hold each shape throughout the capture."""
    unit_from_local: Float32[np.ndarray, "3 4 poses"]
    """One pose for each shape of the street, and one per moment for each shape of an actor."""
    first_poses: Int64[np.ndarray, " S"]


def pose_world(
    world: World, origin: Float64[np.ndarray, " 3"], times: Float64[np.ndarray, " T"], spread: float = 0.0
) -> PosedWorld:
    """The posed world for rays that start within `spread` metres of `origin` along the street."""
    street = street_between(world.seed, origin[0] - spread - REACH, origin[0] + spread + REACH, world.harsh)
    centres, halves = street.bounds()
    unit_from_local = street.unit_from_parent.copy()
    unit_from_local[:, :, 3] += np.tensordot(unit_from_local[:, :, :3], origin, 1)
    tables, actors = [street], [np.full(len(street), -1)]
    lows, highs = [centres - origin - halves], [centres - origin + halves]
    poses = [unit_from_local.transpose(1, 2, 0)]

    middle = (times.min() + times.max()) / 2
    for index, actor in enumerate(world.actors):
        if not actor.track.trajectory.covers(middle):
            continue
        local_from_actor = actor.track.trajectory.at(times)
        local_from_actor[:, :3, 3] -= origin
        for part in actor.parts:
            local_from_part = local_from_actor @ part.actor_from_part(times)
            low, high = part.swept_bounds(local_from_part)
            # The product's axes are shape, row, time and column.
            unit_from_local = np.tensordot(part.shapes.unit_from_parent, np.linalg.inv(local_from_part), (2, 1))
            poses.append(unit_from_local.transpose(1, 3, 0, 2).reshape(3, 4, -1))
            tables.append(part.shapes)
            actors.append(np.full(len(part.shapes), index))
            lows.append(low)
            highs.append(high)

    owners = np.concatenate(actors)
    counts = np.where(owners < 0, 1, len(times))
    return PosedWorld(
        world=world,
        shapes=join(tables),
        actors=owners,
        lows=np.concatenate(lows, dtype=np.float32).T,
        highs=np.concatenate(highs, dtype=np.float32).T,
        unit_from_local=np.ascontiguousarray(np.concatenate(poses, axis=-1, dtype=np.float32)),
        first_poses=np.cumsum(counts) - counts,
    )
