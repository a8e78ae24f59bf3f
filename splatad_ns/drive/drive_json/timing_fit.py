"""Settles how a lidar's points are dated and compensated: by what `drive.json` gives, or else by what the sweeps show,
or else by what most lidars do."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from splatad_ns.drive.beams import Beams
from splatad_ns.drive.compensation import STARTS, Options, Reading, measure_compensation
from splatad_ns.drive.drive_json.document import Frame
from splatad_ns.drive.drive_json.points import Clouds
from splatad_ns.drive.limits import PERIODS
from splatad_ns.drive.provenance import Source, Value
from splatad_ns.drive.selection import spread
from splatad_ns.drive.spin import Ringed, Spin, spin_from_order, spin_from_seams
from splatad_ns.drive.timing import MOMENTS, Cloud, Timing

USUAL_PERIOD, COMMON_PERIODS = 0.1, (0.05, 0.1, 0.2)
SEAM_PAIRS = 12


@dataclass(frozen=True)
class TimingFit:
    timing: Timing
    measured: frozenset[str]
    """The keys of drive.json whose values the sweeps have shown."""


def fit_timing(clouds: Clouds, frames: list[Frame], sample: Sequence[tuple[Frame, Cloud]], moves: bool) -> TimingFit:
    """All that can be told before the beams are known. `moves` is whether the vehicle does in the sample."""
    entry, timed = clouds.entry, clouds.time_column is not None
    periods = [entry.period] if entry.period else [USUAL_PERIOD] if timed else _periods(frames)
    ordered = None if timed else spin_from_order([cloud.points for _, cloud in sample])
    spins = [None] if timed else _spins(clouds, ordered)
    stamp = MOMENTS[entry.time_marks] if entry.time_marks else None if timed else MOMENTS["middle"]
    stamp_is_open = not timed and entry.time_marks is None

    def timing_of(reading: Reading) -> Timing:
        # Rings show the moment of compensation alone. A sweep is dated by that moment unless the log says otherwise.
        own_stamp = reading.moment if stamp_is_open and reading.moment is not None else stamp
        return Timing(reading.period, reading.spin, own_stamp, True, reading.moment)

    compensated = True if entry.compensated_to else entry.compensated
    in_world = entry.points_in == "world"
    options = Options(
        [in_world, not in_world] if compensated is None else [compensated],
        periods,
        spins,
        _moments(clouds, stamp_is_open),
        free_start=entry.start_azimuth_deg is None,
        timing_of=timing_of,
    )
    single = len(options.compensated) == len(periods) == len(spins) == len(options.moments) == 1
    timing, decided = measure_compensation(
        [(cloud, clouds.poses(frame)) for frame, cloud in sample] if moves and not single else [], options
    )
    if not timing.compensated:
        timing = replace(timing, stamp=stamp)
    keys = {"period": "period", "clockwise": "clockwise", "start": "start_azimuth_deg", "moment": "compensated_to"}
    measured = {keys.get(name, name) for name in decided}
    if timed:
        measured |= {"period", "clockwise"} | ({"time_marks"} if clouds.clock != "own" else set())
    elif "moment" in decided and entry.compensated_to in (None, "time"):
        measured.add("time_marks")
    if timing.spin == ordered:
        measured |= {"clockwise", "start_azimuth_deg"}
    if len(periods) == 1 and len(frames) > 1:
        measured.add("period")
    return TimingFit(timing, frozenset(measured))


def with_seams(
    fit: TimingFit, clouds: Clouds, frames: list[Frame], beams: Beams, load: Callable[[Frame], Ringed]
) -> TimingFit:
    """Raw sweeps that run on into each other show the seam, and that no turn lies between them."""
    entry, timing = clouds.entry, fit.timing
    keys = {"period", "clockwise", "start_azimuth_deg"}
    if (
        not timing.spin
        or timing.compensated
        or all(key in fit.measured or getattr(entry, key) is not None for key in keys)
    ):
        return fit
    interval = _interval(frames)
    spin = (
        spin_from_seams((list(map(load, pair)) for pair in _pairs(frames)), len(beams.elevations))
        if interval <= PERIODS[1]
        else None
    )
    if spin is None or entry.clockwise not in (None, spin.clockwise):
        return fit
    if "clockwise" in fit.measured:  # the order of the points is surer
        spin = timing.spin
    elif entry.start_azimuth_deg is not None:
        spin = replace(spin, start_azimuth=timing.spin.start_azimuth)
    return TimingFit(replace(timing, period=entry.period or interval, spin=spin), fit.measured | keys)


def timing_values(fit: TimingFit, clouds: Clouds, moves: bool) -> Iterator[Value]:
    """Those beside the period and the direction, which are part of the lidar's model."""
    timing, value = fit.timing, valuer(fit, clouds, moves)
    if timing.spin:
        start = timing.spin.start_azimuth
        own = start is None or timing.seam_wanders
        yield value("start_azimuth_deg", "each sweep's own" if own else f"{math.degrees(start or 0):z.0f}°")
    if timing.stamp is not None or clouds.clock == "own":
        yield value("time_marks", _named(MOMENTS["middle"] if timing.stamp is None else timing.stamp))
    if clouds.entry.compensated_to:
        yield Value("compensated", "true", "given")
    else:
        yield value("compensated", str(timing.compensated).lower())
    if timing.compensated and clouds.entry.points_in != "world":
        shown = value("compensated_to", "the sweep's time" if timing.moment is None else _named(timing.moment))
        # A log that says compensated has said to when, unless the points disagree.
        said = shown.source == "assumed" and clouds.entry.compensated
        yield shown._replace(source="given", matters=False) if said else shown


