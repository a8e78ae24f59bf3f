"""A path by the distance along it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float64, Int64
from numpy.typing import ArrayLike

from splatad_ns.geometry import Poses, Trajectory
from splatad_ns.simulation import pose

SPACING = 0.5
"""The least metres between two poses. The jitter of a standing vehicle then adds no length."""
SEARCH = 15.0
"""Metres along the route within which a place is sought. A route that crosses itself is then taken in order."""


@dataclass(frozen=True, eq=False)
class Route:
    """It runs straight on before its start and past its end. Distances are horizontal."""

    poses: Trajectory
    """With metres from the start in place of times, and one more pose beyond each end."""

    @staticmethod
    def through(poses: Poses) -> "Route":
        """The route through poses that lie `SPACING` apart, as `spaced` picks them."""
        padded = np.concatenate([poses[:1] @ pose(-1), poses, poses[-1:] @ pose(1)])
        distances = np.append(0, np.linalg.norm(np.diff(padded[:, :2, 3], axis=0), axis=1).cumsum())
        return Route(Trajectory(distances - distances[1], padded))

    @property
    def distances(self) -> Float64[np.ndarray, " N"]:
        """Of the poses that it was made from."""
        return self.poses.times[1:-1]

    @property
    def length(self) -> float:
        return float(self.distances[-1])

    def locate(self, xy: ArrayLike, near: float | None = None) -> tuple[float, float]:
        """How far along the route a place is, and how far to its left. `near` is where along it to look."""
        starts, directions, lengths = self._segments
        begins, arms = self.poses.times[:-1], np.asarray(xy) - starts
        along = (arms * directions).sum(axis=1)
        clipped = along.clip(0, lengths)
        apart = np.linalg.norm(arms - clipped[:, None] * directions, axis=1)
        if near is not None:
            near = min(max(near, 0), self.length)
            apart[(begins > near + SEARCH) | (begins + lengths < near - SEARCH)] = np.inf
        best = int(apart.argmin())
        is_beyond = (best == 0 and along[best] < 0) or (best == len(along) - 1 and along[best] > 0)
        left = directions[best, 0] * arms[best, 1] - directions[best, 1] * arms[best, 0]
        if is_beyond:
            return float(begins[best] + along[best]), float(left)
        return float(begins[best] + clipped[best]), float(np.copysign(apart[best], left))

    @cached_property
    def _segments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        places, lengths = self.poses.world_from_body[:, :2, 3], np.diff(self.poses.times)
        return places[:-1], np.diff(places, axis=0) / lengths[:, None], lengths


def spaced(poses: Poses, spacing: float = SPACING) -> Int64[np.ndarray, " N"]:
    """The rows of the first pose, and of each that lies `spacing` metres from the one kept before."""
    places, rows = poses[:, :2, 3], [0]
    for row, place in enumerate(places):
        if np.hypot(*(place - places[rows[-1]])) >= spacing:
            rows.append(row)
    return np.array(rows)


def yaws_of(poses: Poses) -> Float64[np.ndarray, " *batch"]:
    """The direction of each pose's x axis, seen from above."""
    return np.arctan2(poses[..., 1, 0], poses[..., 0, 0])
