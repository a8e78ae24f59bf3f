"""How a lidar was read: each value, and whether the log gave it, the sweeps showed it, or it was assumed."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from splatad_ns.sensors import Lidar
from splatad_ns.sensors.grid import azimuth_arc

Source = Literal["given", "measured", "assumed"]


class Value(NamedTuple):
    key: str
    """Its name in drive.json."""
    shown: str
    source: Source
    matters: bool = False
    """Whether it was assumed, and another value would put the points elsewhere."""


def model_values(lidar: Lidar) -> dict[str, str]:
    """A lidar's model in words, by the keys of drive.json."""
    low, high = map(math.degrees, lidar.elevation_span)
    period, max_range = f"{lidar.period:.4f} s", f"{lidar.max_range:.0f} m"
    if lidar.listed:
        width = math.degrees(azimuth_arc(lidar.listed.azimuths)[1])
        rays = f"{lidar.ray_count:,} over {width:.0f}° of azimuth, from {low:.1f}° to {high:.1f}°"
        return {"spins": "false", "rays": rays, "period": period, "max_range": max_range}
    lowest, highest = min(lidar.heights), max(lidar.heights)
    return {
        "elevations_deg": f"{len(lidar.elevations)} beams, {low:.2f}° to {high:.2f}°",
        "heights": f"{lowest:z.3f} m" if highest - lowest < 1e-3 else f"{lowest:z.3f} to {highest:z.3f} m",
        "azimuth_step_deg": f"{math.degrees(lidar.azimuth_step):.3f}°",
        "period": period,
        "clockwise": str(lidar.clockwise).lower(),
        "max_range": max_range,
    }


def values_of(lidar: Lidar, known: Mapping[str, tuple[Value, ...]]) -> tuple[Value, ...]:
    """How a lidar was read, by a log's `lidar_values`. One that is not among them was given in full."""
    return known.get(lidar.name) or tuple(Value(key, shown, "given") for key, shown in model_values(lidar).items())
