"""Whether the vehicle is still within what the log covers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from splatad_ns.driving.bicycle import State
from splatad_ns.driving.chassis import Chassis
from splatad_ns.driving.route import yaws_of
from splatad_ns.geometry import Pose
from splatad_ns.geometry.angles import wrapped
from splatad_ns.simulation import Simulator
from splatad_ns.simulation.channels import Channel

NEAR, ALIGNED = 0.75, math.radians(5)
"""Metres from the recorded path, and radians from its direction, within which nothing is measured."""
FARTHEST = 10.0
"""Metres from the recorded path beyond which nothing is measured either."""
SPACING = 2.0
"""Metres between the recorded poses with which a place is compared."""


@dataclass(frozen=True, eq=False)
class Cover:
    """A sensor's coverage counts against what it has on the recorded path, where a rear camera may see little that
    training saw."""

    empty: Simulator
    """The recorded scene without its moving actors, so that a car which passes closely ends no episode."""
    chassis: Chassis
    channels: Sequence[Channel]
    most_loss: float
    _on_path: dict[int, list[float]] = field(default_factory=dict)

    def holds(self, state: State, world_from_ego: Pose) -> bool:
        """Whether no sensor has lost more than `most_loss` of coverage."""
        path = self.chassis.path
        along, left = path.locate((state.x, state.y))
        apart, turned = math.hypot(left, min(along, 0)), wrapped(state.yaw - yaws_of(path.poses.at(along)))
        if apart > FARTHEST:
            return False
        if self.most_loss >= 1 or (apart < NEAR and abs(turned) < ALIGNED):
            return True
        station = round(min(max(along, 0), path.length) / SPACING)
        time = self.chassis.time_at(station * SPACING)
        if station not in self._on_path:
            self._on_path[station] = self._coverages(time, self.empty.ego.at(time))
        losses = np.subtract(self._on_path[station], self._coverages(time, world_from_ego))
        return bool((losses <= self.most_loss).all())

    def _coverages(self, time: float, world_from_ego: Pose) -> list[float]:
        return [self.empty.coverage(each.sensor, time, world_from_ego, each.like) for each in self.channels]
