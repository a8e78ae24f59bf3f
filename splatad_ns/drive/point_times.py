"""What a cloud's time column is: its unit, its clock, and whether it is a sweep's time at all."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.beams import Points, looks_all_round

SLICES = 64
LEAST_TURN = math.radians(5)

Times = Float64[np.ndarray, " N"]


def period_in(points: Points, times: Times) -> float | None:
    """The time of one turn in the column's own unit. `None` if the azimuth does not advance with the column."""
    if len(times) < 8 or not 0 < (span := np.ptp(times)) < math.inf:
        return None
    shares = (times - times.min()) / span
    headings = np.exp(1j * np.arctan2(points[:, 1], points[:, 0]))
    slices = np.minimum(shares * SLICES, SLICES - 1).astype(int)
    filled, counts = np.unique(slices, return_counts=True)
    sums = (np.bincount(slices, headings.real) + 1j * np.bincount(slices, headings.imag))[filled]
    rate, phase = np.polyfit(np.bincount(slices, shares)[filled] / counts, np.unwrap(np.angle(sums)), 1)
    left_over = np.median(np.abs(np.angle(headings * np.exp(-1j * (rate * shares + phase)))))
    at_first = np.median(np.abs(np.angle(headings * headings.sum().conjugate())))
    return float(math.tau * span / abs(rate)) if abs(rate) > LEAST_TURN and left_over < 0.4 * at_first else None


def scans_without_spinning(sweeps: Sequence[tuple[Points, Times]]) -> bool:
    """Whether times that the azimuth does not follow are true all the same, as those of a raster scanner are: the
    lidar looks one way, and they take it along its lines."""
    one_way = not looks_all_round(np.concatenate([points for points, _ in sweeps]))
    return one_way and all(_orders_the_lines(*sweep) for sweep in sweeps)


def _orders_the_lines(points: Points, times: Times) -> bool:
    """Points that follow each other in time lie side by side, and not all over the field of view."""
    azimuths = np.arctan2(points[:, 1], points[:, 0])[np.argsort(times, kind="stable")]
    return len(np.unique(times)) > len(times) / 20 and bool(np.median(np.abs(np.diff(azimuths))) < 0.1 * azimuths.std())
