"""Fits to a lidar's sweeps whatever `drive.json` leaves out, and holds the result to what lidars can be."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float64, Integer

from splatad_ns.drive.beams import HEIGHTS, NO_RINGS, RING_WIDTH, Beams, find_beams, fit_beams, looks_all_round
from splatad_ns.drive.compensation import as_fired
from splatad_ns.drive.drive_json.document import Frame
from splatad_ns.drive.drive_json.points import Clouds
from splatad_ns.drive.drive_json.timing_fit import fit_timing, timing_values, valuer, with_seams
from splatad_ns.drive.ego_returns import ego_extent
from splatad_ns.drive.limits import LONGEST_TURN
from splatad_ns.drive.motion import to_parent
from splatad_ns.drive.provenance import Value, model_values
from splatad_ns.drive.ring_order import CRISP, beams_of_runs
from splatad_ns.drive.selection import spread
from splatad_ns.drive.sensors import Lidar
from splatad_ns.drive.spin import azimuth_step, spin_rate
from splatad_ns.drive.timing import Cloud, Timing

MOVING_SWEEPS, STANDING_SWEEPS = 4, 2
STANDING, MOVING = 0.005, 0.05
"""Metres by which a tenth of a second moves a point 10 m away."""
FINEST_STEP = math.radians(0.01)
WIDEST_RING = math.radians(0.4)
"""The spread of a ring's elevations that errors in the poses can explain."""
FEWEST_RETURNS = 30
"""Of a ring in the sample, unless no sweep has so many."""


@dataclass(frozen=True, eq=False)
class LidarFit:
    lidar: Lidar
    timing: Timing
    ring_numbers: Integer[np.ndarray, " B"] | None
    """Each beam's number in the files, in rising order; `None` if rings are told by elevation."""
    ego_extent: tuple[float, float, float]
    values: tuple[Value, ...]


def fit_lidar(clouds: Clouds, frames: list[Frame], ring_counts: Integer[np.ndarray, "F B"]) -> LidarFit:
    """`ring_counts` has each sweep's returns by ring number. Raises `ValueError` if no lidar fits."""
    entry, motions = clouds.entry, _motions(clouds, frames)
    moves = bool(motions.max() > MOVING)
    moving, standing = _sample(frames, motions)
    chosen = _with_every_ring([*moving, *standing], frames, ring_counts if not entry.elevations_deg else None)
    stored = {frame.number: (frame, clouds.returns(frame)) for frame in chosen}
    fit = fit_timing(clouds, frames, [stored[frame.number] for frame in (*moving, *standing)], moves)
    fired = [as_fired(fit.timing, cloud, clouds.poses(frame)) for frame, cloud in stored.values()]
    if not any(len(cloud.points) for cloud in fired) and not entry.elevations_deg:
        raise ValueError("it has no returns")

    still = fired[len(moving) : len(moving) + len(standing)] if fit.timing.compensated else []
    beams, numbers = _beams(clouds, [fit.timing.off_the_seam(cloud) for cloud in fired], still)
    fired = [cloud.renumbered(numbers) for cloud in fired]
    fit = with_seams(fit, clouds, frames, beams, lambda frame: clouds.returns(frame).renumbered(numbers).ringed(beams))
    ringed, timing = [cloud.ringed(beams) for cloud in fired], fit.timing
    period, clockwise = timing.period, timing.spin.clockwise if timing.spin else entry.clockwise
    if not timing.spin and (entry.period is None or clockwise is None):
        rate = spin_rate([(p, np.asarray(c.offsets), rings) for c, (p, rings) in zip(fired, ringed, strict=True)])
        period, clockwise = entry.period or math.tau / abs(rate), rate < 0 if clockwise is None else clockwise
    step = math.radians(entry.azimuth_step_deg) if entry.azimuth_step_deg else azimuth_step(ringed)
    if step < FINEST_STEP or period > LONGEST_TURN:
        raise ValueError(f"it would turn in {period:.3g} s, by steps of {math.degrees(step):.3g}°")
    table = tuple(beams.elevations.tolist()), tuple(beams.heights.tolist())
    lidar = Lidar(entry.name, clouds.mount, *table, step, period, bool(clockwise), entry.divergence, entry.max_range)

    extent, values = entry.ego_extent, []
    if extent is None and moves and not clouds.lists_drops:
        extent = ego_extent([cloud.points for cloud in fired[: len(moving)]], clouds.mount)
    if extent:
        shown = " × ".join(f"{side:.2f}" for side in extent)
        values.append(Value("ego_extent", f"{shown} m", "measured" if entry.ego_extent is None else "given"))
    fit = replace(fit, measured=fit.measured | {"elevations_deg", "azimuth_step_deg"})
    fit = replace(fit, measured=fit.measured | (set() if entry.elevations_deg else {"heights"}))
    value = valuer(fit, clouds, moves)
    model = [value(key, shown) for key, shown in model_values(lidar).items()]
    model = [each._replace(matters=False) if each.key == "heights" else each for each in model]
    values = [*model, *timing_values(fit, clouds, moves), *clouds.values, *values]
    return LidarFit(lidar, replace(timing, period=period), numbers, extent or (0.0, 0.0, 0.0), tuple(values))


