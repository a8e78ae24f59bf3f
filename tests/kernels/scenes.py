"""Seeded random arguments for `rasterization` and `lidar_rasterization`."""

import math

import numpy as np
import torch
from scipy.spatial.transform import Rotation

PERIOD = 0.1
GAUSSIAN_ARGUMENTS = ("means", "quats", "scales", "opacities", "colors", "features", "velocities")


def camera_scene(
    count=150, *, width=45, height=35, channels=3, field=1.3, depths=(2, 12), sizes=(0.02, 0.6), seed=0, **options
):
    """A moving camera and moving Gaussians, which fill `field` times its view. `options` replace arguments."""
    rng = np.random.default_rng(seed)
    focal, z = 0.9 * max(width, height), rng.uniform(*depths, (count, 1))
    positions = np.hstack([field * rng.uniform(-0.5, 0.5, (count, 2)) * [width, height] / focal * z, z])
    viewmat = rigid(rng)
    arguments = _gaussians(rng, positions, viewmat, sizes, options.pop("opacity", (0.05, 1.0)))
    arguments |= {
        "colors": rng.uniform(size=(count, channels)),
        "viewmats": viewmat[None],
        "Ks": np.array([[[focal, 0, 0.47 * width], [0, 1.1 * focal, 0.54 * height], [0, 0, 1]]]),
        "linear_velocity": np.array([[6.0, -3.0, 20.0]]),
        "angular_velocity": np.array([[0.5, -1.0, 0.8]]),
    }
    settings = {"width": width, "height": height, "readout_time": 0.06, "rasterize_mode": "antialiased"}
    return tensors(arguments) | settings | {"render_mode": "RGB+D"} | options


def lidar_scene(
    count=120,
    *,
    rays=None,
    channels=3,
    azimuth=(-180, 180),
    elevation=(-28, 14),
    ranges=(3, 15),
    sizes=(0.03, 1.2),
    seed=0,
    **options,
):
    """A moving lidar, and moving Gaussians between the given angles, in degrees. `options` replace arguments."""
    rng = np.random.default_rng(seed)
    angles = (np.radians(rng.uniform(*span, count)) for span in (azimuth, elevation))
    positions = directions(*angles) * rng.uniform(*ranges, (count, 1))
    viewmat, rays = rigid(rng), rays or sweep()
    arguments = _gaussians(rng, positions, viewmat, sizes, options.pop("opacity", (0.05, 1.0)))
    arguments |= {
        "features": rng.uniform(size=(count, channels)),
        "viewmat": viewmat,
        "clear_ranges": rng.uniform(*ranges, len(rays["azimuths"])),
        "measured_ranges": rng.uniform(*ranges, len(rays["azimuths"])) * (np.arange(len(rays["azimuths"])) % 7 < 6),
        "linear_velocity": np.array([20.0, -3.0, 1.0]),
        "angular_velocity": np.array([0.1, -0.2, 0.6]),
    }
    return tensors(arguments | rays) | options


def sweep(beams=(-25, -15, -9, -5, -3, -2, -1, 0, 1, 4, 12), steps=130, *, start=180, turns=-1.0, height=0.15):
    """A spinning lidar's rays, shuffled. Each beam has an elevation, a lead in azimuth and a height of its own."""
    rng = np.random.default_rng(1)
    beam, step = np.divmod(rng.permutation(len(beams) * steps), steps)
    times = ((step + rng.uniform(size=len(step))) / steps - 0.5) * abs(turns) * PERIOD
    spin_rate = math.copysign(math.tau / PERIOD, turns)
    azimuths = math.radians(start) + math.pi * turns + spin_rate * times + rng.uniform(-0.05, 0.05, len(beams))[beam]
    return {
        "azimuths": np.angle(np.exp(1j * azimuths)),
        "elevations": np.radians(np.array(beams, dtype=float)[beam] + rng.uniform(-0.05, 0.05, len(beam))),
        "times": times,
        "heights": height * rng.uniform(0.7, 1.3, len(beams))[beam],
        "spin_rate": spin_rate,
    }


def scattered(count, azimuth=(-180, 180), elevation=(-25, 12)):
    """Rays in no pattern, fired at any time."""
    rng = np.random.default_rng(2)
    azimuths, elevations = (np.radians(rng.uniform(*span, count)) for span in (azimuth, elevation))
    return {"azimuths": azimuths, "elevations": elevations, "times": rng.uniform(-0.02, 0.02, count)}


def directions(azimuths, elevations):
    flat = np.cos(elevations)
    return np.stack([flat * np.cos(azimuths), flat * np.sin(azimuths), np.sin(elevations)], axis=-1)


def rigid(rng):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_rotvec(rng.normal(size=3)).as_matrix(), rng.normal(size=3)
    return matrix


def tensors(arguments):
    return {k: torch.tensor(v, dtype=torch.float32) if isinstance(v, np.ndarray) else v for k, v in arguments.items()}


def keep_gaussians(arguments, rows):
    return {k: v[rows] if k in GAUSSIAN_ARGUMENTS and v is not None else v for k, v in arguments.items()}


def _gaussians(rng, positions, viewmat, sizes, opacity):
    count = len(positions)
    return {
        "means": (positions - viewmat[:3, 3]) @ viewmat[:3, :3],
        "quats": rng.normal(size=(count, 4)),
        "scales": np.exp(rng.uniform(*np.log(sizes), (count, 3))),
        "opacities": rng.uniform(*opacity, count).clip(max=1),
        "velocities": rng.normal(0, 4, (count, 3)),
    }
