"""A lidar of `drive.json` and its sweeps."""

import math
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Float64

from splatad_ns.drive.beams import MAX_RINGS, NO_RINGS, Beams, Points, Rings, Times
from splatad_ns.drive.box_times import BoxDating, Revolutions, date_boxes
from splatad_ns.drive.deskewing import as_fired
from splatad_ns.drive.drive_json import schema
from splatad_ns.drive.drive_json.document import Document, Frame
from splatad_ns.drive.drive_json.lidar_fit import LidarFit, RingCounts, fit_lidar
from splatad_ns.drive.drive_json.points import IF_NOT_SPINNING, Clouds
from splatad_ns.drive.drive_json.ray_list_fit import fit_ray_list
from splatad_ns.drive.drops import sweep_from_points
from splatad_ns.drive.log import DriveLog, LogError, SweepCapture
from splatad_ns.drive.provenance import Value
from splatad_ns.drive.timing import Span
from splatad_ns.geometry import Trajectory
from splatad_ns.geometry.angles import azimuths_of, mean_angle
from splatad_ns.sensors import Lidar, Sweep
from splatad_ns.sensors.lidar import MAX_RAYS

SAME_RAY = math.radians(0.025)
"""Returns that lie closer than this in azimuth are of one firing. It is above the rounding of millimetre coordinates,
and a quarter of the finest step of any lidar."""
COARSE_SHARE = 0.02
"""Times are coarse if this share of the gaps in a ring holds one number of firings by time and another by azimuth."""


@dataclass(frozen=True, eq=False)
class ReadLidar:
    sweeps: list[SweepCapture]
    stamps: list[float]
    """The sweeps' times as the log gives them."""
    values: tuple[Value, ...]


def read_sweeps(document: Document, entry: schema.LidarEntry, ego: Trajectory) -> ReadLidar | None:
    """Checks a lidar's files, fits its model, and gives its captures. `None` if it has no files."""
    frames = document.frames(entry.name, entry.sweeps)
    if not frames:
        return None
    clouds = Clouds(document, entry, ego, frames)
    spans, ring_counts, farthest = _read_all(clouds, frames)
    if not clouds.spins:
        return _read_ray_lists(clouds, frames, spans, farthest)
    try:
        fit = fit_lidar(clouds, frames, ring_counts, farthest)
    except LogError:
        raise
    except ValueError as error:
        limit = f"{IF_NOT_SPINNING} Otherwise check" if str(error) == NO_RINGS else "Check"
        raise LogError(
            f"{document.path}: no model fits {entry.name}, since {error}. {limit} its points_in, compensated and "
            "ego_from_sensor, or give its elevations_deg, azimuth_step_deg and period."
        ) from error
    if any(frame.entry.dropped is None for frame in frames):
        _check_firings(document.path, fit.lidar, spans)
    middles = [fit.timing.middle(span) for span in spans]
    sweeps = [
        SweepCapture(fit.lidar, frame.number, frame.time + middle, partial(_load, clouds, frame, fit, middle))
        for frame, middle in zip(frames, middles, strict=True)
    ]
    return ReadLidar(sweeps, [frame.time for frame in frames], fit.values)


def with_dated_boxes(log: DriveLog, lidar: ReadLidar, given: BoxDating | None) -> DriveLog:
    """The log with each box dated by when this lidar met its object, and with a record of how."""
    if given == "object":
        return log
    log, dating, shown = date_boxes(log, Revolutions.of(lidar.sweeps, lidar.stamps), given)
    value = Value("boxes_dated_by", dating, "given" if given else "measured" if shown else "assumed")
    return replace(log, lidar_values={**log.lidar_values, lidar.sweeps[0].sensor.name: (*lidar.values, value)})


def firing_times(lidar: Lidar, points: Points, times: Times, rings: Rings) -> Times:
    """The times as they are, or read from the azimuths if they are too coarse to count firings by.

    Many drivers give all points of a packet one time, and files round times to milliseconds or to float32.
    """
    turned = _turned(lidar, points, times)
    order = np.lexsort((turned, rings))
    disagreement = np.abs(np.diff((turned - abs(lidar.spin_rate) * times)[order]))[np.diff(rings[order]) == 0]
    if np.count_nonzero(disagreement > lidar.azimuth_step / 2) <= COARSE_SHARE * len(disagreement):
        return times
    fine = turned / abs(lidar.spin_rate)
    for ring in np.unique(rings):  # each beam points a little to the side of the head
        own = rings == ring
        fine[own] += np.median(times[own] - fine[own])
    # Times that the lidar's model contradicts stay as they are, for the check to find.
    return fine if np.quantile(np.abs(fine - times), 0.9) < lidar.period / 20 else times


def single_returns(
    lidar: Lidar, points: Points, times: Times, rings: Rings, intensities: np.ndarray
) -> Bool[np.ndarray, " N"]:
    """Which returns stand for their firings: the strongest, as lidars report by default, and of equals the nearest.
    A beam that leaves beside the axis can give two firings one azimuth, so their times must agree too."""
    turned = _turned(lidar, points, times)
    order = np.lexsort((turned, rings))
    apart = np.diff(turned[order], prepend=-np.inf) > min(SAME_RAY, lidar.azimuth_step / 4)
    apart |= np.abs(np.diff(times[order], prepend=0)) * abs(lidar.spin_rate) > lidar.azimuth_step / 4
    firings = np.empty(len(points), int)
    firings[order] = np.cumsum(apart | (np.diff(rings[order], prepend=-1) != 0))
    best_first = np.lexsort((np.linalg.norm(points, axis=1), -intensities, firings))
    kept = np.zeros(len(points), bool)
    kept[best_first[np.diff(firings[best_first], prepend=0) != 0]] = True
    return kept


