"""What a few of a lidar's sweeps show: its beams and spin, its dropped rays, and whether they agree with the poses."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from splatad_ns.drive.beams import fit_beams
from splatad_ns.drive.check.plausibility import Finding, sampled, step_lengths
from splatad_ns.drive.log import DriveLog, SweepCapture
from splatad_ns.drive.provenance import values_of
from splatad_ns.drive.selection import spread
from splatad_ns.drive.spin import azimuth_step, spin_rate
from splatad_ns.drive.surfels import find_surfels
from splatad_ns.drive.tracks import extend, moving_tracks
from splatad_ns.geometry import Trajectory, rigid
from splatad_ns.geometry.angles import radii_of
from splatad_ns.sensors import Lidar, Sweep

PAIRS = 3
MOST_RESIDUAL, MOST_TABLE_ERROR = 0.08, 0.25
"""Degrees."""
MOST_MISMATCH, REACH = 0.1, 1.5
"""Metres between one surface in two sweeps: what passes, and the most that is measured."""
RANGES, HIGHEST_LIDAR = (0.3, 120.0), 4.5
FEWEST_PATCHES, TRAFFIC_SHARE = 40, 0.03
DOWNWARD = 0.1
"""The least slope of the rays that are expected to meet the road."""
MOST_DROPPED, MOST_MODEL_ERROR = 0.6, 0.1
LENGTH_UNITS = {"feet": 0.3048, "centimetres": 0.01, "millimetres": 0.001, "kilometres": 1000.0}

Pair = tuple[SweepCapture, SweepCapture]


@dataclass(frozen=True)
class FittedModel:
    """Fitted to the returns as they were read, to test the model that they were read by."""

    elevations_deg: list[float]
    heights: list[float]
    azimuth_step_deg: float
    period: float
    clockwise: bool
    residual_deg: float
    """The median over the rings of the spread of their elevations."""
    table_error_deg: float
    """The greatest difference from the elevations that the log gives."""


@dataclass(frozen=True)
class LidarCheck:
    sample: list[SweepCapture]
    """The sweeps that were looked at. They stay in memory."""
    returns_per_sweep: int
    dropped_share: float
    model: FittedModel | None
    mismatch: float | None
    """Metres between consecutive sweeps, along the vehicle's worst axis."""
    findings: list[Finding]


def check_lidar(log: DriveLog, lidar: Lidar) -> LidarCheck:
    """Compares a few pairs of a lidar's consecutive sweeps with its model and with the poses."""
    own = [replace(capture, load=cache(capture.load)) for capture in log.sweeps if capture.sensor is lidar]
    pairs = spread(list(pairwise(own)), PAIRS)
    sample = list(dict.fromkeys(capture for pair in pairs for capture in pair)) or own
    sweeps = [capture.load() for capture in sample]
    returns = [sweep.take(sweep.returned) for sweep in sweeps]
    count = sum(len(sweep.rings) for sweep in returns)
    rays = [len(sweep.rings) for sweep in sweeps]
    dropped = 1 - count / max(sum(rays), 1)
    model, mismatch = None if lidar.listed else _fit(lidar, returns), _mismatch(log, pairs)

    findings = [*_assumptions(log, lidar), *(_placement(lidar, returns) if count else ())]
    if dropped > MOST_DROPPED and not lidar.listed:  # many of those look mostly at the sky
        message = (
            f"{dropped:.0%} of the rays of {lidar.name} are dropped. Its clouds may be downsampled or cropped. If it "
            'scans only a sector, set "spins" to false.'
        )
        findings.append(Finding("dropped_rays", message))
    if model and (contradiction := _contradiction(lidar, model, max(rays))):
        findings.append(Finding("sweeps_disagree", contradiction))
    if mismatch is not None and mismatch > MOST_MISMATCH:
        findings.append(_explain_mismatch(log, pairs, mismatch))
    return LidarCheck(sample, round(count / len(sample)), dropped, model, mismatch, findings)


