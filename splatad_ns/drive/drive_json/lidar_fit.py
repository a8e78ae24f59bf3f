"""Fits to a lidar's sweeps whatever `drive.json` leaves out, and holds the result to what lidars can be."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float64, Integer

from splatad_ns.drive.beams import Beams
from splatad_ns.drive.deskewing import as_fired
from splatad_ns.drive.drive_json.document import Frame
from splatad_ns.drive.drive_json.points import Clouds
from splatad_ns.drive.drive_json.ring_fit import fit_rings
from splatad_ns.drive.drive_json.schema import LidarEntry
from splatad_ns.drive.drive_json.timing_fit import fit_timing, timing_values, with_seams
from splatad_ns.drive.lane import ego_extent
from splatad_ns.drive.provenance import Source, Value, model_values
from splatad_ns.drive.selection import spread
from splatad_ns.drive.spin import Ringed, azimuth_step, spin_rate
from splatad_ns.drive.timing import Cloud, Timing
from splatad_ns.geometry import to_parent
from splatad_ns.sensors import Lidar
from splatad_ns.sensors.lidar import LONGEST_SWEEP

MOVING_SWEEPS, STANDING_SWEEPS = 4, 2
STANDING, MOVING = 0.005, 0.05
"""Metres by which a tenth of a second moves a point 10 m away."""
FINEST_STEP = math.radians(0.01)
SHORTEST_REACH = 45.0
"""Metres. Lidars on vehicles reach farther."""
FEWEST_RETURNS = 30
"""Of a ring in the sample, unless no sweep has so many."""

RingCounts = Integer[np.ndarray, "F B"]
"""Each sweep's returns by ring number; all 0 if the files have no rings."""


@dataclass(frozen=True, eq=False)
class LidarFit:
    lidar: Lidar
    timing: Timing
    ring_numbers: Integer[np.ndarray, " B"] | None
    """Each beam's number in the files, in rising order; `None` if rings are told by elevation."""
    ego_extent: tuple[float, float, float]
    values: tuple[Value, ...]


def fit_lidar(clouds: Clouds, frames: list[Frame], ring_counts: RingCounts, farthest: np.ndarray) -> LidarFit:
    """Fits a lidar and its timing, given each sweep's greatest range. Raises `ValueError` if none fits."""
    entry, motions = clouds.entry, motions_of(clouds, frames)
    moves = bool(motions.max() > MOVING)
    moving, standing = sample_of(frames, motions)
    chosen = _with_every_ring([*moving, *standing], frames, None if entry.elevations_deg else ring_counts)
    stored = [(frame, clouds.returns(frame)) for frame in chosen]
    timing, measured = fit_timing(clouds, frames, stored[: len(moving) + len(standing)], moves)
    fired = [as_fired(timing, cloud, clouds.poses(frame)) for frame, cloud in stored]

    still = fired[len(moving) : len(moving) + len(standing)] if timing.deskewed else []
    beams, numbers = fit_rings(clouds, [timing.off_the_seam(cloud) for cloud in fired], still)

    def ringed(frame: Frame) -> Ringed:
        return clouds.returns(frame).renumbered(numbers).ringed(beams)

    timing, measured = with_seams((timing, measured), entry, frames, ringed, len(beams.elevations))
    lidar = _model(clouds, timing, beams, [cloud.renumbered(numbers) for cloud in fired])
    measured |= {"elevations_deg", "azimuth_step_deg", "ego_extent"} | (set() if entry.elevations_deg else {"heights"})
    if max_range := entry.max_range or cut_off(farthest[motions > MOVING]):
        lidar = replace(lidar, max_range=max_range)
        measured.add("max_range")
    shown = model_values(lidar) | dict(timing_values(timing, clouds))
    extent = entry.ego_extent
    if extent is None and moves and not clouds.lists_drops:
        extent = ego_extent([cloud.points for cloud in fired[: len(moving)]], clouds.ego_from_sensor)
    if extent:
        shown["ego_extent"] = " × ".join(f"{side:.2f}" for side in extent) + " m"
    values = (*with_sources(shown, entry, measured, moves), *clouds.values)
    return LidarFit(lidar, replace(timing, period=lidar.period), numbers, extent or (0.0, 0.0, 0.0), values)


