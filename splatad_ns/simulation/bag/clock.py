"""A bag's time: whole nanoseconds on the log's own clock."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from splatad_ns.errors import SimulationError
from splatad_ns.sensors import Camera
from splatad_ns.simulation.channels import Channel
from splatad_ns.simulation.recorder import MARGIN
from splatad_ns.simulation.simulator import Simulator

TICK = 10**7
"""Nanoseconds from one `/clock` and pose to the next."""
SHIFT_STEP = 10
"""Seconds, by a multiple of which a clock is moved. It is coarse so that the renders of a scene share one clock."""
SLACK = 0.1
"""Seconds before the log's start within which any render's first capture lies."""
LAST_STAMP = 2**31 * 10**9


@dataclass(frozen=True)
class Clock:
    zero: int
    """The stamp of the simulator's time 0."""
    shift: int
    """Seconds by which the stamps are later than the log's, since ROS has no time before zero."""
    ticks: range
    """Even stamps, from before the first capture until after the last."""

    @staticmethod
    def of(simulator: Simulator, wanted: Sequence[Channel]) -> "Clock":
        """Raises `SimulationError` if the log's times are too late for ROS."""
        margin, zero = MARGIN + max(_reach(simulator, channel) for channel in wanted), simulator.origin.time_ns
        earliest = zero / 1e9 + simulator.span[0] - margin - SLACK
        shift = SHIFT_STEP * max(math.ceil(-earliest / SHIFT_STEP), 0)
        zero += shift * 10**9
        start, end = min(c.times[0] for c in wanted) - margin, max(c.times[-1] for c in wanted) + margin
        first, last = (zero + round(1e9 * time) for time in (start, end))
        if last + TICK >= LAST_STAMP:
            raise SimulationError(
                f"The log's clock reaches {last // 10**9:,} s, and ROS 2's ends at {LAST_STAMP // 10**9:,} s. "
                "Render without --format mcap, or train on the log with an earlier clock."
            )
        return Clock(zero, shift, range(first // TICK * TICK, last + TICK, TICK))

    def stamp(self, time: float) -> int:
        """Of one of the simulator's times, to the microsecond. The sum is of integers: a float would round it."""
        return self.zero + 1000 * round(1e6 * time)

    def time(self, stamp: int) -> float:
        """The simulator's time at a stamp."""
        return (stamp - self.zero) / 1e9


def _reach(simulator: Simulator, channel: Channel) -> float:
    """Seconds from one of a channel's times to the farther end of that capture."""
    sensor = channel.sensor
    if isinstance(sensor, Camera):
        return abs(simulator.camera_delay(sensor, channel.like)) + abs(sensor.readout_time) / 2
    return max(sensor.period / 2, float(np.abs(sensor.scan_pattern().times).max()))
