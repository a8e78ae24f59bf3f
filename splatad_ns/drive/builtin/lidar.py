"""Casts a lidar."""

import math
import zlib
from dataclasses import replace

import numpy as np

from splatad_ns.drive.builtin.hits import surface, trace
from splatad_ns.drive.builtin.tracing import Rays
from splatad_ns.drive.builtin.world import World, pose_world
from splatad_ns.geometry import Trajectory
from splatad_ns.sensors import Lidar, Sweep

RANGE_NOISE = 0.002
"""Standard deviation in metres."""
_WEAKEST_ECHO = 2.5e-5
"""The least intensity / range² that is detected."""
_REFLECTANCE = np.array([0.55, 0.35, 0.1], np.float32)
"""The weights of red, green and blue albedo that stand in for the near infrared."""
_MOMENTS = 1000
"""At which the world is posed during a sweep of listed rays."""


def cast_lidar(world: World, lidar: Lidar, ego: Trajectory, time: float) -> Sweep:
    """The revolution of `lidar`, mounted on a vehicle that follows `ego`, that passes azimuth 0 at `time`.

    Rays are ordered by ring, then by time. All rings fire together, each turned a little from the others. A lidar that
    does not spin fires its listed rays.
    """
    if fired := lidar.listed:
        ticks, moments = np.unique(np.rint(fired.times * (_MOMENTS / lidar.period)), return_inverse=True)
        firings = ticks.astype(np.float64) * lidar.period / _MOMENTS
        azimuths, elevations, heights, rings = fired.azimuths, fired.elevations, fired.heights, fired.rings
    else:
        beams, columns = len(lidar.elevations), max(round(math.tau / lidar.azimuth_step), 1)
        firings = (np.arange(columns) + 0.5 - columns / 2) * lidar.azimuth_step / abs(lidar.spin_rate)
        rings, moments = np.divmod(np.arange(beams * columns), columns)
        stagger = 0.8 * lidar.azimuth_step * ((rings * 0.618 + 0.5) % 1 - 0.5)
        azimuths = lidar.spin_rate * firings[moments] + stagger
        elevations, heights = np.array(lidar.elevations)[rings], np.array(lidar.heights)[rings]
        fired = Sweep.unanswered(azimuths, elevations, heights, firings[moments], rings)

    poses = ego.at(time + firings) @ lidar.ego_from_sensor
    origin = poses[len(firings) // 2, :3, 3]
    rotations, flat = poses[moments, :3, :3], np.cos(elevations)
    beam = np.stack([flat * np.cos(azimuths), flat * np.sin(azimuths), np.sin(elevations)])
    starts = (poses[moments, :3, 3] - origin).T + rotations[:, :, 2].T * heights
    rays = Rays(starts.astype(np.float32), np.einsum("rij,jr->ir", rotations, beam).astype(np.float32), moments)
    posed = pose_world(world, origin, time + firings)
    hits = trace(posed, rays)

    albedo, glass = surface(posed.shapes, hits, float(max(lidar.divergence)))
    incidence = hits.incidence
    intensities = np.clip(np.sqrt(_REFLECTANCE @ albedo) * (0.3 + 0.7 * incidence), 0, 1)
    # Noise is drawn for every ray, hit or not, so that editing an actor changes only the rays that it touches.
    rng = np.random.default_rng([world.seed, zlib.crc32(lidar.name.encode()), round(time * 1e6) % 2**63])
    range_noise, echo_noise = rng.standard_normal((2, len(rings)), np.float32)[:, hits.indices]
    strong = intensities * (1 + 0.05 * echo_noise) > _WEAKEST_ECHO * hits.distances**2
    mirrored_away = (glass > 0.5) & (incidence < 0.95)
    ranges = hits.distances + RANGE_NOISE * range_noise
    returned = strong & ~mirrored_away & (ranges > 0) & (ranges < lidar.max_range)
    ranges, intensities = hits.spread(np.stack([ranges, intensities]) * returned, len(rings), 0.0)
    return replace(fired, ranges=ranges, intensities=intensities)