def _read_ray_lists(clouds: Clouds, frames: list[Frame], spans: list[Span], farthest: np.ndarray) -> ReadLidar:
    try:
        fit = fit_ray_list(clouds, frames, spans, farthest)
    except LogError:
        raise
    except ValueError as error:
        raise LogError(
            f"{clouds.document.path}: no scan pattern fits {clouds.entry.name}, since {error}. Check its sweeps and "
            "its rays."
        ) from error
    sweeps = [
        SweepCapture(fit.lidar, frame.number, frame.time + fit.reading.middle(span), partial(fit.load, frame))
        for frame, span in zip(frames, spans, strict=True)
    ]
    return ReadLidar(sweeps, [frame.time for frame in frames], fit.values)


def _load(clouds: Clouds, frame: Frame, fit: LidarFit, middle: float) -> Sweep:
    lidar, poses = fit.lidar, clouds.poses(frame)
    beams = Beams(np.array(lidar.elevations), np.array(lidar.heights))
    cloud = as_fired(fit.timing, clouds.returns(frame).renumbered(fit.ring_numbers), poses)
    cloud = fit.timing.settle_seam(cloud, poses, beams)
    points, rings = cloud.ringed(beams)
    times = np.asarray(cloud.offsets) - middle
    intensities = np.zeros(len(points)) if cloud.intensities is None else cloud.intensities
    if listed := clouds.dropped(frame):
        listed = listed.renumbered(fit.ring_numbers) if fit.ring_numbers is not None else listed
        azimuths = azimuths_of(listed.points)
        dropped = np.asarray(listed.rings), np.asarray(listed.offsets) - middle, azimuths
        return sweep_from_points(lidar, points, times, rings, intensities, fit.ego_extent, dropped=dropped)
    times = firing_times(lidar, points, times, rings)
    kept = single_returns(lidar, points, times, rings, intensities)
    return sweep_from_points(lidar, points[kept], times[kept], rings[kept], intensities[kept], fit.ego_extent)


def _check_firings(path: Path, lidar: Lidar, spans: list[Span]) -> None:
    """Every firing without a return becomes a ray, so a wrong model could ask for any amount of memory."""
    seconds = max([lidar.period, *(end - start for start, end in filter(None, spans))])
    if (firings := lidar.ray_count * seconds / lidar.period) > MAX_RAYS:
        raise LogError(
            f"{path}: {lidar.name} would fire {firings:.3g} rays in a sweep, and the limit is {MAX_RAYS:,}. "
            "Check its period and azimuth_step_deg."
        )


def _read_all(clouds: Clouds, frames: list[Frame]) -> tuple[list[Span], RingCounts, Float64[np.ndarray, " F"]]:
    """Checks every file, and gives each sweep's span of point times, its returns by ring and its greatest range."""
    entry, spans, counts, farthest = clouds.entry, [], [], []
    ring_counts = np.zeros((len(frames), MAX_RINGS), np.int32)
    for place, frame in enumerate(frames):
        cloud, dropped = clouds.returns(frame), clouds.dropped(frame)
        if not len(cloud.points) and dropped is None:
            raise LogError(f"{frame.stored} has no points. {clouds.document.bad_capture}")
        if cloud.rings is not None:
            ring_counts[place] = np.bincount(cloud.rings, minlength=MAX_RINGS)
        numbered = [part.rings.max(initial=-1) for part in (cloud, dropped) if part and part.rings is not None]
        if entry.elevations_deg and max(numbered, default=-1) >= len(entry.elevations_deg):
            raise LogError(
                f"{frame.stored} has ring {max(numbered)}, but {clouds.document.settings} gives {entry.name} only "
                f"{len(entry.elevations_deg)} elevations. Give one for each ring, from ring 0."
            )
        counts.append(len(cloud.points))
        spans.append(cloud.span)
        farthest.append(np.linalg.norm(cloud.points, axis=1).max(initial=0))
    # These files have no header that would show them to be cut short.
    usual = np.median(counts)
    if thin := [
        f for f, n in zip(frames, counts, strict=True) if n < 0.7 * usual and f.entry.file.lower().endswith(".bin")
    ]:
        raise LogError(
            f"{thin[0].stored} seems truncated: it has under 70% of the {usual:,.0f} points that its sensor's sweeps "
            "usually have. Replace it, take it out of drive.json, or, if it is whole, store the sweeps as .npy."
        )
    return spans, ring_counts, np.array(farthest)


def _turned(lidar: Lidar, points: Points, times: Times) -> Float64[np.ndarray, " N"]:
    """Each point's azimuth along the spin, unwrapped by its time so that it goes on past a whole revolution."""
    azimuths = np.sign(lidar.spin_rate) * azimuths_of(points)
    phases = azimuths - abs(lidar.spin_rate) * times
    return azimuths - math.tau * np.rint((phases - mean_angle(phases)) / math.tau)
