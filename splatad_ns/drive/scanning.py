"""Tells a lidar that does not spin from one that does.

A spinning lidar that is read in the wrong frame forms no rings either, so their absence proves nothing. The points must
first show that they are stored as they were measured: listed in order, they lie on a smooth scan line, whose direction
does not jump where the range does. Only then is the scan's shape believed.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Integer

from splatad_ns.drive.beams import HEIGHTS, Points, Times, looks_all_round
from splatad_ns.drive.spin import period_in, scans_without_spinning
from splatad_ns.drive.timing import NEAREST_RETURN, Cloud
from splatad_ns.geometry.angles import azimuths_of, mean_angle, radii_of, wrapped

MOST_LASERS = 8
"""That take turns in a file, so that each one's scan line is in every so-many-th row."""
FEWEST_POINTS, SAMPLED_POINTS = 500, 4000
LONGEST_STEP = math.radians(10)
"""Points that are farther apart lie on different scan lines."""
SMOOTH = 0.5
"""The most that a scan line's third difference may usually be, as a share of its step."""
EDGE_SHARE = 0.02
"""Of a scan line's points: those at which the inverse range jumps most."""
MOST_PARALLAX = 0.1
"""Metres from the frame's origin to the place from which the points seem to be seen."""
RING_BIN, BAND_BINS, RING_CONTRAST = math.radians(0.02), 50, 3.0
"""Rings make elevations this many times likelier to share a bin than their spread over a band of bins explains."""
REVOLUTION_IN_SWEEPS = (1.2, 6.0)
"""The intervals between sweeps that a sector scanner would take for a whole revolution."""


class ScanLine(NamedTuple):
    """Runs of four points that a laser met one after the other."""

    directions: Float64[np.ndarray, "4 N 3"]
    nearness: Float64[np.ndarray, "4 N"]
    """The inverse of the range."""

    @staticmethod
    def of(points: Points, runs: Integer[np.ndarray, "4 N"]) -> "ScanLine":
        """The runs that have these rows of the points."""
        nearness = 1 / np.linalg.norm(points[runs], axis=2)
        return ScanLine(points[runs] * nearness[..., None], nearness)

    def steps(self) -> Float64[np.ndarray, " N"]:
        """Each run's longest step, in radians."""
        return np.linalg.norm(np.diff(self.directions, axis=0), axis=2).max(axis=0)

    def kinks(self) -> Float64[np.ndarray, " N"]:
        """The size of each run's third difference, in radians. It is near 0 on any smooth curve."""
        return np.linalg.norm(np.diff(self.directions, 3, axis=0)[0], axis=1)


def does_not_spin(clouds: Sequence[Cloud]) -> bool:
    """Whether raw sweeps show that their lidar does not spin. Their `offsets` may be in any unit."""
    clouds = [cloud for cloud in map(_beyond_the_sensor, clouds) if len(cloud.points) >= FEWEST_POINTS]
    return sum(map(_scans, clouds)) > len(clouds) / 2


def scans_a_sector(clouds: Sequence[Cloud], unit: float, revolution: float, interval: float) -> bool:
    """Whether a mirror takes the beams over one sector again and again: the azimuth follows the time, but at a pace of
    one `revolution` in so many seconds, a spinning lidar could not be back within the `interval` between sweeps.
    The clouds' `offsets` count in steps of `unit` seconds."""
    clouds = [cloud for cloud in clouds if cloud.span]
    low, high = REVOLUTION_IN_SWEEPS
    if not clouds or not low < revolution / interval < high:
        return False
    if any(np.ptp(np.asarray(cloud.offsets)) * unit > 1.1 * interval for cloud in clouds):
        return False
    middles = np.array([mean_angle(azimuths_of(cloud.points)) for cloud in clouds])
    same_way = np.abs(np.exp(1j * middles).mean()) > 0.9
    if not same_way or looks_all_round(np.concatenate([cloud.points for cloud in clouds])):
        return False
    return any(_runs_as_measured(_beyond_the_sensor(cloud)) is not None for cloud in clouds)


