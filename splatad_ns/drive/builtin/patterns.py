"""Patterns on a surface, each averaged over the footprint of the ray that looks at it so that none aliases."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float32, Int64

Field = Float32[np.ndarray, " N"]

_SIDE = 256
_RANDOM = np.random.default_rng(0).random(_SIDE * _SIDE, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Axis:
    """A coordinate on a surface, in metres."""

    at: Field
    blur: Field
    """The footprint's width along it."""

    def shifted(self, by: Field | float) -> "Axis":
        """The same coordinate with `by` metres added."""
        return Axis(self.at + by, self.blur)

    def mirrored(self) -> "Axis":
        """The distance from 0, which makes a pattern symmetric."""
        return Axis(np.abs(self.at), self.blur)

    def above(self, edge: Field | float) -> Field:
        """The share of the footprint that lies beyond `edge`."""
        return np.clip((self.at - edge) / self.blur + 0.5, 0, 1)

    def between(self, low: Field | float, high: Field | float) -> Field:
        """The share of the footprint that lies from `low` to `high`."""
        return self.above(low) - self.above(high)

    def stripes(self, period: Field | float, start: Field | float, width: Field | float) -> Field:
        """The share of the footprint that is covered by stripes, one of which begins at `start`."""

        def covered(up_to: Field) -> Field:
            whole = np.floor(up_to / period)
            return whole * width + np.minimum(up_to - whole * period, width)

        low = self.at - start - self.blur / 2
        low -= np.floor(low / period) * period
        return (covered(low + self.blur) - np.minimum(low, width)) / self.blur

    def cells(self, period: Field | float) -> Int64[np.ndarray, " N"]:
        """The number of the cell, `period` metres long, in which each point lies."""
        return np.floor(self.at / period).astype(np.int64)


def chance(a: Int64[np.ndarray, " N"], b: Int64[np.ndarray, " N"] | int = 0) -> Field:
    """A number from 0 to 1 that is fixed for each pair of integers."""
    return _RANDOM.take((a + _SIDE * b) & (len(_RANDOM) - 1), mode="clip")


def noise(u: Axis, v: Axis, size: float) -> Field:
    """Smooth blotches about `size` across, within ±1, which fade as the footprint outgrows them."""
    # The lattice is turned, so that its rows do not line up with the street.
    x, y = (0.8 * u.at + 0.6 * v.at) / size, (0.8 * v.at - 0.6 * u.at) / size
    column, row = np.floor(x), np.floor(y)
    x, y = x - column, y - row
    x, y = x * x * (3 - 2 * x), y * y * (3 - 2 * y)
    cell = column.astype(np.int64) + _SIDE * row.astype(np.int64)
    a, b, c, d = (chance(cell + step) for step in (0, 1, _SIDE, _SIDE + 1))
    near, far = a + x * (b - a), c + x * (d - c)
    fade = np.exp((u.blur * u.blur + v.blur * v.blur) * (-0.7 / size**2))
    return (2 * (near + y * (far - near)) - 1) * fade


def radius(u: Axis, v: Axis) -> Axis:
    """Each point's distance from (0, 0), with the footprint's width in that direction."""
    distance = np.hypot(u.at, v.at) + 1e-6
    return Axis(distance, np.hypot(u.at * u.blur, v.at * v.blur) / distance + 1e-4)
