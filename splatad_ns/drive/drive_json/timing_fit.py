"""Settles how a lidar's points are dated and deskewed: by what `drive.json` gives, or else by what the sweeps show,
or else by what most lidars do."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise, product

from splatad_ns.drive.deskewing import STARTS, measure_deskewing
from splatad_ns.drive.drive_json.document import Frame
from splatad_ns.drive.drive_json.points import Clouds, interval_of
from splatad_ns.drive.drive_json.schema import LidarEntry
from splatad_ns.drive.limits import PERIODS
from splatad_ns.drive.selection import spread
from splatad_ns.drive.spin import Ringed, Spin, spin_from_order, spin_from_seams
from splatad_ns.drive.timing import MOMENTS, Cloud, Timing

USUAL_PERIOD, COMMON_PERIODS = 0.1, (0.05, 0.1, 0.2)
TRIED_MOMENTS = (0.5, 0.0, 1.0, 0.25, 0.75)
SEAM_PAIRS = 12

TimingFit = tuple[Timing, set[str]]
"""A timing, and the keys of drive.json whose values the sweeps have shown."""


def fit_timing(clouds: Clouds, frames: list[Frame], sample: Sequence[tuple[Frame, Cloud]], moves: bool) -> TimingFit:
    """Fits as much of the timing as can be told before the beams are known. `moves` is whether the vehicle does."""
    entry, timed = clouds.entry, clouds.time_column is not None
    periods = [entry.period] if entry.period else [USUAL_PERIOD] if timed else _periods(frames)
    ordered = None if timed else spin_from_order([cloud.points for _, cloud in sample])
    spins = [None] if timed else _spins(clouds, ordered)
    stamp = MOMENTS[entry.time_marks] if entry.time_marks else None if timed else MOMENTS["middle"]
    stamp_is_open = not timed and entry.time_marks is None

    # Rings show the moment of deskewing alone. A sweep is dated by that moment unless the log says otherwise.
    deskewed = [
        Timing(period, spin, moment if stamp_is_open and moment is not None else stamp, True, moment)
        for period, spin, moment in product(periods, spins, _moments(entry, stamp_is_open))
    ]
    raw = Timing(periods[0], spins[0], stamp)
    if entry.compensated_to or entry.compensated is not None:
        timings = [raw] if entry.compensated is False else deskewed
    else:
        timings = [*deskewed, raw] if entry.points_in == "world" else [raw, *deskewed]
    sweeps = [(cloud, clouds.poses(frame)) for frame, cloud in sample] if moves and len(timings) > 1 else []
    timing, measured = measure_deskewing(sweeps, timings, free_start=entry.start_azimuth_deg is None)
    if timed:
        measured |= {"period", "clockwise"} | ({"time_marks"} if clouds.clock != "own" else set())
    elif "compensated_to" in measured and entry.compensated_to in (None, "time"):
        measured.add("time_marks")
    if timing.spin == ordered:
        measured |= {"clockwise", "start_azimuth_deg"}
    if len(periods) == 1 and len(frames) > 1:
        measured.add("period")
    return timing, measured


def with_seams(
    fit: TimingFit, entry: LidarEntry, frames: list[Frame], load: Callable[[Frame], Ringed], rings: int
) -> TimingFit:
    """Improves a fit by the seam at which raw sweeps run on into each other, with no revolution lost between them."""
    timing, measured = fit
    keys, interval = {"period", "clockwise", "start_azimuth_deg"}, interval_of(frames)
    open_keys = [key for key in keys - measured if getattr(entry, key) is None]
    if not timing.spin or timing.deskewed or not open_keys or interval > PERIODS[1]:
        return fit
    consecutive = [pair for pair in pairwise(frames) if pair[1].time - pair[0].time < 1.5 * interval]
    spin = spin_from_seams((list(map(load, pair)) for pair in spread(consecutive, SEAM_PAIRS)), rings)
    if spin is None or entry.clockwise not in (None, spin.clockwise):
        return fit
    if "clockwise" in measured:  # the order of the points is surer
        spin = timing.spin
    elif entry.start_azimuth_deg is not None:
        spin = replace(spin, start_azimuth=timing.spin.start_azimuth)
    return replace(timing, period=entry.period or interval, spin=spin), measured | keys


def timing_values(timing: Timing, clouds: Clouds) -> Iterator[tuple[str, str]]:
    """A timing in words, by the keys of drive.json. The period and the direction are part of the lidar's model."""
    if timing.spin:
        start = None if timing.seam_wanders else timing.spin.start_azimuth
        yield "start_azimuth_deg", "each sweep's own" if start is None else f"{math.degrees(start):z.0f}°"
    if timing.stamp is not None or clouds.clock == "own":
        yield "time_marks", "middle" if timing.stamp is None else _named(timing.stamp)
    yield "compensated", str(timing.deskewed).lower()
    if timing.deskewed and clouds.entry.points_in != "world":
        yield "compensated_to", "the sweep's time" if timing.moment is None else _named(timing.moment)


def _named(moment: float) -> str:
    return next((name for name, share in MOMENTS.items() if share == moment), f"{moment:.0%} through the revolution")


def _periods(frames: list[Frame]) -> list[float]:
    """Possible periods, the likeliest first. Sweeps are whole revolutions apart, or dated by another sensor."""
    interval = interval_of(frames)
    whole = [interval / count for count in range(1, 7) if PERIODS[0] <= interval / count <= PERIODS[1]]
    common = [period for period in COMMON_PERIODS if period < 1.1 * interval]
    if any(abs(period / each - 1) < 0.05 for period in whole for each in COMMON_PERIODS):
        periods = whole
    else:
        periods = [*whole[:2], *common] or [USUAL_PERIOD]
    return sorted(periods, key=lambda period: abs(math.log(period / USUAL_PERIOD)))


def _spins(clouds: Clouds, ordered: Spin | None) -> list[Spin | None]:
    """Possible spins, the likeliest first: by the order of the points, or else clockwise from the vehicle's rear."""
    entry, extrinsics = clouds.entry, clouds.ego_from_sensor
    if ordered and entry.clockwise in (None, ordered.clockwise) and None in (entry.clockwise, entry.start_azimuth_deg):
        return [ordered]
    upright, rear = bool(extrinsics[2, 2] > 0), math.atan2(-extrinsics[0, 1], -extrinsics[0, 0])
    ways = [upright, not upright] if entry.clockwise is None else [entry.clockwise]
    given = entry.start_azimuth_deg
    starts = [rear + angle for angle in STARTS] if given is None else [math.radians(given)]
    return [Spin(way, start) for way in ways for start in starts]


def _moments(entry: LidarEntry, stamp_is_open: bool) -> Sequence[float | None]:
    """The moments to which the points may have been deskewed. `None` is the sweep's time."""
    if entry.compensated_to in MOMENTS:
        return [MOMENTS[entry.compensated_to or ""]]
    if stamp_is_open:
        return TRIED_MOMENTS
    return [None] if entry.compensated_to or entry.points_in == "world" else [None, *TRIED_MOMENTS]
