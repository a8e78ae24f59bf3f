"""Turns a lidar's returns into all the rays that it fired, by finding the dropped ones in the gaps."""

import math

import numpy as np
from jaxtyping import Bool, Float, Float64, Integer

from splatad_ns.drive.beams import Rings, Times
from splatad_ns.drive.limits import MAX_RANGE
from splatad_ns.geometry.angles import azimuths_of, mean_angle, radii_of, wrapped
from splatad_ns.sensors import Lidar, Sweep

Dropped = tuple[Integer[np.ndarray, " D"], Float64[np.ndarray, " D"], Float64[np.ndarray, " D"]]
"""The ring, time and azimuth of every firing without a return."""


def in_range(points: Float[np.ndarray, "N 3"]) -> Bool[np.ndarray, " N"]:
    """Which points, in the lidar's frame, are finite and near enough to be returns."""
    return (np.abs(points) < MAX_RANGE).all(axis=1)


def sweep_from_points(
    lidar: Lidar,
    points: Float[np.ndarray, "N 3"],
    times: Float[np.ndarray, " N"],
    rings: Integer[np.ndarray, " N"],
    intensities: Float[np.ndarray, " N"],
    ego_extent: tuple[float, float, float] = (0.0, 0.0, 0.0),
    duration: float | None = None,
    dropped: Dropped | None = None,
) -> Sweep:
    """A sweep ordered by ring, then by time.

    Args:
        lidar: The sensor.
        points: Returns in any order, each in the frame that the lidar had when it fired. One that is not `in_range`,
            or whose time or intensity is not finite, counts as dropped.
        times: Seconds after the middle of the sweep.
        rings: Indices into the lidar's beam table.
        intensities: They are clipped to lie from 0 to 1.
        ego_extent: Returns within these distances along the lidar's x, y and z hit the vehicle. They are left out,
            and are not taken for dropped rays.
        duration: Seconds that this sweep took, if not the lidar's period.
        dropped: The dropped rays, if they are known and need not be found.
    """
    usable = in_range(points) & np.isfinite(times) & np.isfinite(intensities)
    points, times = points[usable].astype(np.float64), times[usable].astype(np.float64)
    rings, intensities = rings[usable], intensities[usable].clip(0, 1)
    beam_heights = np.asarray(lidar.heights)
    flat, up = radii_of(points), points[:, 2] - beam_heights[rings]
    azimuths = azimuths_of(points)
    duration = duration or lidar.period
    lost_rings, lost_times, lost_azimuths = dropped or _dropped_rays(lidar, azimuths, times, rings, duration)

    kept = (np.abs(points) >= ego_extent).any(axis=1)
    all_rings, all_times = np.concatenate([rings[kept], lost_rings]), np.concatenate([times[kept], lost_times])
    order = np.lexsort((all_times, all_rings))

    def merge(returned: np.ndarray, lost: np.ndarray) -> np.ndarray:
        return np.concatenate([returned[kept], lost])[order].astype(np.float32)

    nothing = np.zeros(len(lost_rings))
    return Sweep(
        azimuths=merge(azimuths, lost_azimuths),
        elevations=merge(np.arctan2(up, flat), np.asarray(lidar.elevations)[lost_rings]),
        heights=beam_heights[all_rings[order]].astype(np.float32),
        times=merge(times, lost_times),
        rings=all_rings[order].astype(np.int16),
        ranges=merge(np.hypot(flat, up), nothing),
        intensities=merge(intensities, nothing),
    )


def _dropped_rays(
    lidar: Lidar, azimuths: Float64[np.ndarray, " N"], times: Times, rings: Rings, duration: float
) -> Dropped:
    interval = lidar.azimuth_step / abs(lidar.spin_rate)
    # Where a beam pointed at mid-sweep is nearly constant along its ring, so it interpolates over any gap.
    phases = azimuths - lidar.spin_rate * times
    usual_phase = mean_angle(phases)
    lost_rings, lost_times, lost_phases = [], [], []
    for ring in range(len(lidar.elevations)):
        returns = np.flatnonzero(rings == ring)
        returns = returns[np.argsort(times[returns])]
        if len(returns):
            missed = _missed_firings(times[returns], _own_interval(times[returns], interval), duration)
            lost_phases.append(np.interp(missed, times[returns], np.unwrap(phases[returns])))
        else:
            missed = (np.arange(round(duration / interval)) + 0.5) * interval - duration / 2
            lost_phases.append(np.full(len(missed), usual_phase))
        lost_times.append(missed)
        lost_rings.append(np.full(len(missed), ring))
    when = np.concatenate(lost_times)
    where = np.concatenate(lost_phases) + lidar.spin_rate * when
    return np.concatenate(lost_rings), when, wrapped(where)


def _own_interval(times: Times, interval: float) -> float:
    """Some lidars fire their outer beams only every second or fourth time, and those firings are not drops."""
    steps = np.rint(np.diff(times) / interval)
    for every in (4, 2) if len(steps) >= 100 else ():
        if np.mean(steps == every) > 0.5 and np.mean(steps % every == 0) > 0.98:
            return every * interval
    return interval


def _missed_firings(times: Times, interval: float, duration: float) -> Float64[np.ndarray, " D"]:
    """The firings before, between and after one ring's sorted returns."""
    # Each gap is rounded by itself. Fixed bins would merge returns and invent drops wherever times are quantised.
    steps = np.maximum(np.rint(np.diff(times) / interval), 1)
    # Where sweeps are cut at an azimuth and not at a time, a beam that points aside has its revolution early or late.
    slack = 1e-3  # keeps rounding from deciding the ends
    late = times[-1] > duration / 2 - slack * interval
    start = times[-1] + interval / 2 - duration if late else min(-duration / 2, times[0])
    # One firing per interval falls in [start, start + duration).
    before = max(math.floor((times[0] - start) / interval + slack), 0)
    after = max(math.floor((start + duration - times[-1]) / interval - slack), 0)
    returned = before + np.concatenate([[0], np.cumsum(steps)]).astype(int)
    missed = np.delete(np.arange(returned[-1] + after + 1), returned)
    beyond = missed - np.clip(missed, returned[0], returned[-1])
    return np.interp(missed, returned, times) + beyond * interval
