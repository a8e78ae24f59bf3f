"""The first Gaussians: lidar returns, coloured from the images, and random points where the lidar does not reach."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from jaxtyping import Float, UInt8
from scipy.spatial import KDTree

from splatad_ns.drive.log import DriveLog, ImageCapture, Track
from splatad_ns.drive.motion import compensate, to_child, to_parent
from splatad_ns.drive.tracks import inside_box
from splatad_ns.scene.gaussians import Gaussians
from splatad_ns.training.config import SeedingConfig

NEAR_REACH = np.array([70.0, 70.0, 25.0])
"""Metres around the path that the near random points fill."""
FARTHEST = 10_000.0
BOX_PADDING = (0.125, 0.125, 0.05)

Seeds = Float[np.ndarray, "N 6"]
"""Position in the body's frame, then colour."""


def seed_gaussians(
    log: DriveLog, actors: tuple[Track, ...], config: SeedingConfig, cap: int, feature_channels: int, seed: int
) -> Gaussians:
    rng = np.random.default_rng(seed)
    static, *on_actors = _lidar_seeds(log, actors, config.lidar_points, rng)
    bodies = [np.concatenate([static, _coloured_at_random(_surroundings(log, config, rng), rng)])]
    room = int(config.actor_share * cap / max(len(actors), 1))
    for track, seeds in zip(actors, on_actors, strict=True):
        if config.mirror_actors and not track.deformable:
            seeds = np.concatenate([seeds, seeds * [1, -1, 1, 1, 1, 1]])
        filling = rng.uniform(-0.5, 0.5, (config.actor_points, 3)) * track.size
        bodies.append(np.concatenate([_at_most(room, seeds, rng), _coloured_at_random(filling, rng)]))
    share = min(1.0, cap / max(sum(map(len, bodies)), 1))
    bodies = [_at_most(int(share * len(seeds)), seeds, rng) for seeds in bodies]

    seeds, count = np.concatenate(bodies), sum(map(len, bodies))
    spacing = np.concatenate([_spacing(body[:, :3]) for body in bodies])
    params = {
        "means": seeds[:, :3],
        "quats": rng.standard_normal((count, 4)) / 2,
        "scales": np.log(config.scale * spacing)[:, None].repeat(3, axis=1),
        "opacities": np.full(count, np.log(config.opacity / (1 - config.opacity))),
        "features": np.concatenate([seeds[:, 3:], rng.standard_normal((count, feature_channels))], axis=1),
    }
    body_ids = torch.from_numpy(np.repeat(np.arange(len(bodies), dtype=np.int32), [len(body) for body in bodies]))
    return Gaussians({name: torch.tensor(values, dtype=torch.float32) for name, values in params.items()}, body_ids)


def _lidar_seeds(log: DriveLog, actors: tuple[Track, ...], limit: int, rng: np.random.Generator) -> list[Seeds]:
    """For the static world, then for each actor. A return belongs to the box that held it when it was measured."""
    bodies: list[list[Seeds]] = [[np.empty((0, 6))] for _ in range(1 + len(actors))]
    load = functools.lru_cache(2 * len(log.cameras))(lambda image: image.load())
    for capture in log.sweeps:
        sweep = capture.load()
        points = compensate(sweep, capture.sensor, log.ego, capture.time)[sweep.returned]
        times = capture.time + sweep.times[sweep.returned].astype(np.float64)
        images = sorted(log.images, key=lambda image: abs(image.time - capture.time))[: 2 * len(log.cameras)]
        for track, seeds in zip(actors, bodies[1:], strict=True):
            inside, local = inside_box(track, points, times, BOX_PADDING)
            seeds.append(_coloured(local, track, log, images, load, rng))
            points, times = points[~inside], times[~inside]
        bodies[0].append(_coloured(_at_most(limit // len(log.sweeps), points, rng), None, log, images, load, rng))
    return [np.concatenate(seeds) for seeds in bodies]


def _coloured(
    points: Float[np.ndarray, "N 3"],
    actor: Track | None,
    log: DriveLog,
    images: list[ImageCapture],
    load: Callable[[ImageCapture], UInt8[np.ndarray, "H W 3"]],
    rng: np.random.Generator,
) -> Seeds:
    """Each point takes its colour from the first image that it falls in."""
    seeds = _coloured_at_random(points, rng)
    for image in reversed(images if len(points) else []):
        camera = image.sensor
        world = points if actor is None else to_parent(actor.trajectory.at(image.time), points)
        x, y, z = to_child(log.world_from_sensor(image), world).T
        u, v = camera.fx * x / np.maximum(z, 1e-3) + camera.cx, camera.fy * y / np.maximum(z, 1e-3) + camera.cy
        seen = (z > 0) & (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height)
        seeds[seen, 3:] = load(image)[v[seen].astype(int), u[seen].astype(int)] / 255
    return seeds


def _surroundings(log: DriveLog, config: SeedingConfig, rng: np.random.Generator) -> Float[np.ndarray, "N 3"]:
    path = log.ego.at([capture.time for capture in log.captures])[:, :3, 3]
    low, high = path.min(axis=0) - NEAR_REACH, path.max(axis=0) + NEAR_REACH
    directions = rng.standard_normal((config.far_points, 3))
    directions[:, 2] = np.abs(directions[:, 2])
    distances = 1 / rng.uniform(1 / FARTHEST, 2 / (high - low)[:2].min(), (config.far_points, 1))
    far = (low + high) / 2 + distances * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return np.concatenate([rng.uniform(low, high, (config.near_points, 3)), far])


def _coloured_at_random(points: Float[np.ndarray, "N 3"], rng: np.random.Generator) -> Seeds:
    return np.concatenate([points, rng.random(points.shape)], axis=1)


def _at_most(count: int, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random choice, in the rows' own order, which keeps neighbours close in memory."""
    return rows if len(rows) <= count else rows[np.sort(rng.choice(len(rows), count, replace=False))]


def _spacing(points: Float[np.ndarray, "N 3"]) -> Float[np.ndarray, " N"]:
    """The mean distance to the three nearest neighbours; a metre for points that have too few."""
    distances, _ = KDTree(points).query(points, k=[2, 3, 4], workers=torch.get_num_threads())
    return np.nan_to_num(distances.mean(axis=1), posinf=1.0).clip(min=1e-3)
