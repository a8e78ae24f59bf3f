"""Fits to a lidar's sweeps whatever `drive.json` leaves out of its model."""

import math
import warnings
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from splatad_ns.drive.beams import Beams, find_beams, fit_beams
from splatad_ns.drive.drive_json import schema
from splatad_ns.drive.drive_json.document import Frame
from splatad_ns.drive.drive_json.points import Cloud, Clouds
from splatad_ns.drive.limits import LONGEST_TURN
from splatad_ns.drive.selection import spread
from splatad_ns.drive.sensors import Lidar
from splatad_ns.drive.spin import (
    SEAM_SCATTER,
    Ringed,
    Spin,
    azimuth_step,
    spin_from_order,
    spin_from_seams,
    spin_from_sharpness,
    spin_rate,
)

USUAL_PERIOD, PERIODS = 0.1, (0.02, 0.21)
"""Seconds per turn. Sweeps that come more or less often than any lidar turns do not tell its period."""
FITTED_SWEEPS, SEAM_PAIRS = 4, 12
FINEST_STEP = math.radians(0.01)


def fit_lidar(clouds: Clouds, frames: list[Frame], ring_count: int) -> tuple[Lidar, Spin | None]:
    """The lidar, and the spin that dates its points if they have no times. Raises `ValueError` if none fits."""
    entry = clouds.entry
    # The sweeps at the two ends may reach beyond the poses.
    chosen = spread(frames[1:-1] if len(frames) > 2 else frames, FITTED_SWEEPS)
    stored = [(clouds.returns(frame), frame.time) for frame in chosen]
    period, timed = entry.period or _period(frames), stored[0][0].offsets is not None

    spin = None if timed else _spin_before_rings(clouds, stored, period)
    sample = [clouds.as_fired(cloud, time, spin, period) for cloud, time in stored]
    if spin and clouds.compensated:  # until there are beams, the points near the seam may be dated a turn wrong
        reach, middle = (0.5 - 1.5 * SEAM_SCATTER / math.tau) * period, clouds.middle(None, period)
        sample = [cloud.take(np.abs(np.asarray(cloud.offsets) - middle) < reach) for cloud in sample]
    beams = _beams(entry, sample, ring_count)
    ringed = [cloud.ringed(beams) for cloud in sample]
    clockwise = entry.clockwise
    if not timed:
        if spin is None:
            spin = _completed(clouds, spin_from_seams(_pairs(clouds, frames, beams, period), len(beams.elevations)))
        clockwise = spin.clockwise
    elif entry.period is None or clockwise is None:
        rate = spin_rate([(p, np.asarray(c.offsets), rings) for c, (p, rings) in zip(sample, ringed, strict=True)])
        period, clockwise = entry.period or math.tau / abs(rate), rate < 0 if clockwise is None else clockwise
    step = math.radians(entry.azimuth_step_deg) if entry.azimuth_step_deg else azimuth_step(ringed)
    if step < FINEST_STEP or (timed and period > LONGEST_TURN):
        raise ValueError(f"it would turn in {period:.3g} s, by steps of {math.degrees(step):.3g}°")
    table = tuple(beams.elevations.tolist()), tuple(beams.heights.tolist())
    return Lidar(entry.name, clouds.mount, *table, step, period, clockwise, entry.divergence, entry.max_range), spin


def _period(frames: list[Frame]) -> float:
    intervals = [(later.time - earlier.time) / (later.number - earlier.number) for earlier, later in pairwise(frames)]
    period = float(np.median(intervals or [USUAL_PERIOD]))
    return period if PERIODS[0] <= period <= PERIODS[1] else USUAL_PERIOD


def _spin_before_rings(clouds: Clouds, stored: list[tuple[Cloud, float]], period: float) -> Spin | None:
    """`None` if only the seams can tell, which takes the rings."""
    entry = clouds.entry
    if entry.clockwise is not None and entry.start_azimuth_deg is not None:
        return Spin(entry.clockwise, math.radians(entry.start_azimuth_deg))
    if spin := spin_from_order([cloud.points for cloud, _ in stored]):
        return _completed(clouds, spin)
    if not clouds.compensated:
        return None
    thinned = [(cloud.take(slice(None, None, len(cloud.points) // 3000 | 1)), time) for cloud, time in stored]
    return _completed(
        clouds, spin_from_sharpness(lambda s: [clouds.as_fired(*each, s, period).points for each in thinned])
    )


def _completed(clouds: Clouds, fitted: Spin | None) -> Spin:
    """What the file states comes first, then what was fitted, then what most lidars do."""
    entry = clouds.entry
    if fitted is None or entry.clockwise not in (None, fitted.clockwise):
        fitted = Spin(bool(clouds.mount[2, 2] > 0), math.atan2(-clouds.mount[0, 1], -clouds.mount[0, 0]))
        guesses = ["spin clockwise"] * (entry.clockwise is None) + ["start at the rear"] * (
            entry.start_azimuth_deg is None
        )
        warnings.warn(
            f"The points of {entry.name} have no times, and its sweeps do not show how it spins, so it is taken to "
            f"{' and '.join(guesses)}. To be sure, give clockwise and start_azimuth_deg in drive.json.",
            stacklevel=2,
        )
    start = fitted.start_azimuth if entry.start_azimuth_deg is None else math.radians(entry.start_azimuth_deg)
    return Spin(fitted.clockwise if entry.clockwise is None else entry.clockwise, start)


def _beams(entry: schema.LidarEntry, sample: list[Cloud], ring_count: int) -> Beams:
    if entry.elevations_deg:
        return Beams(np.radians(entry.elevations_deg), np.array(entry.heights or [0.0] * len(entry.elevations_deg)))
    points = np.concatenate([cloud.points for cloud in sample])
    if not len(points):
        raise ValueError("it has no returns")
    if sample[0].rings is None:
        return find_beams(points)
    return fit_beams(points, np.concatenate([np.asarray(cloud.rings) for cloud in sample]), ring_count)


def _pairs(clouds: Clouds, frames: list[Frame], beams: Beams, period: float) -> Iterator[list[Ringed]]:
    consecutive = [(first, second) for first, second in pairwise(frames) if second.time - first.time < 1.5 * period]
    for pair in spread(consecutive, SEAM_PAIRS):
        yield [clouds.returns(frame).ringed(beams) for frame in pair]
