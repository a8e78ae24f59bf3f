"""A lidar of `drive.json` and its sweeps. Whatever the file leaves out of the lidar's model is fitted to them."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from splatad_ns.drive.beams import Beams, find_beams, fit_beams
from splatad_ns.drive.drive_json import BAD_FILE, schema
from splatad_ns.drive.drive_json.document import Document, Frame
from splatad_ns.drive.drive_json.points import Cloud, Clouds
from splatad_ns.drive.drops import Dropped, sweep_from_points
from splatad_ns.drive.log import LogError, SweepCapture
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
from splatad_ns.drive.sweep import Sweep
from splatad_ns.drive.trajectory import Trajectory

USUAL_PERIOD, PERIODS = 0.1, (0.02, 0.21)
"""Seconds per turn. Sweeps that come more or less often than any lidar turns do not tell its period."""
FITTED_SWEEPS, SEAM_PAIRS = 4, 12
FINEST_STEP = math.radians(0.01)


@dataclass(frozen=True)
class _Survey:
    """What reading every file once has shown."""

    spans: list[tuple[float, float] | None]
    """Of each sweep's point times, if the files have any."""
    ring_count: int
    """0 if the files have no rings."""
    brightest: float


def read_sweeps(document: Document, entry: schema.LidarEntry, ego: Trajectory) -> list[SweepCapture]:
    frames = document.frames(entry.name, entry.sweeps)
    if not frames:
        return []
    clouds = Clouds(document, entry, ego)
    survey = _survey(clouds, frames)
    try:
        lidar, spin = _fit(clouds, frames, survey)
    except LogError:
        raise
    except ValueError as error:
        raise LogError(
            f"{document.path}: no model fits {entry.name}, since {error}. Check its points_in, compensated and "
            "ego_from_sensor, or give its elevations_deg, azimuth_step_deg and period."
        ) from error
    scale = entry.intensity_scale or next(top for top in (1, 255, survey.brightest) if survey.brightest <= top)
    middles = [clouds.middle(span, lidar.period) for span in survey.spans]
    return [
        SweepCapture(
            lidar, frame.number, frame.time + middle, partial(_load, clouds, frame, lidar, spin, middle, scale)
        )
        for frame, middle in zip(frames, middles, strict=True)
    ]


def _load(clouds: Clouds, frame: Frame, lidar: Lidar, spin: Spin | None, middle: float, scale: float) -> Sweep:
    cloud = clouds.as_fired(clouds.stored(frame.path, frame.time), frame.time, spin, lidar.period)
    beams = Beams(np.array(lidar.elevations), np.array(lidar.heights))
    if spin and clouds.compensated:
        cloud = clouds.settle_seam(cloud, frame.time, beams, lidar.period)
    assert cloud.offsets is not None
    points, rings = _ringed(cloud, beams)
    intensities = np.zeros(len(points)) if cloud.intensities is None else (cloud.intensities / scale).clip(0, 1)
    extent, dropped = clouds.entry.ego_extent, _dropped(clouds, frame, middle)
    return sweep_from_points(lidar, points, cloud.offsets - middle, rings, intensities, extent, dropped=dropped)


def _dropped(clouds: Clouds, frame: Frame, middle: float) -> Dropped | None:
    if frame.entry.dropped is None:
        return None
    cloud = clouds.stored(path := clouds.document.file(frame.entry.dropped), frame.time, "sensor")
    if cloud.rings is None or cloud.offsets is None:
        raise LogError(f"{path} lists dropped rays without a ring and a time for each. {BAD_FILE}")
    return cloud.rings, cloud.offsets - middle, np.arctan2(cloud.points[:, 1], cloud.points[:, 0])


