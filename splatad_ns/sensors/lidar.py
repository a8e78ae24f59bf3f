"""`Lidar`, and its scan pattern: the rays that it fires in a sweep."""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from jaxtyping import Integer
from pydantic import Field, InstanceOf, PositiveFloat

from splatad_ns.sensors.grid import Grid, grid_over
from splatad_ns.sensors.sensor import Finite, Positive, Sensor
from splatad_ns.sensors.sweep import Sweep

MAX_RAYS = 4_000_000
"""In one sweep."""
LONGEST_SWEEP = 1.0
"""Seconds."""


@dataclass(frozen=True, eq=False)
class Lidar(Sensor):
    """A lidar that spins about its z axis, unless its rays are `listed`. Azimuth is atan2(y, x)."""

    elevations: Annotated[tuple[Finite, ...], Field(min_length=1)]
    """Radians, by ring."""
    heights: tuple[Finite, ...]
    """Metres up the z axis at which each ring's beam leaves."""
    azimuth_step: Positive
    """Radians between two firings of a ring."""
    period: Positive
    """Seconds per sweep."""
    clockwise: bool = True
    """Whether azimuth falls with time."""
    divergence: tuple[Finite, Finite] = (3e-3, 1.5e-3)
    """Horizontal and vertical beam divergence in radians."""
    max_range: PositiveFloat = 300.0
    """Metres beyond which it reports nothing. It may be infinite."""
    listed: InstanceOf[Sweep] | None = field(default=None, kw_only=True)
    """The rays of a lidar that does not spin, such as a solid-state unit."""

    @property
    def spin_rate(self) -> float:
        """The change of azimuth in radians per second; 0 if the rays are listed."""
        return 0.0 if self.listed else (-1 if self.clockwise else 1) * math.tau / self.period

    @property
    def ray_count(self) -> int:
        """How many rays a sweep has."""
        return len(self.listed.times) if self.listed else len(self.elevations) * round(math.tau / self.azimuth_step)

    @property
    def elevation_span(self) -> tuple[float, float]:
        """Of its lowest ray and its highest."""
        elevations = self.listed.elevations if self.listed else self.elevations
        return float(np.min(elevations)), float(np.max(elevations))

    @property
    def grid(self) -> Grid:
        """Its rings and firings, or bands of elevation that stand in for those if its rays are listed."""
        return grid_over(self.listed) if self.listed else Grid(self.elevations, self.azimuth_step)

    def rows_of(self, sweep: Sweep) -> Integer[np.ndarray, " R"]:
        """Each ray's row in the `grid`."""
        if not self.listed:
            return sweep.rings.astype(int)
        rows = np.array(self.grid.elevations)
        return np.searchsorted((rows[1:] + rows[:-1]) / 2, sweep.elevations)

    def scan_pattern(self) -> Sweep:
        """The rays of a sweep, without returns. Spinning ones are ordered by ring and then by time. All rings fire
        together, and face the vehicle's heading half way through the revolution."""
        if self.listed:
            return self.listed
        columns = self.ray_count // len(self.elevations)
        rings, firings = np.divmod(np.arange(self.ray_count), columns)
        times = ((firings + 0.5) / columns - 0.5) * self.period
        heading = math.atan2(self.ego_from_sensor[0, 1], self.ego_from_sensor[0, 0])
        azimuths = (heading + self.spin_rate * times + math.pi) % math.tau - math.pi
        return Sweep.unanswered(azimuths, np.array(self.elevations)[rings], np.array(self.heights)[rings], times, rings)

    def check(self) -> None:
        """Raises a `ValueError` unless the fields and the number of rays are within their limits."""
        super().check()
        if len(self.heights) != len(self.elevations):
            raise ValueError(f"it has {len(self.heights)} heights for {len(self.elevations)} elevations")
        if self.azimuth_step > math.tau or self.period > LONGEST_SWEEP:
            raise ValueError(f"it needs an azimuth step of up to a turn, and a period of up to {LONGEST_SWEEP:g} s")
        if not 1 <= self.ray_count <= MAX_RAYS:
            raise ValueError(f"it fires {self.ray_count:,} rays in a sweep. Give it from 1 to {MAX_RAYS:,}")
