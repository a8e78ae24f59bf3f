"""Measures whether a moving lidar's points were deskewed (motion compensated), and how.

Only the right timing puts the points back on sharp rings. For deskewed points without times, that also shows the
period, the direction and the start of the revolution.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from splatad_ns.drive.beams import sharpness
from splatad_ns.drive.spin import Spin
from splatad_ns.drive.timing import MOMENTS, Cloud, PosesAt, Timing
from splatad_ns.geometry.angles import wrapped

POINTS = 6000
MARGIN = 1.04
"""The factor by which a timing must be sharper than another to rule it out."""
SEAM_MARGIN = 1.25
"""Likewise for one sweep, whose few points are more easily sharpened by chance."""
POSE_STEP = 2.5e-4
"""Seconds between the poses that are looked up. Interpolating one for each point of each timing would take long."""
STARTS = tuple(np.radians(np.arange(0, 360, 30)).tolist())

Sample = Sequence[tuple[Cloud, PosesAt]]


def measure_deskewing(sample: Sample, timings: Sequence[Timing], free_start: bool) -> tuple[Timing, set[str]]:
    """The timing that suits the sweeps best, and the keys of drive.json whose values they have decided.

    The first of the `timings` is taken unless the points rule it out. At most one is raw. With `free_start`, a
    revolution may also start between their azimuths.
    """
    timing, decided = _best_timing(sample, timings, free_start)
    needed = 2 if len(sample) > 3 else 1
    if timing.deskewed and free_start and sum(_has_another_seam(timing, *sweep) for sweep in sample) >= needed:
        timing, decided = _best_timing(sample[:1], timings, free_start)
        return replace(timing, seam_wanders=timing.deskewed), decided
    return timing, decided


def as_fired(timing: Timing, cloud: Cloud, poses: PosesAt) -> Cloud:
    """The cloud with a time for each point, and each point in the frame that the sensor had then."""
    return (_own_seam(timing, cloud, poses)[0] if timing.seam_wanders else timing).undo(cloud, poses)


def _best_timing(sample: Sample, timings: Sequence[Timing], free_start: bool) -> tuple[Timing, set[str]]:
    raw = next((timing for timing in timings if not timing.deskewed), None)
    candidates = [timing for timing in timings if timing.deskewed]
    total = sum(len(cloud.points) for cloud, _ in sample)
    if not candidates or total == 0:
        return timings[0], set()
    reach = 1.5 * max(*(each.period for each in candidates), *(np.abs(cloud.span or 0).max() for cloud, _ in sample))
    small = [(_subsampled(cloud, POINTS / total), _tabled(poses, reach)) for cloud, poses in sample]

    @functools.cache
    def score(timing: Timing) -> float:
        points = np.concatenate([timing.undo(cloud, poses).points for cloud, poses in small])
        return sharpness(points) if len(points) else 0.0

    leaders = []
    for key in ("period", "moment") if free_start else ():
        for value in dict.fromkeys(getattr(each, key) for each in candidates):
            leaders.append(max((each for each in candidates if getattr(each, key) == value), key=score))
    candidates += [_refined(leader, score) for leader in dict.fromkeys(leaders)]
    best, decided = max(candidates, key=score), set()
    if raw and score(best) > MARGIN * score(raw):
        decided.add("compensated")
    elif raw:
        typical = float(np.median([score(each) for each in candidates]))
        if score(raw) > min(MARGIN * score(best), MARGIN**3 * typical):
            return raw, {"compensated"}
        if raw is timings[0]:
            return raw, set()

    close = [each for each in candidates if MARGIN * score(each) >= score(best)]
    decided |= {key for key, differ in DIFFERENCES.items() if not any(differ(best, other) for other in close)}
    # Among timings that fit about as well, the usual values are taken.
    usual = candidates[0]
    close = [each for each in close if each.moment in (None, *MOMENTS.values())] or close
    close = [each for each in close if each.moment == usual.moment] or close
    close = [each for each in close if each.period == usual.period] or close
    close = [each for each in close if each.spin == usual.spin and "start_azimuth_deg" not in decided] or close
    return max(close, key=score), decided


def _has_another_seam(timing: Timing, cloud: Cloud, poses: PosesAt) -> bool:
    own, gain = _own_seam(timing, cloud, poses)
    return gain > SEAM_MARGIN and _starts_differ(own, timing)


def _own_seam(timing: Timing, cloud: Cloud, poses: PosesAt) -> tuple[Timing, float]:
    """The timing with the start that suits this sweep best, and the factor by which that makes it sharper."""
    if timing.spin is None or timing.spin.start_azimuth is None or len(cloud.points) < POINTS / 2:
        return timing, 1.0
    small, tabled = _subsampled(cloud, POINTS / 2 / len(cloud.points)), _tabled(poses, 1.5 * timing.period)
    score = functools.cache(lambda each: sharpness(each.undo(small, tabled).points))
    others = (replace(timing, spin=Spin(timing.spin.clockwise, start)) for start in STARTS)
    best = _refined(max([timing, *others], key=score), score)
    return best, score(best) / score(timing)


def _starts_differ(first: Timing, second: Timing) -> bool:
    starts = [spin.start_azimuth for spin in (first.spin, second.spin) if spin and spin.start_azimuth is not None]
    return len(starts) == 2 and abs(wrapped(starts[0] - starts[1])) > math.radians(45)


DIFFERENCES: dict[str, Callable[[Timing, Timing], bool]] = {
    "period": lambda a, b: a.period != b.period,
    "clockwise": lambda a, b: bool(a.spin and b.spin and a.spin.clockwise != b.spin.clockwise),
    "start_azimuth_deg": _starts_differ,
    "compensated_to": lambda a, b: a.moment is not None and b.moment is not None and abs(a.moment - b.moment) > 0.4,
}


def _refined(timing: Timing, score: Callable[[Timing], float]) -> Timing:
    """The timing with the start of its revolution found to about a degree."""
    for step in np.radians([15, 8, 4, 2, 1]).tolist():
        if (spin := timing.spin) and spin.start_azimuth is not None:
            spins = [Spin(spin.clockwise, wrapped(spin.start_azimuth + side * step)) for side in (-1, 1)]
            timing = max([timing, *(replace(timing, spin=each) for each in spins)], key=score)
    return timing


def _subsampled(cloud: Cloud, share: float) -> Cloud:
    """A random share of the points, in the file's order, and with the earliest and the latest."""
    kept = np.random.default_rng(0).random(len(cloud.points)) < share
    if cloud.span and cloud.offsets is not None:
        kept[[cloud.offsets.argmin(), cloud.offsets.argmax()]] = True
    return Cloud(cloud.points, cloud.offsets).take(kept)


def _tabled(poses: PosesAt, reach: float) -> PosesAt:
    steps = math.ceil(reach / POSE_STEP)
    table = poses(np.arange(-steps, steps + 1) * POSE_STEP)
    return lambda offsets: table[(np.rint(offsets / POSE_STEP).astype(int) + steps).clip(0, 2 * steps)]
