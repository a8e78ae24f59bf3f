"""A simulator on the dataset's own clock, which goes on after the log has ended."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float64
from numpy.typing import ArrayLike

from splatad_ns.drive.log import Track
from splatad_ns.errors import SimulationError
from splatad_ns.geometry import Trajectory
from splatad_ns.geometry.trajectory import VELOCITY_WINDOW
from splatad_ns.serving.hosting import LOG
from splatad_ns.simulation import Scenario, Simulator
from splatad_ns.simulation.simulator import TIME_SLACK

TICK = 1e-6
"""Seconds in a unit of the protocols' clocks."""
LATEST = 1e9
"""Seconds after the log's end. A later time is in another unit, or from another epoch."""
FARTHEST = 1e5
"""Metres from the scene's origin. A pose beyond that is in another frame."""
AROUND = np.array([-VELOCITY_WINDOW, VELOCITY_WINDOW])
"""Seconds from a frame to the two poses that `passing` takes."""


@dataclass(frozen=True, eq=False)
class World:
    simulator: Simulator

    def seconds(self, microseconds: int) -> float:
        """The simulator's time for one of the dataset's."""
        return (1000 * microseconds - self.simulator.origin.time_ns) / 1e9

    def microseconds(self, seconds: ArrayLike) -> list[int]:
        """The dataset's times for some of the simulator's."""
        whole, nanoseconds = divmod(self.simulator.origin.time_ns, 1000)
        return [whole + round(each / TICK + nanoseconds / 1000) for each in np.ravel(seconds).tolist()]

    def at(self, time: float) -> tuple[Simulator, float]:
        """The simulator that shows a time, and the time to ask it for. After the log's end the world stands still."""
        start, end = self.simulator.span
        if not start - TIME_SLACK <= time <= end + LATEST:
            asked, first, last = self.microseconds([time, start, end])
            raise SimulationError(
                f"The time {asked} µs is before {self.simulator.name} begins, or on another clock. Give the dataset's "
                f"own microseconds, in which it runs from {first} to {last}."
            )
        # A tick after the last capture, pedestrians have stopped changing shape too.
        return (self.simulator, time) if time <= end + TICK else (self._held, end + TICK)

    @cached_property
    def _held(self) -> Simulator:
        held, end = self.simulator, self.simulator.span[1]
        LOG.warning("A request is for a time after the end of %s, so its world is held still.", held.name)
        for track in self.simulator.actors.values():
            if track.trajectory.covers(end) and not is_parked(track):
                held = held.place_actor(track.id, passing(track, end, track.trajectory.at([end, end])))
        return held


def is_parked(track: Track) -> bool:
    """Whether an actor has one pose throughout."""
    poses = track.trajectory.world_from_body
    return bool((poses == poses[0]).all())


def passing(track: Track, time: float, poses: Float64[np.ndarray, "2 4 4"]) -> Trajectory:
    """A path for one frame, through the actor's poses at the times `AROUND` it. The ends of its own path come well
    before, since lighting takes a car whose path has no length for a parked one, and turns its lamps off."""
    if is_parked(track):
        return Trajectory(time + AROUND, poses)
    ends = track.trajectory.world_from_body[[0, -1]]
    return Trajectory(time + np.append([-2, -1], AROUND), np.concatenate([ends, poses]))


def check_near(name: str, positions: Float64[np.ndarray, "*batch 3"]) -> None:
    """Refuses positions that are too far from the scene's origin to be in the right frame."""
    if (distance := np.abs(positions).max(initial=0)) > FARTHEST:
        raise SimulationError(f"{name} is {distance / 1000:,.0f} km from the scene. Is it in the protocol's frame?")


def check_keys(scenario: Scenario, protocol: str, honoured: Collection[str]) -> None:
    """Refuses a scenario with a key that a protocol leaves to its client."""
    given = scenario.entry.model_dump(exclude_defaults=True).keys() - {"version"}
    if others := sorted(given - set(honoured)):
        raise SimulationError(
            f"{scenario.path or 'The scenario'}: with {protocol} the client decides {' and '.join(others)}. "
            f"Keep only {', '.join(honoured)}."
        )