def _fit(lidar: Lidar, returns: Sequence[Sweep]) -> FittedModel | None:
    """`None` if there are too few returns."""
    clouds = [(sweep.points(), sweep.times, sweep.rings.astype(int)) for sweep in returns]
    try:
        step, rate = azimuth_step([(points, rings) for points, _, rings in clouds]), spin_rate(clouds)
    except ValueError:
        return None
    points, _, rings = map(np.concatenate, zip(*clouds, strict=True))
    seen, rings = np.unique(rings, return_inverse=True)
    beams = fit_beams(points, rings)
    table_error = np.abs(beams.elevations - np.take(lidar.elevations, seen)).max()
    elevations, heights = np.degrees(beams.elevations).tolist(), beams.heights.tolist()
    errors = math.degrees(beams.spread(points, rings)), math.degrees(table_error)
    return FittedModel(elevations, heights, math.degrees(step), math.tau / abs(rate), rate < 0, *errors)


def _assumptions(log: DriveLog, lidar: Lidar) -> Iterator[Finding]:
    if assumed := [value for value in values_of(lidar, log.lidar_values) if value.matters]:
        path = sampled(log.ego, log.span)
        speed = max(step_lengths(path) / np.diff(path.times), default=0.0)
        stakes = f"by up to the {speed * lidar.period:.1f} m that the vehicle moves in a sweep"
        yield Finding(
            "assumed",
            f"The sweeps of {lidar.name} do not show these values, so they are guesses: "
            f"{', '.join(f'{value.key} {value.shown}' for value in assumed)}. "
            f"A wrong one misplaces points {stakes if speed > 0.5 else 'a little'}. Set them in drive.json.",
        )


def _contradiction(lidar: Lidar, model: FittedModel, rays: int) -> str | None:
    """The worst difference between the model by which the sweeps were read and what they then show, in words."""
    if model.residual_deg > MOST_RESIDUAL:
        return (
            f"The points of {lidar.name} lie {model.residual_deg:.2f}° off its rings. Check whether they are deskewed "
            "(motion compensated), to which moment, and in which frame they are stored."
        )
    if (error := model.table_error_deg) > MOST_TABLE_ERROR:
        return f"The elevations given for {lidar.name} are up to {error:.2f}° off. Check their order and unit."
    used = {"period": lidar.period, "azimuth_step_deg": math.degrees(lidar.azimuth_step), "clockwise": lidar.clockwise}
    shown = vars(model)
    if wrong := [key for key, value in used.items() if abs(shown[key] - value) > MOST_MODEL_ERROR * value]:
        told = [f"{key} {json.dumps(shown[key] if key == 'clockwise' else round(shown[key], 3))}" for key in wrong]
        return f"The points of {lidar.name} show {', '.join(told)}, unlike its model. Mend the model."
    if rays > (1 + MOST_MODEL_ERROR) * lidar.ray_count:
        return (
            f"A sweep of {lidar.name} has {rays:,} rays, and a revolution has only {lidar.ray_count:,} firings. A file "
            "may hold more than one revolution, or the points of several lidars."
        )
    return None


def _placement(lidar: Lidar, returns: Sequence[Sweep]) -> Iterator[Finding]:
    """The road must lie a little below the sensor."""
    usual = np.median(np.concatenate([sweep.ranges for sweep in returns]))
    if not RANGES[0] <= usual <= RANGES[1]:
        yield Finding("length_unit", f"The usual range of {lidar.name} is {usual:,.2f} m. Give its points in metres.")
        return
    if lidar.listed and _barely_looks_down(lidar.listed.directions() @ lidar.ego_from_sensor[2, :3]):
        return
    points = np.concatenate([sweep.points() for sweep in returns]) @ lidar.ego_from_sensor[:3, :3].T
    heights = np.sort(points[points[:, 2] < -DOWNWARD * radii_of(points), 2])
    level = np.median(heights) if len(heights) > 0.02 * len(points) else 0.0
    if level == 0 or np.mean(np.abs(heights - level) < -0.2 * level) < 0.4:
        yield Finding("axes", f"{lidar.name} sees no road below it. The axes of its extrinsics may be swapped.")
    elif level < -HIGHEST_LIDAR:
        yield Finding("length_unit", f"{lidar.name} sees the road {-level:.1f} m below it. Its points may be in feet.")


