"""Fits how a lidar spins to its returns, and gives a time to returns that have none."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Float64, Integer
from scipy.ndimage import maximum_filter1d

from splatad_ns.drive.beams import Points

SEAM_BINS = 720
SEAM_SCATTER = math.radians(10)
"""How far the seams of single rings lie from the head's, since their beams point to its sides."""
RANGE_NOISE, EDGE = 0.03, 0.5
"""Metres between which the size of a jump in range says something about the seam."""
FEWEST_PAIRS = 4

Ringed = tuple[Points, Integer[np.ndarray, " N"]]
"""A sweep's points and their rings."""


@dataclass(frozen=True)
class Spin:
    clockwise: bool
    start_azimuth: float | None
    """Where every sweep begins; `None` if each lists its points in the order of firing, and so tells for itself."""

    def shares(self, points: Points) -> Float64[np.ndarray, " N"]:
        """How far through the turn each point was met, from −0.5 to 0.5."""
        turns = turns_of(points, self.clockwise)
        if self.start_azimuth is not None:
            return (turns - (-1 if self.clockwise else 1) * self.start_azimuth / math.tau) % 1 - 0.5
        # The place in the file tells roughly, which settles on which side of the seam a point lies.
        places, phase = _places(points), np.angle(_order_phasor(points, self.clockwise)) / math.tau
        shares = places + (turns - places - phase + 0.5) % 1 - 0.5
        return shares - np.percentile(shares, [0.5, 99.5]).mean()


def azimuth_step(sweeps: Sequence[Ringed]) -> float:
    """The mean angle between a ring's neighbouring returns, where no ray was dropped."""
    gaps = np.concatenate([np.diff(np.sort(turns_of(points, False) + 2 * rings)) for points, rings in sweeps])
    gaps = gaps[(gaps > 1e-5) & (gaps < 0.5)]
    if not len(gaps):
        raise ValueError("no ring has two returns")
    gaps = gaps[gaps > 0.15 * np.quantile(gaps, 0.75)]  # the returns of one firing differ only by rounding
    return math.tau * float(gaps[gaps < 1.4 * np.median(gaps)].mean())


def spin_rate(sweeps: Sequence[tuple[Points, Float[np.ndarray, " N"], Integer[np.ndarray, " N"]]]) -> float:
    """Radians a second, counter-clockwise. Takes points with their times and rings."""
    rates = []
    for points, times, rings in (sweep for sweep in sweeps if len(sweep[0])):
        order = np.lexsort((times, rings))
        # The points of a ring that share a time, as those of one packet may, count as one at their mean azimuth.
        firsts = np.flatnonzero((np.diff(times[order], prepend=np.nan) != 0) | (np.diff(rings[order], prepend=-1) != 0))
        turns = np.angle(np.add.reduceat(np.exp(1j * math.tau * turns_of(points[order], False)), firsts)) / math.tau
        turned, taken = (np.diff(turns) + 0.5) % 1 - 0.5, np.diff(times[order[firsts]].astype(float))
        usable = (np.diff(rings[order[firsts]]) == 0) & (np.abs(turned) < 0.05) & (taken < 0.25 * np.ptp(times))
        if taken[usable].sum() > 0:
            rates.append(math.tau * turned[usable].sum() / taken[usable].sum())
    if not rates or not np.median(rates):
        raise ValueError("the azimuth of its points does not change with their time")
    return float(np.median(rates))


def spin_from_order(sweeps: Sequence[Points]) -> Spin | None:
    """If the files list the points as they were fired, all rings together. A ring-by-ring order proves nothing."""
    for clockwise in (True, False):
        if all(abs(_order_phasor(points, clockwise)) > 0.7 for points in sweeps):
            return Spin(clockwise, None)
    return None


def spin_from_seams(pairs: Iterable[Sequence[Ringed]], ring_count: int) -> Spin | None:
    """From pairs of consecutive sweeps of a moving lidar that are not motion compensated.

    Everywhere a ring's range runs on smoothly within its sweep, but at the seam it runs on into the next sweep.
    """
    evidence, count = np.zeros((2, ring_count, SEAM_BINS)), 0
    for pair in pairs:
        first, second = (_range_image(points, rings, ring_count) for points, rings in pair)
        for way, sign in enumerate((-1, 1)):
            within = np.minimum(_steps(first, first, sign), _steps(second, second, sign))
            evidence[way] += np.nan_to_num(np.log(within / _steps(first, second, sign)))
        count += 1
    if count < FEWEST_PAIRS:
        return None
    evidence, reach = np.square(evidence.clip(min=0)), round(SEAM_SCATTER / math.tau * SEAM_BINS)
    totals = maximum_filter1d(evidence, 2 * reach + 1, mode="wrap").sum(axis=1)
    way, centre = np.unravel_index(totals.argmax(), totals.shape)
    rivals = np.append(totals[1 - way], np.roll(totals[way], -centre)[3 * reach : -3 * reach])
    if totals.max() <= 3 * rivals.max():
        return None
    near = np.arange(centre - reach, centre + reach + 1)
    seam = np.average(near, weights=evidence[way].sum(axis=0).take(near, mode="wrap"))
    return Spin(bool(way == 0), wrapped((seam + 0.5) / SEAM_BINS * math.tau))


def turns_of(points: Points, clockwise: bool) -> Float64[np.ndarray, " N"]:
    """The azimuth in turns, counted in the given direction."""
    return (-1 if clockwise else 1) * np.arctan2(points[:, 1], points[:, 0], dtype=np.float64) / math.tau


def _places(points: Points) -> Float64[np.ndarray, " N"]:
    return (np.arange(len(points)) + 0.5) / len(points) - 0.5


def _order_phasor(points: Points, clockwise: bool) -> complex:
    """Its length is near 1 if the azimuth makes one turn along the file."""
    return complex(np.exp(1j * math.tau * (turns_of(points, clockwise) - _places(points))).mean())


def _range_image(points: Points, rings: Integer[np.ndarray, " N"], count: int) -> Float64[np.ndarray, "B A"]:
    image = np.full((count, SEAM_BINS), np.nan)
    image[rings, np.floor(turns_of(points, False) * SEAM_BINS).astype(int)] = np.linalg.norm(points, axis=1)
    return image


def _steps(
    before: Float64[np.ndarray, "B A"], after: Float64[np.ndarray, "B A"], sign: int
) -> Float64[np.ndarray, "B A"]:
    """How far the range jumps across each bin, from one image to the other, beyond what the slopes explain."""
    last_but_one, last, following, next_but_one = (
        np.roll(image, sign * shift, axis=1) for image, shift in ((before, 2), (before, 1), (after, -1), (after, -2))
    )
    jumps = following - last - (last - last_but_one) - (next_but_one - following)
    return RANGE_NOISE + np.minimum(np.abs(jumps), EDGE)


def wrapped(angle: float) -> float:
    """The same angle between −π and π."""
    return float((angle + math.pi) % math.tau - math.pi)
