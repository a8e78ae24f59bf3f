"""Joins to a labelled actor what was found to move with it outside its box: a nose, a trailer or a load."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.log import Track
from splatad_ns.geometry import rigid, to_child, to_parent
from splatad_ns.geometry.boxes import CORNERS

TOUCH = 0.7
"""Metres between two boxes that touch. Returns lie this far apart on a distant car, and a box's margin takes some."""
SLIP = 1.0
"""Metres a second at which a part may seem to move against its actor, since less or more of it lies outside the box."""


def attach(actors: Sequence[Track], movers: Sequence[Track]) -> tuple[Track, ...]:
    """The actors and then the movers, each grown around the movers that touch it and move with it. Of a vehicle that
    was found in pieces, the one that was seen longest takes the others."""
    hosts, grown = list(actors), list(actors)
    for mover in sorted(movers, key=lambda each: -len(each.trajectory.times)):
        distances = [_distance_as_part(host, mover) for host in (actors if mover.deformable else hosts)]
        if min(distances, default=np.inf) < np.inf:
            nearest = np.argmin(distances)
            grown[nearest] = _around(grown[nearest], mover)
        else:
            hosts.append(mover)
            grown.append(mover)
    return tuple(grown)


def _corners(actor: Track, mover: Track) -> tuple[Float64[np.ndarray, " T"], Float64[np.ndarray, "T 8 3"]]:
    """The mover's corners in the actor's frame, at the times of its sightings at which both exist."""
    times, (first, last) = mover.trajectory.times[1:-1], actor.trajectory.times[[0, -1]]
    times = times[(first <= times) & (times <= last)]
    world = to_parent(mover.trajectory.at(times)[:, None], CORNERS * mover.size)
    return times, to_child(actor.trajectory.at(times)[:, None], world)


def _distance_as_part(actor: Track, mover: Track) -> float:
    """Metres from the actor's centre to the mover's, or infinity if the mover is no part of it."""
    times, corners = _corners(actor, mover)
    if len(times) < max(2, (len(mover.trajectory.times) - 2) / 2):
        return np.inf
    low, high, half = corners.min(axis=1), corners.max(axis=1), np.divide(actor.size, 2)
    gaps = np.linalg.norm(np.maximum(low - half, -half - high).clip(min=0), axis=1)
    slip = np.linalg.norm(np.polyfit(times - times[0], corners.mean(axis=1)[:, :2], 1)[0])
    centre = np.median([low, high], axis=1).mean(axis=0)
    return float(np.linalg.norm(centre)) if np.quantile(gaps, 0.8) < TOUCH and slip < SLIP else np.inf


def _around(actor: Track, mover: Track) -> Track:
    """The actor with a box that also holds the mover. The box keeps its floor, which is on the road."""
    corners, half = _corners(actor, mover)[1], np.divide(actor.size, 2)
    low = np.minimum(np.median(corners.min(axis=1), axis=0), -half)
    high = np.maximum(np.median(corners.max(axis=1), axis=0), half)
    low[2] = -half[2]
    trajectory = actor.trajectory.offset_by(rigid(translation=(low + high) / 2))
    return replace(actor, size=tuple((high - low).tolist()), trajectory=trajectory)