def valuer(fit: TimingFit, clouds: Clouds, moves: bool) -> Callable[[str, str], Value]:
    """Adds its source to a key's value. No timing matters to a vehicle that stands."""

    def value(key: str, shown: str) -> Value:
        source: Source = "measured" if key in fit.measured else "assumed"
        source = source if getattr(clouds.entry, key) is None else "given"
        return Value(key, shown, source, moves and source == "assumed" and key not in ("heights", "max_range"))

    return value


def _named(moment: float) -> str:
    return next((name for name, share in MOMENTS.items() if share == moment), f"{moment:.0%} through the turn")


def _interval(frames: list[Frame]) -> float:
    intervals = [(later.time - earlier.time) / (later.number - earlier.number) for earlier, later in pairwise(frames)]
    return float(np.median(intervals or [math.inf]))


def _periods(frames: list[Frame]) -> list[float]:
    """Sweeps are whole turns apart, or else they are dated by another sensor's clock. The likeliest comes first."""
    interval = _interval(frames)
    whole = [interval / turns for turns in range(1, 7) if PERIODS[0] <= interval / turns <= PERIODS[1]]
    common = [period for period in COMMON_PERIODS if period < 1.1 * interval]
    if any(abs(period / each - 1) < 0.05 for period in whole for each in COMMON_PERIODS):
        periods = whole
    else:
        periods = [*whole[:2], *common] or [USUAL_PERIOD]
    return sorted(periods, key=lambda period: abs(math.log(period / USUAL_PERIOD)))


def _spins(clouds: Clouds, ordered: Spin | None) -> list[Spin | None]:
    """The likeliest comes first: the order of the points, or else clockwise from the vehicle's rear."""
    entry, mount = clouds.entry, clouds.mount
    if ordered and entry.clockwise in (None, ordered.clockwise) and None in (entry.clockwise, entry.start_azimuth_deg):
        return [ordered]
    upright, rear = bool(mount[2, 2] > 0), math.atan2(-mount[0, 1], -mount[0, 0])
    ways = [upright, not upright] if entry.clockwise is None else [entry.clockwise]
    given = entry.start_azimuth_deg
    starts = [rear + turn for turn in STARTS] if given is None else [math.radians(given)]
    return [Spin(way, start) for way in ways for start in starts]


def _moments(clouds: Clouds, stamp_is_open: bool) -> list[float | None]:
    """To which the points may have been compensated. `None` is the sweep's time."""
    entry, every = clouds.entry, [0.5, 0.0, 1.0, 0.25, 0.75]
    if entry.compensated_to in MOMENTS:
        return [MOMENTS[entry.compensated_to or ""]]
    if stamp_is_open:
        return [*every]
    return [None] if entry.compensated_to or entry.points_in == "world" else [None, *every]


def _pairs(frames: list[Frame]) -> list[tuple[Frame, Frame]]:
    longest = 1.5 * _interval(frames)
    return spread([pair for pair in pairwise(frames) if pair[1].time - pair[0].time < longest], SEAM_PAIRS)
