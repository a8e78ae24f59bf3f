"""Where, when and how fast an episode starts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from splatad_ns.driving.bicycle import MAX_SPEED, State
from splatad_ns.driving.cover import FARTHEST
from splatad_ns.errors import SimulationError
from splatad_ns.simulation.arguments import finite, look_up

Ranges = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class Start:
    time: float
    speed: float | None = None
    """By default, the scenario's at that time."""
    left: float = 0.0
    yaw: float = 0.0

    @staticmethod
    def drawn(ranges: Ranges, generator: np.random.Generator) -> "Start":
        """Draws each value evenly from its range."""
        return Start(**{name: float(generator.uniform(*ranges[name])) for name in sorted(ranges)})

    def moved(self, state: State) -> State:
        """The state to start in, given the scenario's."""
        x, y = state.x - self.left * math.sin(state.yaw), state.y + self.left * math.cos(state.yaw)
        speed = state.speed if self.speed is None else self.speed
        if speed > MAX_SPEED:
            raise SimulationError(f"The vehicle would start at {speed:g} m/s. Give it at most {MAX_SPEED:g}.")
        return replace(state, x=x, y=y, yaw=state.yaw + self.yaw, speed=speed)


def ranges_of(options: Mapping[str, Any], span: tuple[float, float], interval: float) -> Ranges:
    """Checks the options of a start, each a number or a pair of them."""
    if (latest := span[1] - interval + 1e-9) < span[0]:
        raise SimulationError(
            f"The drive lasts {span[1] - span[0]:.2f} s, which is less than a step of {interval:g} s."
        )
    limits = {"time": (span[0], latest), "speed": (0, MAX_SPEED), "left": (-FARTHEST, FARTHEST), "yaw": (-np.pi, np.pi)}
    ranges = {"time": (span[0], span[0])}
    for name, value in options.items():
        least, most = look_up(limits, name, "option of the start")
        pair = value if isinstance(value, list | tuple | np.ndarray) else (value, value)
        low, high = finite(f"The start's {name}, unless it is one number,", pair, 2).tolist()
        if not least <= low <= high <= most:
            raise SimulationError(
                f"The start's {name} is {value}. Give a number, or a least and a greatest, from {least:g} to {most:g}."
            )
        ranges[name] = low, high
    return ranges