def _motions(clouds: Clouds, frames: list[Frame]) -> Float64[np.ndarray, " F"]:
    """Metres by which a tenth of a second around each sweep moves a point 10 m ahead of the vehicle or behind it."""
    times, ends = np.array([frame.time for frame in frames]), np.array([[[10.0, 0, 0]], [[-10.0, 0, 0]]])
    before, after = (to_parent(clouds.ego.at(times + side), ends) for side in (-0.05, 0.05))
    return np.linalg.norm(after - before, axis=2).max(axis=0)


def _sample(frames: list[Frame], motions: Float64[np.ndarray, " F"]) -> tuple[list[Frame], list[Frame]]:
    """Fast sweeps, which show the timing, and standing ones, which show the beams whatever the timing is."""
    inner = list(zip(frames, motions, strict=True))
    if len(frames) > 2 and motions[1:-1].max() > motions.max() / 2:  # those at the ends may reach beyond the poses
        inner = inner[1:-1]
    fast = spread([frame for frame, motion in inner if motion >= motions.max() / 2], MOVING_SWEEPS)
    standing = [frame for frame, motion in inner if motion < STANDING and frame not in fast]
    return fast, spread(standing, STANDING_SWEEPS)


def _with_every_ring(
    chosen: list[Frame], frames: list[Frame], counts: Integer[np.ndarray, "F B"] | None
) -> list[Frame]:
    """A beam that points at the sky may return in few sweeps."""
    if counts is None:
        return chosen
    places, wanted = [frames.index(frame) for frame in chosen], np.minimum(counts.max(axis=0), FEWEST_RETURNS)
    while len(lacking := np.flatnonzero(counts[places].sum(axis=0) < wanted)):
        places.append(int(counts[:, lacking[0]].argmax()))
    return [frames[place] for place in places]


def _beams(
    clouds: Clouds, sample: Sequence[Cloud], standing: Sequence[Cloud]
) -> tuple[Beams, Integer[np.ndarray, " B"] | None]:
    """And their numbers in the files, if those tell the rings."""
    entry = clouds.entry
    if entry.elevations_deg:
        count = len(entry.elevations_deg)
        beams = Beams(np.radians(entry.elevations_deg), np.array(entry.heights or [0.0] * count))
        return beams, np.arange(count) if clouds.ring_column else None
    if clouds.ring_column is None:
        return _found(sample, standing), None
    points, rings = np.concatenate([c.points for c in sample]), np.concatenate([np.asarray(c.rings) for c in sample])
    numbers, rings = np.unique(rings, return_inverse=True)
    beams = fit_beams(points, rings)
    if beams.spread(points, rings) > WIDEST_RING:
        beams = _found(sample, standing)
        message = f"The column {clouds.ring_column} of {entry.name} does not number its beams, and is not used."
        warnings.warn(message, stacklevel=2)
        return beams, None
    if abs(height := np.median(beams.heights)) > HEIGHTS.max():
        raise ValueError(f"its beams would leave from {height:.2f} m up its axis")
    if silent := sorted(set(range(numbers[-1])) - set(numbers.tolist())):
        warnings.warn(
            f"{entry.name} has no return with the ring {', '.join(map(str, silent[:8]))}{'…' * (len(silent) > 8)}, so "
            f"its {len(numbers)} beams are numbered from 0 without those. To keep the numbers, give elevations_deg.",
            stacklevel=2,
        )
    return beams, numbers


def _found(sample: Sequence[Cloud], standing: Sequence[Cloud]) -> Beams:
    """The beams of points without rings. Where compensation cannot be undone exactly, the rings smear, and lines are
    found between them. Then the order of the points is asked, or the sweeps that needed no compensation."""
    points, listed = (
        np.concatenate([c.points for c in sample]),
        [(c.points, c.runs) for c in sample if c.runs is not None],
    )
    by_order = beams_of_runs(listed) if len(listed) == len(sample) else None
    smeared = by_order and _usual_error(by_order, points) > CRISP
    beams = by_order if by_order and smeared else find_beams([cloud.points for cloud in sample])
    if not smeared and any(len(cloud.points) for cloud in standing) and _usual_error(beams, points) > CRISP:
        beams = find_beams([cloud.points for cloud in standing])
    # Lines can be laid through any scatter, but its points then lie as often between them as on them.
    spacing = np.median(-np.diff(beams.elevations)) if len(beams.elevations) > 1 else math.inf
    if _usual_error(beams, points) > min(0.2 * spacing, WIDEST_RING):
        raise ValueError(NO_RINGS)
    # A scanner that looks one way draws lines too, but they slant or bow.
    if not looks_all_round(points) and _usual_error(beams, points, 0.98) > 2 * RING_WIDTH:
        raise ValueError(NO_RINGS)
    return beams


def _usual_error(beams: Beams, points: Float64[np.ndarray, "N 3"], share: float = 0.5) -> float:
    """Radians from the nearest beam, within which this share of the points lies."""
    points = points[:: len(points) // 20_000 | 1]
    return float(np.quantile(np.abs(beams.errors(points, beams.nearest(points))), share))
