"""Fits a spinning lidar's beams to its returns, which must be in the frame that it had when it fired.

A ring's returns lie on z = ρ tan(elevation) + height, with ρ their distance from the axis. Divided by ρ, that is a
line: slope = tan(elevation) + height · nearness.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Float64, Integer

from splatad_ns.geometry import grouped
from splatad_ns.geometry.angles import azimuths_of, radii_of

MAX_RINGS = 512
MOST_LINES = 320
"""So many lines cover any scatter. Weeding them out would take many minutes."""
HEIGHTS = np.linspace(-0.3, 0.3, 61)
"""Metres: those that are tried."""
HEIGHT_STEP = 0.0015
"""Metres by which a ring's height usually differs from its neighbour's."""
BIN = math.radians(0.02)
RING_WIDTH = math.radians(0.05)
"""How far a return may lie from its ring. The closest rings of any lidar are twice this apart."""
FAINTEST_RING = 0.02
"""The fewest returns that make a ring, as a share of the fullest ring's."""
SAMPLE, SECTORS = 80_000, 36
HEIGHT_GAIN = 1.5
"""The factor by which heights must shrink the errors to be believed."""
SMOOTHING = np.array([1, 2, 3, 2, 1]) / 9
"""Over bins, so that it does not matter whether a ring lies on the edge of one."""
CLOSE_BEAMS = math.radians(0.6)
"""Lines this close may be one beam, which errors in the poses have smeared."""
FIRING_CELLS = 360
"""The most sectors of azimuth in which two beams' returns are compared."""
NO_RINGS = "its points do not lie on the rings of a lidar that spins about z"

Points = Float[np.ndarray, "N 3"]
Rings = Integer[np.ndarray, " N"]
Times = Float64[np.ndarray, " N"]
PerBeam = Float64[np.ndarray, " B"]


@dataclass(frozen=True, eq=False)
class Beams:
    elevations: PerBeam
    heights: PerBeam

    def nearest(self, points: Points) -> Integer[np.ndarray, " N"]:
        """The ring of the beam that passes nearest to each point."""
        flat = radii_of(points)
        if np.ptp(self.heights) == 0:
            order = np.argsort(self.elevations)
            between = (np.tan(self.elevations[order[1:]]) + np.tan(self.elevations[order[:-1]])) / 2
            return order[np.searchsorted(between, (points[:, 2] - self.heights[0]) / flat.clip(min=1e-3))]
        rings, least = np.zeros(len(points), int), np.inf
        for ring, (slope, height) in enumerate(zip(np.tan(self.elevations), self.heights, strict=True)):
            distance = np.abs(points[:, 2] - height - slope * flat)
            rings[distance < least], least = ring, np.minimum(least, distance)
        return rings

    def take(self, rings: np.ndarray | list[int]) -> "Beams":
        """Some of the beams, or the beams in another order."""
        return Beams(self.elevations[rings], self.heights[rings])

    def top_down(self) -> "Beams":
        """The same beams, ordered from the highest elevation to the lowest."""
        return self.take(np.argsort(-self.elevations))

    def errors(self, points: Points, rings: Rings | None = None) -> Float64[np.ndarray, " N"]:
        """Radians by which each point lies above its ring, which by default is the nearest."""
        rings = self.nearest(points) if rings is None else rings
        return np.arctan2(points[:, 2] - self.heights[rings], radii_of(points)) - self.elevations[rings]

    def spread(self, points: Points, rings: Rings) -> float:
        """The median over the rings of the standard deviation of their elevations, in radians."""
        errors = self.errors(points, rings)
        return float(np.median([errors[rings == ring].std() for ring in np.unique(rings)]))