def _survey(clouds: Clouds, frames: list[Frame]) -> _Survey:
    spans, ring_count, brightest, first_columns, entry = [], 0, 0.0, None, clouds.entry
    counts = []
    for frame in frames:
        cloud, dropped = clouds.stored(frame.path, frame.time), _dropped(clouds, frame, 0.0)
        if not len(cloud.points) and dropped is None:
            raise LogError(f"{frame.path} has no points. {BAD_FILE}")
        columns = [name for name, column in vars(cloud).items() if column is not None]
        if columns != (first_columns := first_columns or columns):
            raise LogError(f"{frame.path} and {frames[0].path.name} differ in their columns. {BAD_FILE}")
        rings = np.concatenate([[-1], () if cloud.rings is None else cloud.rings, dropped[0] if dropped else ()])
        ring_count = max(ring_count, int(rings.max()) + 1)
        if entry.elevations_deg and ring_count > len(entry.elevations_deg):
            raise LogError(
                f"{frame.path} has ring {ring_count - 1}, but drive.json gives {entry.name} only "
                f"{len(entry.elevations_deg)} elevations. Give one for each ring, from ring 0."
            )
        counts.append(len(cloud.points))
        brightest = max(brightest, 0 if cloud.intensities is None else cloud.intensities.max(initial=0))
        timed = cloud.offsets is not None and len(cloud.offsets) > 0
        spans.append((float(np.min(cloud.offsets)), float(np.max(cloud.offsets))) if timed else None)  # type: ignore[arg-type]
    if cloud.intensities is None:
        warnings.warn(f"The sweeps of {entry.name} have no intensities; 0 stands for them.", stacklevel=2)
    # These files have no header that would show them to be cut short.
    usual = np.median(counts)
    if thin := [f for f, n in zip(frames, counts, strict=True) if n < 0.7 * usual and f.path.suffix.lower() == ".bin"]:
        raise LogError(
            f"{thin[0].path} seems truncated: it has under 70% of the {usual:,.0f} points that its sensor's sweeps "
            "usually have. Replace it, take it out of drive.json, or, if it is whole, store the sweeps as .npy."
        )
    return _Survey(spans, ring_count, brightest)


def _fit(clouds: Clouds, frames: list[Frame], survey: _Survey) -> tuple[Lidar, Spin | None]:
    """The lidar, and the spin that dates its points if they have no times."""
    entry = clouds.entry
    # The sweeps at the two ends may reach beyond the poses.
    chosen = spread(frames[1:-1] if len(frames) > 2 else frames, FITTED_SWEEPS)
    stored = [(clouds.stored(frame.path, frame.time), frame.time) for frame in chosen]
    period, timed = entry.period or _period(frames), stored[0][0].offsets is not None

    spin = None if timed else _spin_before_rings(clouds, stored, period)
    sample = [clouds.as_fired(cloud, time, spin, period) for cloud, time in stored]
    if spin and clouds.compensated:  # until there are beams, the points near the seam may be dated a turn wrong
        reach, middle = (0.5 - 1.5 * SEAM_SCATTER / math.tau) * period, clouds.middle(None, period)
        sample = [cloud.take(np.abs(np.asarray(cloud.offsets) - middle) < reach) for cloud in sample]
    beams = _beams(entry, sample, survey.ring_count)
    ringed = [_ringed(cloud, beams) for cloud in sample]
    clockwise = entry.clockwise
    if not timed:
        if spin is None:
            spin = _completed(clouds, spin_from_seams(_pairs(clouds, frames, beams, period), len(beams.elevations)))
        clockwise = spin.clockwise
    elif entry.period is None or clockwise is None:
        rate = spin_rate([(p, np.asarray(c.offsets), rings) for c, (p, rings) in zip(sample, ringed, strict=True)])
        period, clockwise = entry.period or math.tau / abs(rate), rate < 0 if clockwise is None else clockwise
    step = math.radians(entry.azimuth_step_deg) if entry.azimuth_step_deg else azimuth_step(ringed)
    if step < FINEST_STEP or (timed and period > 1):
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


def _ringed(cloud: Cloud, beams: Beams) -> Ringed:
    return cloud.points, beams.nearest(cloud.points) if cloud.rings is None else cloud.rings


def _pairs(clouds: Clouds, frames: list[Frame], beams: Beams, period: float) -> Iterator[list[Ringed]]:
    consecutive = [(first, second) for first, second in pairwise(frames) if second.time - first.time < 1.5 * period]
    for pair in spread(consecutive, SEAM_PAIRS):
        yield [_ringed(clouds.stored(frame.path, frame.time), beams) for frame in pair]
