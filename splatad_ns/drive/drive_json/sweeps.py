"""A lidar of `drive.json` and its sweeps."""

import math
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

from splatad_ns.drive.beams import Beams
from splatad_ns.drive.drive_json import BAD_FILE, schema
from splatad_ns.drive.drive_json.document import Document, Frame
from splatad_ns.drive.drive_json.lidar_fit import fit_lidar
from splatad_ns.drive.drive_json.points import Clouds
from splatad_ns.drive.drops import sweep_from_points
from splatad_ns.drive.limits import MAX_POINTS
from splatad_ns.drive.log import LogError, SweepCapture
from splatad_ns.drive.sensors import Lidar
from splatad_ns.drive.spin import Spin
from splatad_ns.drive.sweep import Sweep
from splatad_ns.drive.trajectory import Trajectory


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
        lidar, spin = fit_lidar(clouds, frames, survey.ring_count)
    except LogError:
        raise
    except ValueError as error:
        raise LogError(
            f"{document.path}: no model fits {entry.name}, since {error}. Check its points_in, compensated and "
            "ego_from_sensor, or give its elevations_deg, azimuth_step_deg and period."
        ) from error
    if any(frame.entry.dropped is None for frame in frames):
        _check_firings(clouds, lidar, survey)
    scale = entry.intensity_scale or next(top for top in (1, 255, survey.brightest) if survey.brightest <= top)
    middles = [clouds.middle(span, lidar.period) for span in survey.spans]
    return [
        SweepCapture(
            lidar, frame.number, frame.time + middle, partial(_load, clouds, frame, lidar, spin, middle, scale)
        )
        for frame, middle in zip(frames, middles, strict=True)
    ]


def _load(clouds: Clouds, frame: Frame, lidar: Lidar, spin: Spin | None, middle: float, scale: float) -> Sweep:
    cloud = clouds.as_fired(clouds.returns(frame), frame.time, spin, lidar.period)
    beams = Beams(np.array(lidar.elevations), np.array(lidar.heights))
    if spin and clouds.compensated:
        cloud = clouds.settle_seam(cloud, frame.time, beams, lidar.period)
    assert cloud.offsets is not None
    points, rings = cloud.ringed(beams)
    intensities = np.zeros(len(points)) if cloud.intensities is None else cloud.intensities / scale
    extent, dropped = clouds.entry.ego_extent, None
    if listed := clouds.dropped(frame):
        azimuths = np.arctan2(listed.points[:, 1], listed.points[:, 0])
        dropped = np.asarray(listed.rings), np.asarray(listed.offsets) - middle, azimuths
    return sweep_from_points(lidar, points, cloud.offsets - middle, rings, intensities, extent, dropped=dropped)


def _check_firings(clouds: Clouds, lidar: Lidar, survey: _Survey) -> None:
    """Every firing without a return becomes a ray, so a wrong model could ask for any amount of memory."""
    seconds = max([lidar.period, *(end - start for start, end in filter(None, survey.spans))])
    firings = len(lidar.elevations) * math.tau / lidar.azimuth_step * seconds / lidar.period
    if firings > MAX_POINTS:
        raise LogError(
            f"{clouds.document.path}: {lidar.name} would fire {firings:.3g} rays in a sweep, and the limit is "
            f"{MAX_POINTS:,}. Check its period and azimuth_step_deg."
        )


def _survey(clouds: Clouds, frames: list[Frame]) -> _Survey:
    entry, spans, counts = clouds.entry, [], []
    ring_count, brightest, first_columns = 0, 0.0, None
    for frame in frames:
        cloud, dropped = clouds.returns(frame), clouds.dropped(frame)
        if not len(cloud.points) and dropped is None:
            raise LogError(f"{frame.path} has no points. {BAD_FILE}")
        columns = [name for name, column in vars(cloud).items() if column is not None]
        if columns != (first_columns := first_columns or columns):
            raise LogError(f"{frame.path} and {frames[0].path.name} differ in their columns. {BAD_FILE}")
        for part in filter(None, (cloud, dropped)):
            ring_count = max(ring_count, 0 if part.rings is None else int(part.rings.max(initial=-1)) + 1)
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