def fit_beams(points: Points, rings: Rings) -> Beams:
    """A beam for each ring number that occurs, in their order.

    The beams leave from the sensor's origin unless heights of their own explain the points far better: some gain is
    certain, since a height also absorbs errors in the poses.
    """
    nearness, slopes = _lines(points)
    rings = np.unique(rings, return_inverse=True)[1]
    members = grouped(rings)
    lines = [_fit_line(nearness[rows], slopes[rows]) for rows in members]
    mean_nearness, mean_slope, heights, variance, noise = np.transpose(lines)
    # A ring that meets only the road lies on the road's own line, which has the height of the road.
    on_road = (np.abs(heights) > HEIGHTS.max()) & (variance < np.square(0.1 * mean_nearness))
    doubts = noise / np.sqrt(variance + 1e-12) + ((variance < 1e-12) | on_road)
    heights = _steadied(heights, doubts, mean_slope - heights * mean_nearness)
    raised = Beams(np.arctan(mean_slope - heights * mean_nearness), heights)
    level = Beams(np.arctan([np.median(slopes[each]) for each in members]), np.zeros(len(members)))
    raised_error, level_error = (np.quantile(np.abs(each.errors(points, rings)), 0.75) for each in (raised, level))
    return raised if HEIGHT_GAIN * raised_error < level_error else level


def find_beams(sweeps: Sequence[Points]) -> Beams:
    """The beams, from the top down, of sweeps whose rings are not known. Raises `ValueError` if they form none."""
    points = np.concatenate(sweeps)
    points = points[np.random.default_rng(0).permutation(len(points))[:SAMPLE]]
    rings = _strongest_lines(points)
    if (rings >= 0).mean() < 0.7 or rings.max() >= MOST_LINES:
        raise ValueError(NO_RINGS)
    beams = fit_beams(points[rings >= 0], rings[rings >= 0])
    for _ in range(2):
        beams = fit_beams(points, _distinct(beams, points).nearest(points))
    beams = beams.top_down()
    while (spare := _spare_beam(beams, sweeps)) is not None:
        beams = Beams(np.delete(beams.elevations, spare), np.delete(beams.heights, spare))
        for _ in range(3):
            beams = fit_beams(points, beams.nearest(points))
        beams = beams.top_down()
    return beams


def sharpness(points: Points) -> float:
    """How well the points gather on rings: the chance that two have nearly one elevation, as seen from the best height.

    It fits no beams, so it cannot be raised by fitting more of them.
    """
    counts = (np.convolve(np.bincount(bins - bins.min()), SMOOTHING) for bins in _bins(points, HEIGHTS[::5]))
    return max(float(each @ each) for each in counts) / len(points) ** 2


def looks_all_round(points: Points) -> bool:
    """Whether the points cover most azimuths, as those of a spinning lidar do."""
    return len(np.unique(_sectors(points, SECTORS))) > 0.6 * SECTORS


def _sectors(points: Points, count: int) -> Integer[np.ndarray, " N"]:
    return (azimuths_of(points) / math.tau % 1 * count).astype(int) % count


def _lines(points: Points) -> tuple[Float64[np.ndarray, " N"], Float64[np.ndarray, " N"]]:
    nearness = 1 / radii_of(points).astype(np.float64).clip(min=1e-3)
    return nearness, points[:, 2] * nearness


def _fit_line(nearness: Float64[np.ndarray, " N"], slopes: Float64[np.ndarray, " N"]) -> tuple[float, ...]:
    """Least squares without the outliers: both means, the height, the variance of the nearness, and the noise."""
    x, y = nearness, slopes
    for _ in range(3):
        centre, variance = (x.mean(), y.mean()), x.var()
        height = ((x - centre[0]) * (y - centre[1])).mean() / (variance + 1e-12)
        errors = np.abs(slopes - centre[1] - height * (nearness - centre[0]))
        noise = 1.48 * np.median(errors)
        x, y = nearness[errors <= 4 * noise], slopes[errors <= 4 * noise]
    return *centre, height, variance, noise


def _steadied(heights: PerBeam, doubts: PerBeam, slopes: PerBeam) -> PerBeam:
    """Draws each ring's height towards that of the nearest surer ring, unless the two clearly differ.

    A ring that meets only the road has one range, at which a higher origin and a lower angle look alike.
    """
    heights, order = heights.copy(), np.argsort(doubts)
    heights[order[0]] *= doubts[order[0]] < 0.05
    for rank, ring in enumerate(order[1:], 1):
        neighbour = heights[order[np.abs(slopes[order[:rank]] - slopes[ring]).argmin()]]
        if abs(heights[ring] - neighbour) < 6 * doubts[ring]:
            heights[ring] = neighbour + (heights[ring] - neighbour) / (1 + (doubts[ring] / HEIGHT_STEP) ** 2)
    return heights


