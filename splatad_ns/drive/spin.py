"""Fits how a lidar spins to its returns, and gives a time to returns that have none."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64
from scipy.ndimage import maximum_filter1d

from splatad_ns.drive.beams import Points, Rings, Times, looks_all_round
from splatad_ns.geometry.angles import azimuths_of, wrapped

SEAM_BINS = 720
SEAM_SCATTER = math.radians(10)
"""How far the seams of single rings lie from the head's, since their beams point to its sides."""
RANGE_NOISE, EDGE = 0.03, 0.5
"""Metres between which the size of a jump in range says something about the seam."""
FEWEST_PAIRS = 4
SLICES, LEAST_ANGLE = 64, math.radians(5)
"""A time column is cut into so many slices, over which the azimuth must advance by so much."""

Ringed = tuple[Points, Rings]
"""A sweep's points and their rings."""
RangeImage = Float64[np.ndarray, "rings azimuths"]


@dataclass(frozen=True)
class Spin:
    clockwise: bool
    start_azimuth: float | None
    """Where every sweep begins; `None` if each lists its points in the order of firing, and so tells for itself."""

    def shares(self, points: Points) -> Float64[np.ndarray, " N"]:
        """How far through the revolution each point was met, from −0.5 to 0.5."""
        revolutions = revolutions_of(points, self.clockwise)
        if self.start_azimuth is not None:
            return (revolutions - (-1 if self.clockwise else 1) * self.start_azimuth / math.tau) % 1 - 0.5
        # The place in the file tells roughly, which settles on which side of the seam a point lies.
        places, phase = _places(points), np.angle(_order_phasor(points, self.clockwise)) / math.tau
        shares = places + (revolutions - places - phase + 0.5) % 1 - 0.5
        return shares - np.percentile(shares, [0.5, 99.5]).mean()


def azimuth_step(sweeps: Sequence[Ringed]) -> float:
    """The mean angle between a ring's neighbouring returns, where no ray was dropped."""
    gaps = np.concatenate([np.diff(np.sort(revolutions_of(points, False) + 2 * rings)) for points, rings in sweeps])
    gaps = gaps[(gaps > 1e-5) & (gaps < 0.5)]
    if not len(gaps):
        raise ValueError("no ring has two returns")
    gaps = gaps[gaps > 0.15 * np.quantile(gaps, 0.75)]  # the returns of one firing differ only by rounding
    return math.tau * float(gaps[gaps < 1.4 * np.median(gaps)].mean())


def spin_rate(sweeps: Sequence[tuple[Points, Times, Rings]]) -> float:
    """The radians a second, counter-clockwise, that sweeps show. Each is its points, their times and their rings."""
    rates = []
    for points, times, rings in (sweep for sweep in sweeps if len(sweep[0])):
        order = np.lexsort((times, rings))
        # The points of a ring that share a time, as those of one packet may, count as one at their mean azimuth.
        firsts = np.flatnonzero((np.diff(times[order], prepend=np.nan) != 0) | (np.diff(rings[order], prepend=-1) != 0))
        headings = np.add.reduceat(np.exp(1j * math.tau * revolutions_of(points[order], False)), firsts)
        turned = (np.diff(np.angle(headings) / math.tau) + 0.5) % 1 - 0.5
        taken = np.diff(times[order[firsts]].astype(float))
        usable = (np.diff(rings[order[firsts]]) == 0) & (np.abs(turned) < 0.05) & (taken < 0.25 * np.ptp(times))
        if taken[usable].sum() > 0:
            rates.append(math.tau * turned[usable].sum() / taken[usable].sum())
    if not rates or not np.median(rates):
        raise ValueError("the azimuth of its points does not change with their time")
    return float(np.median(rates))


def period_in(points: Points, times: Times) -> float | None:
    """The time of one revolution in the column's own unit. `None` if the azimuth does not advance with the column."""
    if len(times) < 8 or not 0 < (span := np.ptp(times)) < math.inf:
        return None
    shares = (times - times.min()) / span
    headings = np.exp(1j * azimuths_of(points))
    slices = np.minimum(shares * SLICES, SLICES - 1).astype(int)
    filled, counts = np.unique(slices, return_counts=True)
    sums = (np.bincount(slices, headings.real) + 1j * np.bincount(slices, headings.imag))[filled]
    rate, phase = np.polyfit(np.bincount(slices, shares)[filled] / counts, np.unwrap(np.angle(sums)), 1)
    left_over = np.median(np.abs(np.angle(headings * np.exp(-1j * (rate * shares + phase)))))
    at_first = np.median(np.abs(np.angle(headings * headings.sum().conjugate())))
    return float(math.tau * span / abs(rate)) if abs(rate) > LEAST_ANGLE and left_over < 0.4 * at_first else None


def scans_without_spinning(sweeps: Sequence[tuple[Points, Times]]) -> bool:
    """Whether times that the azimuth does not follow are true all the same, as those of a raster scanner are: the
    lidar looks one way, and they take it along its lines."""
    one_way = not looks_all_round(np.concatenate([points for points, _ in sweeps]))
    return one_way and all(_orders_the_lines(*sweep) for sweep in sweeps)


def _orders_the_lines(points: Points, times: Times) -> bool:
    """Points that follow each other in time lie side by side, and not all over the field of view."""
    azimuths = azimuths_of(points)[np.argsort(times, kind="stable")]
    return len(np.unique(times)) > len(times) / 20 and bool(np.median(np.abs(np.diff(azimuths))) < 0.1 * azimuths.std())


def spin_from_order(sweeps: Sequence[Points]) -> Spin | None:
    """The spin of files that list their points as they were fired, all rings together; otherwise `None`."""
    for clockwise in (True, False):
        if all(abs(_order_phasor(points, clockwise)) > 0.7 for points in sweeps):
            return Spin(clockwise, None)
    return None


def spin_from_seams(pairs: Iterable[Sequence[Ringed]], ring_count: int) -> Spin | None:
    """The spin that pairs of consecutive raw sweeps of a moving lidar show, if they show one.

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
    return Spin(bool(way == 0), wrapped(float(seam + 0.5) / SEAM_BINS * math.tau))


def revolutions_of(points: Points, clockwise: bool) -> Float64[np.ndarray, " N"]:
    """The azimuth in revolutions, counted in the given direction."""
    return (-1 if clockwise else 1) * np.arctan2(points[:, 1], points[:, 0], dtype=np.float64) / math.tau


def _places(points: Points) -> Float64[np.ndarray, " N"]:
    return (np.arange(len(points)) + 0.5) / len(points) - 0.5


def _order_phasor(points: Points, clockwise: bool) -> complex:
    """Its length is near 1 if the azimuth makes one revolution along the file."""
    return complex(np.exp(1j * math.tau * (revolutions_of(points, clockwise) - _places(points))).mean())


def _range_image(points: Points, rings: Rings, count: int) -> RangeImage:
    image = np.full((count, SEAM_BINS), np.nan)
    image[rings, np.floor(revolutions_of(points, False) * SEAM_BINS).astype(int)] = np.linalg.norm(points, axis=1)
    return image


def _steps(before: RangeImage, after: RangeImage, sign: int) -> RangeImage:
    """How far the range jumps across each bin, from one image to the other, beyond what the slopes explain."""
    last, last_but_one = np.roll(before, sign, axis=1), np.roll(before, 2 * sign, axis=1)
    following, next_but_one = np.roll(after, -sign, axis=1), np.roll(after, -2 * sign, axis=1)
    jumps = following - last - (last - last_but_one) - (next_but_one - following)
    return RANGE_NOISE + np.minimum(np.abs(jumps), EDGE)
