"""The footprint of the vehicle that carries the sensors."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64

from splatad_ns.errors import SimulationError
from splatad_ns.geometry import Poses, to_parent
from splatad_ns.sensors import Lidar
from splatad_ns.simulation.arguments import finite
from splatad_ns.simulation.simulator import Simulator

LENGTH, WIDTH = 4.8, 1.85
"""Metres, of the mid-size cars with which most datasets were recorded."""
WHEELBASE_SHARE, AHEAD_SHARE = 0.58, 0.54
"""Of a car's length: between its axles, and ahead of the middle of its roof rack."""
ROOF = 0.4
"""Metres below the highest sensor within which another is on the roof too."""


@dataclass(frozen=True)
class Vehicle:
    """In metres, and in the vehicle's frame, whose origin datasets put at the rear axle, the IMU or the lidar."""

    length: float
    width: float
    wheelbase: float
    front: float
    """The x of the front bumper."""
    centre_line: float = 0.0
    """The y of the middle of the body."""

    def __post_init__(self) -> None:
        finite("A vehicle's measures", (self.length, self.width, self.wheelbase, self.front, self.centre_line), 5)
        if self.width <= 0 or not 0 < self.wheelbase <= self.length:
            raise SimulationError("A vehicle's width must be above 0, and its wheelbase between 0 and its length.")

    @staticmethod
    def of(
        simulator: Simulator,
        length: float | None = None,
        width: float | None = None,
        wheelbase: float | None = None,
        front: float | None = None,
        centre_line: float | None = None,
    ) -> "Vehicle":
        """No log gives the body, so what is left out is estimated: a mid-size car under the roof's lidars, or else
        under the roof's cameras, and large enough to hold every sensor."""
        sensors = simulator.recording.sensors
        places = np.array([sensor.ego_from_sensor[:3, 3] for sensor in sensors])
        high = places[:, 2] >= places[:, 2].max() - ROOF
        lidars = high & [isinstance(sensor, Lidar) for sensor in sensors]
        rack = places[lidars if lidars.any() else high]
        x, y, _ = ((rack.min(axis=0) + rack.max(axis=0)) / 2).tolist()
        centre_line = y if centre_line is None else centre_line
        usual = max(LENGTH, (wheelbase or 0) / WHEELBASE_SHARE) if length is None else length
        front = max(x + AHEAD_SHARE * usual, float(places[:, 0].max())) if front is None else front
        length = max(usual, front - float(places[:, 0].min())) if length is None else length
        width = max(WIDTH, 2 * float(np.abs(places[:, 1] - centre_line).max())) if width is None else width
        return Vehicle(length, width, WHEELBASE_SHARE * length if wheelbase is None else wheelbase, front, centre_line)

    @property
    def rear(self) -> float:
        """The x of the rear bumper."""
        return self.front - self.length

    @property
    def rear_axle(self) -> float:
        """The x of the rear axle. The body overhangs both axles alike."""
        return self.rear + (self.length - self.wheelbase) / 2

    def corners(self, world_from_ego: Poses) -> Float64[np.ndarray, "*batch 4 2"]:
        """The footprint's x and y in the world, anticlockwise from the front left."""
        left, right = self.centre_line + self.width / 2, self.centre_line - self.width / 2
        outline = [(self.front, left, 0), (self.rear, left, 0), (self.rear, right, 0), (self.front, right, 0)]
        return np.stack([to_parent(world_from_ego, np.array(corner))[..., :2] for corner in outline], axis=-2)