def _bins(points: Points, heights: Float64[np.ndarray, " H"]) -> Integer[np.ndarray, "H N"]:
    """The bin of each point's elevation as seen from each height."""
    nearness, slopes = (values.astype(np.float32) for values in _lines(points))
    elevations = np.arctan(slopes - heights.astype(np.float32)[:, None] * nearness)
    return ((elevations + np.float32(math.pi / 2)) / np.float32(BIN)).astype(np.int16)


def _strongest_lines(points: Points) -> Integer[np.ndarray, " N"]:
    """A Hough transform. The line with the most votes takes its points, until few are left; those get ring −1."""
    width = math.ceil(math.pi / BIN) + 1
    bins, rows = _bins(points, HEIGHTS), np.arange(len(HEIGHTS))[:, None] * width

    def votes_of(chosen: np.ndarray) -> np.ndarray:
        return np.bincount((bins[:, chosen] + rows).ravel(), minlength=len(HEIGHTS) * width)

    nearness, slopes = _lines(points)
    rings, fullest = np.full(len(points), -1), 0
    votes = votes_of(rings < 0)
    for ring in range(MAX_RINGS):
        row, column = divmod(int((votes[:-1] + votes[1:]).argmax()), width)
        members = (rings < 0) & (bins[row] >= column - 1) & (bins[row] <= column + 2)
        if members.sum() < max(FAINTEST_RING * fullest, 10):
            break
        for _ in range(2):
            x, y, height, _, _ = _fit_line(nearness[members], slopes[members])
            height = height if abs(height) <= HEIGHTS.max() else HEIGHTS[row]
            members |= (rings < 0) & (np.abs(slopes - y - height * (nearness - x)) < RING_WIDTH * (1 + y * y))
        rings[members], fullest = ring, max(fullest, members.sum())
        votes -= votes_of(members)
    return rings


def _distinct(beams: Beams, points: Points) -> Beams:
    """Without the lines that only gathered the stragglers of a fuller ring, and so lie close beside it."""
    rings = beams.nearest(points)
    sectors = _sectors(points, SECTORS)
    counts = np.bincount(rings * SECTORS + sectors, minlength=len(beams.heights) * SECTORS).reshape(-1, SECTORS)
    totals = counts.sum(axis=1)
    first, *others = np.argsort(-totals)[: np.count_nonzero(totals)]
    kept = [first]
    for ring in others:
        own, fuller = points[rings == ring], beams.take(kept)
        beside = fuller.nearest(own)
        neighbour = kept[np.bincount(beside).argmax()]
        # True neighbours see much the same: about as many returns, in the same directions.
        alike = np.minimum(counts[ring], counts[neighbour]).sum() > max(0.6 * totals[ring], 0.3 * totals[neighbour])
        if np.median(np.abs(fuller.errors(own, beside))) > (1.8 if alike else 5) * RING_WIDTH:
            kept.append(ring)
    return beams.take(kept)


def _spare_beam(beams: Beams, sweeps: Sequence[Points]) -> int | None:
    """The fainter of two neighbours that are really one beam, if there are such. They are sorted by elevation.

    Two beams that lie close see the same things, and so return at the same azimuths. The halves of one never do.
    """
    count = len(beams.elevations)
    rings = [beams.nearest(points) for points in sweeps]
    # Beams point a little aside of each other, so in cells that are finer than their firings they might never meet.
    cells = min(FIRING_CELLS, max(np.bincount(each, minlength=1).max() for each in rings))
    seen = np.zeros((count, len(sweeps) * cells), bool)
    for index, points in enumerate(sweeps):
        seen[rings[index], index * cells + _sectors(points, cells)] = True
    totals = seen.sum(axis=1)
    together = (seen[1:] & seen[:-1]).sum(axis=1) / np.minimum(totals[1:], totals[:-1]).clip(min=1)
    together[-np.diff(beams.elevations) > CLOSE_BEAMS] *= 5  # beams that lie far apart see less alike
    if count < 2 or together.min() > 0.5:
        return None
    upper = int(together.argmin())
    return upper + int(totals[upper + 1] < totals[upper])