def with_sources(shown: dict[str, str], entry: LidarEntry, measured: set[str], moves: bool) -> Iterator[Value]:
    """The shown values, each with whether the entry gave it, the sweeps showed it, or it was assumed."""
    given = {key for key in shown if getattr(entry, key) is not None}
    if entry.compensated_to:
        given.add("compensated")
    if entry.compensated and "compensated_to" not in measured:  # then it is to the sweep's time, as documented
        given.add("compensated_to")
    for key, text in shown.items():
        source: Source = "given" if key in given else "measured" if key in measured else "assumed"
        # The timing does not matter to a vehicle that stands, and these two keys move no point.
        yield Value(key, text, source, moves and source == "assumed" and key not in ("heights", "max_range"))


def _model(clouds: Clouds, timing: Timing, beams: Beams, fired: Sequence[Cloud]) -> Lidar:
    entry, ringed = clouds.entry, [cloud.ringed(beams) for cloud in fired]
    period, clockwise = timing.period, timing.spin.clockwise if timing.spin else entry.clockwise
    if not timing.spin and (entry.period is None or clockwise is None):
        rate = spin_rate([(p, np.asarray(c.offsets), rings) for c, (p, rings) in zip(fired, ringed, strict=True)])
        period = entry.period or math.tau / abs(rate)
        clockwise = rate < 0 if clockwise is None else clockwise
    step = math.radians(entry.azimuth_step_deg) if entry.azimuth_step_deg else azimuth_step(ringed)
    if step < FINEST_STEP or period > LONGEST_SWEEP:
        raise ValueError(f"it would spin in {period:.3g} s, by steps of {math.degrees(step):.3g}°")
    table = tuple(beams.elevations.tolist()), tuple(beams.heights.tolist())
    return Lidar(entry.name, clouds.ego_from_sensor, *table, step, period, bool(clockwise), entry.divergence)


def cut_off(farthest: Float64[np.ndarray, " F"]) -> float | None:
    """The range at which most sweeps of a moving lidar end. The scenery would end them at a new one each time."""
    if len(farthest) < MOVING_SWEEPS or not (top := np.quantile(farthest, 0.9)) > SHORTEST_REACH:
        return None
    return float(np.ceil(1.005 * top)) if np.median(farthest) > 0.985 * top else None


def motions_of(clouds: Clouds, frames: list[Frame]) -> Float64[np.ndarray, " F"]:
    """Metres by which a tenth of a second around each sweep moves a point 10 m ahead of the vehicle or behind it."""
    times, ends = np.array([frame.time for frame in frames]), np.array([[[10.0, 0, 0]], [[-10.0, 0, 0]]])
    before, after = (to_parent(clouds.ego.at(times + side), ends) for side in (-0.05, 0.05))
    return np.linalg.norm(after - before, axis=2).max(axis=0)


def sample_of(frames: list[Frame], motions: Float64[np.ndarray, " F"]) -> tuple[list[Frame], list[Frame]]:
    """Fast sweeps, which show the timing, and standing ones, which show the beams whatever the timing is."""
    inner = list(zip(frames, motions, strict=True))
    if len(frames) > 2 and motions[1:-1].max() > motions.max() / 2:  # those at the ends may reach beyond the poses
        inner = inner[1:-1]
    fast = spread([frame for frame, motion in inner if motion >= motions.max() / 2], MOVING_SWEEPS)
    standing = [frame for frame, motion in inner if motion < STANDING and frame not in fast]
    return fast, spread(standing, STANDING_SWEEPS)


def _with_every_ring(chosen: list[Frame], frames: list[Frame], counts: RingCounts | None) -> list[Frame]:
    """A beam that points at the sky may return in few sweeps."""
    if counts is None:
        return chosen
    places, wanted = [frames.index(frame) for frame in chosen], np.minimum(counts.max(axis=0), FEWEST_RETURNS)
    while len(lacking := np.flatnonzero(counts[places].sum(axis=0) < wanted)):
        places.append(int(counts[:, lacking[0]].argmax()))
    return [frames[place] for place in places]
