"""Measures whether a moving lidar's points were compensated, and how.

Only the right reading puts the points back on sharp rings. For compensated points without times, that also shows the
period, the direction and the start of the turn.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from splatad_ns.drive.beams import sharpness
from splatad_ns.drive.spin import Spin, wrapped
from splatad_ns.drive.timing import MOMENTS, Cloud, Poses, Timing

POINTS = 6000
MARGIN = 1.04
"""The factor by which a reading must be sharper than another to rule it out."""
SEAM_MARGIN = 1.25
"""Likewise for one sweep, whose few points are more easily sharpened by chance."""
POSE_STEP = 2.5e-4
"""Seconds between the poses that are looked up. Interpolating one for each point of each reading would take long."""
STARTS = tuple(np.radians(np.arange(0, 360, 30)).tolist())


class Reading(NamedTuple):
    period: float
    spin: Spin | None
    moment: float | None


@dataclass(frozen=True)
class Options:
    """What the log leaves open. The first of each is taken unless the points rule it out."""

    compensated: Sequence[bool]
    periods: Sequence[float]
    spins: Sequence[Spin | None]
    moments: Sequence[float | None]
    free_start: bool
    """Whether a turn may also start between the azimuths of `spins`."""
    timing_of: Callable[[Reading], Timing]


def measure_compensation(sample: Sequence[tuple[Cloud, Poses]], options: Options) -> tuple[Timing, set[str]]:
    """The best reading, and which of compensated, period, clockwise, start and moment the points have decided."""
    timing, decided = _best_reading(sample, options)
    needed = 2 if len(sample) > 3 else 1
    if timing.compensated and options.free_start and sum(_has_another_seam(timing, *s) for s in sample) >= needed:
        timing, decided = _best_reading(sample[:1], options)
        return replace(timing, seam_wanders=timing.compensated), decided
    return timing, decided


def _best_reading(sample: Sequence[tuple[Cloud, Poses]], options: Options) -> tuple[Timing, set[str]]:
    usual = Reading(options.periods[0], options.spins[0], options.moments[0])
    raw, default = replace(options.timing_of(usual), compensated=False, moment=None), options.timing_of(usual)
    total = sum(len(cloud.points) for cloud, _ in sample)
    if True not in options.compensated or total == 0:
        return default if options.compensated[0] else raw, set()
    reach = 1.5 * max(*options.periods, *(np.abs(cloud.span or 0).max() for cloud, _ in sample))
    thinned = [(_thinned(cloud, POINTS / total), _tabled(poses, reach)) for cloud, poses in sample]

    @functools.cache
    def score(reading: Reading | None) -> float:
        timing = raw if reading is None else options.timing_of(reading)
        points = np.concatenate([timing.undo(*each).points for each in thinned])
        return sharpness(points) if len(points) else 0.0

    readings = [Reading(*each) for each in itertools.product(options.periods, options.spins, options.moments)]
    leaders = [max((r for r in readings if getattr(r, key) == value), key=score) for key, value in _values(options)]
    readings += [_refined(reading, score) for reading in dict.fromkeys(leaders) if options.free_start]
    best = max(readings, key=score)
    if False in options.compensated and score(best) <= MARGIN * score(None):
        typical = float(np.median([score(reading) for reading in readings]))
        if score(None) > MARGIN * score(best) or score(None) > MARGIN**3 * typical:
            return raw, {"compensated"}
        if not options.compensated[0]:
            return raw, set()
    decided = {"compensated"} if False in options.compensated and score(best) > MARGIN * score(None) else set()

    close = [reading for reading in readings if MARGIN * score(reading) >= score(best)]
    decided |= {key for key, differ in DIFFERENCES.items() if not any(differ(best, other) for other in close)}
    # Among readings that fit about as well, the usual values are taken.
    close = [each for each in close if each.moment in (None, *MOMENTS.values())] or close
    close = [each for each in close if each.moment == usual.moment] or close
    close = [each for each in close if each.period == usual.period] or close
    close = [each for each in close if each.spin == usual.spin and "start" not in decided] or close
    return options.timing_of(max(close, key=score)), decided


def as_fired(timing: Timing, cloud: Cloud, poses: Poses) -> Cloud:
    """With a time for each point, and in the frame that the sensor had then."""
    return (_own_seam(timing, cloud, poses)[0] if timing.seam_wanders else timing).undo(cloud, poses)


def _has_another_seam(timing: Timing, cloud: Cloud, poses: Poses) -> bool:
    own, gain = _own_seam(timing, cloud, poses)
    return gain > SEAM_MARGIN and _starts_differ(own.spin, timing.spin)


def _own_seam(timing: Timing, cloud: Cloud, poses: Poses) -> tuple[Timing, float]:
    """The timing with the start that suits this sweep best, and the factor by which that makes it sharper."""
    if timing.spin is None or timing.spin.start_azimuth is None or len(cloud.points) < POINTS / 2:
        return timing, 1.0
    thinned, tabled = _thinned(cloud, POINTS / 2 / len(cloud.points)), _tabled(poses, 1.5 * timing.period)

    @functools.cache
    def score(reading: Reading) -> float:
        return sharpness(replace(timing, spin=reading.spin).undo(thinned, tabled).points)

    given = Reading(timing.period, timing.spin, timing.moment)
    others = (given._replace(spin=replace(timing.spin, start_azimuth=start)) for start in STARTS)
    best = _refined(max([given, *others], key=score), score)
    return replace(timing, spin=best.spin), score(best) / score(given)


def _starts_differ(first: Spin | None, second: Spin | None) -> bool:
    starts = [each.start_azimuth for each in (first, second) if each and each.start_azimuth is not None]
    return len(starts) == 2 and abs(wrapped(starts[0] - starts[1])) > math.radians(45)


DIFFERENCES: dict[str, Callable[[Reading, Reading], bool]] = {
    "period": lambda a, b: a.period != b.period,
    "clockwise": lambda a, b: bool(a.spin and b.spin and a.spin.clockwise != b.spin.clockwise),
    "start": lambda a, b: _starts_differ(a.spin, b.spin),
    "moment": lambda a, b: a.moment is not None and b.moment is not None and abs(a.moment - b.moment) > 0.4,
}


def _values(options: Options) -> list[tuple[str, object]]:
    return [*(("period", each) for each in options.periods), *(("moment", each) for each in options.moments)]


def _refined(reading: Reading, score: Callable[[Reading], float]) -> Reading:
    """With the start of the turn found to about a degree."""
    for step in np.radians([15, 8, 4, 2, 1]).tolist():
        if (spin := reading.spin) and spin.start_azimuth is not None:
            spins = [Spin(spin.clockwise, wrapped(spin.start_azimuth + side * step)) for side in (-1, 1)]
            reading = max([reading, *(reading._replace(spin=each) for each in spins)], key=score)
    return reading


def _thinned(cloud: Cloud, share: float) -> Cloud:
    """In the file's order, and with its first and last time."""
    kept = np.random.default_rng(0).random(len(cloud.points)) < share
    if cloud.span and cloud.offsets is not None:
        kept[[cloud.offsets.argmin(), cloud.offsets.argmax()]] = True
    return Cloud(cloud.points, cloud.offsets).take(kept)


def _tabled(poses: Poses, reach: float) -> Poses:
    steps = math.ceil(reach / POSE_STEP)
    table = poses(np.arange(-steps, steps + 1) * POSE_STEP)
    return lambda offsets: table[(np.rint(offsets / POSE_STEP).astype(int) + steps).clip(0, 2 * steps)]
