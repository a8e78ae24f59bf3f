"""Joins to a labelled actor what was found to move with it outside its box: a nose, a trailer or a load."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.log import Track
from splatad_ns.geometry import to_child, to_parent

TOUCH = 0.7
"""Metres between two boxes that touch. Returns lie this far apart on a distant car, and a box's margin takes some."""
SLIP = 1.0
"""Metres a second at which a part may seem to move against its actor, since less or more of it lies outside the box."""
CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))


def attach(actors: Sequence[Track], movers: Sequence[Track]) -> tuple[Track, ...]:
    """The actors, each grown around the movers that touch it and move with it, and then the other movers."""
    grown, others = list(actors), []
    for mover in movers:
        extents = [
            (index, extent) for index, actor in enumerate(actors) if (extent := _extent(actor, mover)) is not None
        ]
        if not extents:
            others.append(mover)
            continue
        index, _ = min(extents, key=lambda each: np.linalg.norm(each[1].mean(axis=0)))
        grown[index] = _around(grown[index], mover)
    return (*grown, *others)


def _corners(actor: Track, mover: Track) -> tuple[Float64[np.ndarray, " T"], Float64[np.ndarray, "T 8 3"]]:
    """The mover's, in the actor's frame, at the times of its sightings at which both exist."""
    times, (first, last) = mover.trajectory.times[1:-1], actor.trajectory.times[[0, -1]]
    times = times[(first <= times) & (times <= last)]
    world = to_parent(mover.trajectory.at(times)[:, None], CORNERS * mover.size)
    return times, to_child(actor.trajectory.at(times)[:, None], world)


def _extent(actor: Track, mover: Track) -> Float64[np.ndarray, "2 3"] | None:
    """The lowest and highest corner of the mover in the actor's frame, if it is a part of that."""
    times, corners = _corners(actor, mover)
    if len(times) < max(2, (len(mover.trajectory.times) - 2) / 2):
        return None
    low, high, half = corners.min(axis=1), corners.max(axis=1), np.divide(actor.size, 2)
    gaps = np.linalg.norm(np.maximum(low - half, -half - high).clip(min=0), axis=1)
    slip = np.linalg.norm(np.polyfit(times - times[0], corners.mean(axis=1)[:, :2], 1)[0])
    return np.median([low, high], axis=1) if np.quantile(gaps, 0.8) < TOUCH and slip < SLIP else None


def _around(actor: Track, mover: Track) -> Track:
    """The box keeps its floor, which is on the road."""
    corners, half = _corners(actor, mover)[1], np.divide(actor.size, 2)
    low, high = (
        np.minimum(np.median(corners.min(axis=1), axis=0), -half),
        np.maximum(np.median(corners.max(axis=1), axis=0), half),
    )
    low[2] = -half[2]
    poses = actor.trajectory.world_from_body.copy()
    poses[:, :3, 3] = to_parent(poses, (low + high) / 2)
    length, width, height = (high - low).tolist()
    return replace(actor, size=(length, width, height), trajectory=replace(actor.trajectory, world_from_body=poses))
