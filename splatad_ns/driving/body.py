"""The space that the vehicle takes up."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64

from splatad_ns.driving.chassis import Chassis
from splatad_ns.geometry import Pose, Poses, to_child, to_parent
from splatad_ns.simulation import Simulator
from splatad_ns.simulation.vehicle import Vehicle

LOWEST_ROOF = 1.5
"""Metres above the road."""
MARGIN = 0.15
"""Metres around the recorded vehicle that count as part of the space it drove through."""


@dataclass(frozen=True, eq=False)
class Body:
    """The vehicle's footprint, from the road up to its highest sensor."""

    vehicle: Vehicle
    chassis_from_ego: Pose
    height: float

    @staticmethod
    def of(recorded: Simulator, chassis: Chassis) -> "Body":
        """That of the vehicle which recorded."""
        sensors = [*recorded.cameras.values(), *recorded.lidars.values()]
        top = max((chassis.chassis_from_ego @ sensor.ego_from_sensor)[2, 3] for sensor in sensors)
        return Body(chassis.vehicle, chassis.chassis_from_ego, max(float(top), LOWEST_ROOF))

    def heights(self, egos: Poses, points: Float64[np.ndarray, "*#N 3"]) -> Float64[np.ndarray, " *N"]:
        """Those of world points above the plane on which the vehicle stands."""
        return to_parent(self.chassis_from_ego, to_child(egos, points))[..., 2]