def _barely_looks_down(rises: np.ndarray) -> bool:
    """Whether a field of view, by the sines of its rays' slopes, ends so little below the horizon that the road is
    hardly in it."""
    return bool(rises.min() < 0 and np.mean(rises < -DOWNWARD) < 0.04 and rises.min() > -3 * DOWNWARD)


def _mismatch(log: DriveLog, pairs: Sequence[Pair]) -> float | None:
    """Surfaces that face along each of the vehicle's axes are measured apart, or the road would outvote the rest."""
    moving = [extend(track, 0.2) for track in moving_tracks(log)]
    surfels = cache(lambda capture: find_surfels(capture, log.ego, moving))
    distances, axes = [np.empty(0)], [np.empty(0)]
    for first, second in pairs:
        ours, theirs = surfels(first), surfels(second)
        if len(ours.centres) and len(theirs.centres):
            apart, nearest = KDTree(theirs.centres).query(ours.centres)
            along = np.abs(np.einsum("ni,ni->n", ours.normals, ours.centres - theirs.centres[nearest]))
            alike = (apart < REACH) & (np.einsum("ni,ni->n", ours.normals, theirs.normals[nearest]) > 0.8)
            distances.append(np.where(alike, along, REACH))
            axes.append(np.abs(ours.normals @ log.ego.at(first.time)[:3, :3]).argmax(axis=1))
    groups = [np.concatenate(distances)[np.concatenate(axes) == axis] for axis in range(3)]
    # On an open road, the few upright patches ahead of a lidar that looks one way are the traffic.
    one_way = any(first.sensor.listed for first, _ in pairs)
    fewest = max(FEWEST_PATCHES, TRAFFIC_SHARE * sum(map(len, groups)) if one_way else 0)
    # Many patches are hidden in the other sweep, or lie on traffic that has no box.
    return max((float(np.quantile(group, 0.3)) for group in groups if len(group) >= fewest), default=None)


def _explain_mismatch(log: DriveLog, pairs: Sequence[Pair], mismatch: float) -> Finding:
    """Tries the usual mistakes on one pair, and names the one whose undoing makes the sweeps agree."""
    pair, lidar = pairs[len(pairs) // 2], pairs[0][0].sensor
    fault = f"Consecutive sweeps of {lidar.name} lie {mismatch:.2f} m{' or more' if mismatch >= REACH else ''} apart"
    bare, repairs = replace(log, tracks=()), []
    travel = np.linalg.norm(np.diff(log.ego.at([pair[0].time, pair[1].time])[:, :3, 3], axis=0))
    for unit, metres in LENGTH_UNITS.items():
        if 0.1 < travel * metres < 7:
            poses = log.ego.world_from_body.copy()
            poses[:, :3, 3] *= metres
            finding = Finding("length_unit", f"{fault}. They agree if the vehicle's positions are in {unit}.")
            repairs.append((_mismatch(replace(bare, ego=Trajectory(log.ego.times, poses)), [pair]), finding))
    for degrees in (90, 180, -90) if travel < 7 else ():
        yaw = rigid(Rotation.from_euler("z", degrees, degrees=True))
        turned = replace(lidar, ego_from_sensor=lidar.ego_from_sensor @ yaw)
        finding = Finding("axes", f"{fault}. They agree if its extrinsics are rotated by {degrees}° about its z.")
        repairs.append((_mismatch(bare, [(replace(pair[0], sensor=turned), replace(pair[1], sensor=turned))]), finding))
    if working := [(left, finding) for left, finding in repairs if left is not None and left < MOST_MISMATCH / 2]:
        return min(working)[1]
    return Finding("sweeps_disagree", f"{fault} under their poses. Check those, the sweeps' times and the extrinsics.")
