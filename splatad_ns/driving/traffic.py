"""Collisions with the actors' boxes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.log import Track
from splatad_ns.driving.body import MARGIN, Body
from splatad_ns.driving.chassis import moments
from splatad_ns.geometry import Poses
from splatad_ns.simulation import Simulator
from splatad_ns.simulation.footprints import footprints_of, separations

FAR = 20.0
"""Metres. A greater clearance counts as this."""


@dataclass(frozen=True, eq=False)
class Traffic:
    """The actors of a scenario, moving and parked."""

    actors: Mapping[str, Track]
    recorded: Simulator
    body: Body
    _allowances: dict[str, float] = field(default_factory=dict)

    def clearances(self, times: Float64[np.ndarray, " T"], egos: Poses) -> dict[str, Float64[np.ndarray, " T"]]:
        """By track id, the metres from the vehicle to each actor that comes near. A collision is negative."""
        found = {name: self._separations(track, times, egos) for name, track in self.actors.items()}
        return {
            name: np.where(apart < 0, np.minimum(apart + self._allowance(name), 0), apart) if apart.min() < 0 else apart
            for name, apart in found.items()
            if apart.min() < FAR
        }

    def _separations(self, track: Track, times: Float64[np.ndarray, " T"], egos: Poses) -> Float64[np.ndarray, " T"]:
        first, last = track.trajectory.times[[0, -1]]
        apart, rows = np.full(len(times), FAR), np.flatnonzero((first <= times) & (times <= last))
        boxes = track.trajectory.at(times[rows])
        reach = FAR + max(track.size) + self.body.vehicle.length
        heights = self.body.heights(egos[rows], boxes[:, :3, 3])
        near = np.linalg.norm((boxes - egos[rows])[:, :3, 3], axis=1) < reach
        # The margin below is for a pitched vehicle, and for boxes that are labelled too low.
        near &= (heights - track.size[2] / 2 < self.body.height) & (heights + track.size[2] / 2 > -1)
        if near.any():
            own = self.body.vehicle.corners(egos[rows[near]])
            apart[rows[near]] = separations(own, footprints_of(track, boxes[near])).clip(max=FAR)
        return apart

    def _allowance(self, name: str) -> float:
        """The metres by which an unedited actor may overlap the vehicle, since it did so in the recording. Its label
        or the vehicle's footprint is then too large."""
        if name not in self._allowances:
            track, original, depth = self.actors[name], self.recorded.actors.get(name), -np.inf
            if original and _is_same(track, original):
                times = moments(self.recorded.span)
                depth = -self._separations(track, times, self.recorded.ego.at(times)).min()
            self._allowances[name] = depth + MARGIN if depth > 0 else 0.0
        return self._allowances[name]


def _is_same(track: Track, other: Track) -> bool:
    one, two = track.trajectory, other.trajectory
    return np.array_equal(one.times, two.times) and np.array_equal(one.world_from_body, two.world_from_body)