def scan_runs(cloud: Cloud) -> Integer[np.ndarray, "4 N"] | None:
    """The rows of a cloud's runs of four points along its scan lines. `None` if its order shows no such lines."""
    directions = cloud.points / np.linalg.norm(cloud.points, axis=1, keepdims=True)
    orders = [np.arange(len(directions))]
    if cloud.offsets is not None:
        orders.append(np.argsort(cloud.offsets, kind="stable"))
    if cloud.rings is not None:
        orders.append(orders[-1][np.argsort(cloud.rings[orders[-1]], kind="stable")])
    best, least = None, SMOOTH
    for order in orders:
        # Further returns of one firing have its direction.
        order = order[np.linalg.norm(np.diff(directions[order], axis=0, prepend=0), axis=1) > RING_BIN]
        for lasers in range(1, MOST_LASERS + 1) if len(order) >= FEWEST_POINTS else ():
            runs = order[np.arange(len(order) - 3 * lasers) + lasers * np.arange(4)[:, None]]
            line = ScanLine.of(cloud.points, runs[:, :: runs.shape[1] // SAMPLED_POINTS | 1])
            step = float(np.median(line.steps()))
            # Every second point of a scan line is on a smooth line too, so a longer step must be much smoother.
            if 0 < step < LONGEST_STEP and (roughness := np.median(line.kinks()) / step) < least:
                best, least = runs, roughness / 4
    if best is not None and cloud.offsets is not None:
        # A run over dropped rays takes longer, unless the times are too coarse to show that.
        taken = np.diff(cloud.offsets[best], axis=0)
        even = np.ptp(taken, axis=0) <= 0.1 * np.abs(taken.mean(axis=0))
        best = best[:, even] if even.mean() > 0.25 else best
    return best


def parallax(points: Points, runs: Integer[np.ndarray, "4 N"], share: float) -> float:
    """The metres between the frame's origin and the place from which the points were measured, that this share of the
    edges stays within."""
    line = ScanLine.of(points, runs)
    unbroken = line.steps() < LONGEST_STEP
    kinks, jumps = line.kinks()[unbroken], np.abs(np.diff(line.nearness, 3, axis=0)[0])[unbroken]
    edges = np.argsort(-jumps)[: math.ceil(EDGE_SHARE * len(jumps))]
    if not len(edges) or not jumps[edges].all():
        return math.inf
    return float(np.quantile(kinks[edges] / jumps[edges], share))


def _beyond_the_sensor(cloud: Cloud) -> Cloud:
    return cloud.take(np.linalg.norm(cloud.points, axis=1) > NEAREST_RETURN)


def _runs_as_measured(cloud: Cloud) -> Integer[np.ndarray, "4 N"] | None:
    """The runs along a cloud's scan lines, if those were measured from the origin of its frame."""
    runs = scan_runs(cloud)
    # Rays are often dropped at an edge, which makes a kink too, so only the cleanest edges are asked.
    return runs if runs is not None and parallax(cloud.points, runs, 0.15) < MOST_PARALLAX else None


def _scans(cloud: Cloud) -> bool:
    points, times = cloud.points, cloud.offsets if cloud.span and cloud.span[0] < cloud.span[1] else None
    all_round = looks_all_round(points)
    may_spin = _listed_like_a_spin(points, times) or _has_rings(points)
    if may_spin and (all_round or times is None):
        return False
    if (runs := _runs_as_measured(cloud)) is None:
        return False
    if times is not None and not all_round and _goes_line_after_line(points, times, runs):
        return True
    for tilted in (points @ frame for frame in _spin_frames(points, runs)):
        # About some axis, any raster is listed like a piece of a revolution.
        may_spin = may_spin or _has_rings(tilted) or (looks_all_round(tilted) and _listed_like_a_spin(tilted, times))
    return not may_spin


def _goes_line_after_line(points: Points, times: Times, runs: Integer[np.ndarray, "4 N"]) -> bool:
    """Whether the scan lines run sideways, and the times take the beam along them much faster than a spin would."""
    turned = np.median(np.abs(wrapped(azimuths_of(points[runs[3]]) - azimuths_of(points[runs[0]]))))
    sideways = turned > 1.5 * np.median(ScanLine.of(points, runs).steps())
    fast = turned * np.ptp(times) > 2 * math.tau * np.median(np.abs(times[runs[3]] - times[runs[0]]))
    return bool(sideways and fast) and period_in(points, times) is None and scans_without_spinning([(points, times)])


def _listed_like_a_spin(points: Points, times: Times | None) -> bool:
    """Whether the points are in the order of a revolution about z: as they were fired, or ring by ring."""
    places = np.arange(len(points), dtype=np.float64)
    for order in (places,) if times is None else (times, places):
        # A sweep that is cropped about its seam has two parts, with a jump between them.
        for rows in (slice(None), slice(len(points) // 3), slice(-len(points) // 3, None)):
            if (revolution := period_in(points[rows], order[rows])) and revolution > np.ptp(order) / 3:
                return True
    rises = points[:, 2] / np.linalg.norm(points, axis=1)
    return looks_all_round(points) and bool(np.ptp(rises) == 0 or abs(np.corrcoef(places, rises)[0, 1]) > 0.8)


def _has_rings(points: Points) -> bool:
    points = points[:: len(points) // (5 * SAMPLED_POINTS) | 1]
    return any(_ring_contrast(points, height) > RING_CONTRAST for height in HEIGHTS[::5])


def _ring_contrast(points: Points, height: float) -> float:
    bins = ((np.arctan2(points[:, 2] - height, radii_of(points)) + math.pi / 2) / RING_BIN).astype(int)
    fine, coarse = np.bincount(bins), np.bincount(bins // BAND_BINS)
    return BAND_BINS * int(fine @ (fine - 1)) / max(int(coarse @ (coarse - 1)), 1)


def _spin_frames(points: Points, runs: Integer[np.ndarray, "4 N"]) -> Iterator[Float64[np.ndarray, "3 3"]]:
    """Axes, as columns, whose z would be that of a tilted spinning lidar: if its scan lines were its rings, and if
    they were its columns of beams."""
    first, *_, last = ScanLine.of(points, runs).directions
    for vectors in (last - first, np.cross(first, last)):
        vectors = kept = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
        for _ in range(4):
            frame = np.linalg.eigh(kept.T @ kept)[1][:, ::-1]
            errors = np.abs(vectors @ frame[:, 2])
            kept = vectors[errors <= 4 * np.median(errors)]
        yield frame
