"""The first Gaussians: lidar returns, coloured from the images, and more points where the lidar does not reach."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from splatad_ns.drive.ground import Ground
from splatad_ns.drive.log import DriveLog, ImageCapture, LogError, SweepCapture, Track
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.selection import spread
from splatad_ns.drive.tracks import inside_box
from splatad_ns.geometry import fit_planes, to_parent
from splatad_ns.scene.gaussians import GaussianParameters
from splatad_ns.training.actors import under
from splatad_ns.training.carving import lane_of, room_below_the_sky, seen_through
from splatad_ns.training.config import SeedingConfig
from splatad_ns.training.road import ON_GROUND, Tiling
from splatad_ns.training.sky_masks import SkyMasks
from splatad_ns.training.stereo import NEIGHBOURS, Load, stereo_seeds

NEAR_REACH = np.array([70.0, 70.0, 25.0])
"""Metres around the path that the near random points fill."""
FARTHEST = 10_000.0
SKY_IMAGES, STEREO_IMAGES = 12, 400
"""How many images colour the far points, and how many at most give stereo seeds."""
BOX_PADDING = (0.125, 0.125, 0.05)
SURFACE_NEIGHBOURS = 12
THINNEST = 0.1
"""A disc's least thickness, as a share of its width."""
BROAD_SEED, SEED_REACH = 0.3, 3.0
"""Metres of scale, and the standard deviations within which a seed shows."""

FEATURE_NOISE = 0.2
"""The spread of the random part of informed features."""

Seeds = Float[np.ndarray, "N 7"]
"""Position in the body's frame, colour and intensity. What is not known is NaN."""


def seed_gaussians(
    log: DriveLog,
    actors: tuple[Track, ...],
    config: SeedingConfig,
    cap: int,
    feature_channels: int,
    seed: int,
    sky_map: bool = False,
    tiling: Tiling | None = None,
    sky: SkyMasks | None = None,
) -> GaussianParameters:
    """Makes a scene's first Gaussians, at most `cap` of them. Without a `sky_map`, the far ones must show the sky."""
    rng = np.random.default_rng(seed)
    load = functools.lru_cache((NEIGHBOURS + 1) * len(log.cameras))(_usable_pixels)
    ground = tiling.ground if tiling else None
    from_lidar = _lidar_seeds(log, actors, config, ground, load, rng)
    on_ground, static, *on_actors = (_all_coloured(seeds, config, rng) for seeds in from_lidar)
    sky = (sky or SkyMasks(log)) if config.stereo_points or config.carve else None
    from_images = list(_image_seeds(log, config.stereo_points, sky, load, rng)) if sky else []
    near, far = _surroundings(log, config, load, rng)
    guessed = np.concatenate([*from_images, near, far])
    if config.carve and sky:
        guessed = _carved(guessed, 0 if sky_map else len(far), log, sky)
    if config.carve and not log.cameras and all(lidar.listed for lidar in log.lidars):
        # Such lidars show too little of the empty space to carve by, and what was left would come back as returns.
        guessed = guessed[:0]
    if tiling:
        guessed = guessed[~(guessed[:, 2] < tiling.ground.height_at(guessed[:, :2]))]
        on_ground = _at_most(cap, _tiles(tiling, np.concatenate([on_ground, static])), rng)
    bodies = [np.concatenate([static, guessed])]
    if config.carve:
        bodies[0] = bodies[0][~lane_of(log).holds(bodies[0][:, :3])]
    on_actors = [
        np.concatenate([seeds, seeds * [1, -1, 1, 1, 1, 1, 1]])
        if config.mirror_actors and not track.deformable
        else seeds
        for track, seeds in zip(actors, on_actors, strict=True)
    ]
    room = _fair_share(int(config.actor_share * cap), [len(seeds) for seeds in on_actors])
    for track, seeds in zip(actors, on_actors, strict=True):
        filling = rng.uniform(-0.5, 0.5, (config.actor_points, 3)) * track.size
        shadow = _blank(under(track, ground) if ground and config.shadows else np.empty((0, 3)))
        shadow[:, 3:6] = 0
        filling = _all_coloured(_blank(filling), config, rng)
        bodies.append(np.concatenate([_at_most(room, seeds, rng), filling, shadow]))
    share = min(1.0, (cap - len(on_ground)) / max(sum(map(len, bodies)), 1))
    bodies = [_at_most(int(share * len(seeds)), seeds, rng) for seeds in bodies]
    bodies[0] = np.concatenate([on_ground, bodies[0]])  # thinned at random, the ground would have holes
    bodies = [_in_spatial_order(seeds) for seeds in bodies]

    seeds, count = np.concatenate(bodies), sum(map(len, bodies))
    if count == 0:
        raise LogError(f"{log.name} gives no Gaussians to start from. Raise the numbers of seeds or their cap.")
    shapes = np.concatenate([_shapes(body[:, :3], config, rng) for body in bodies])
    if config.carve and sky and sky_map:
        _keep_off_the_sky(seeds[: len(bodies[0]), :3], shapes[: len(bodies[0]), 4:], log, sky)
    params = {
        "means": seeds[:, :3],
        "quats": shapes[:, :4],
        "scales": np.log(shapes[:, 4:]),
        "opacities": np.full(count, np.log(config.opacity / (1 - config.opacity))),
        "features": np.concatenate([seeds[:, 3:6], _features(seeds[:, 6], feature_channels, config, rng)], axis=1),
    }
    body_ids = torch.from_numpy(np.repeat(np.arange(len(bodies), dtype=np.int32), [len(body) for body in bodies]))
    tensors = {name: torch.tensor(values, dtype=torch.float32) for name, values in params.items()}
    return GaussianParameters(tensors, body_ids)


def _tiles(tiling: Tiling, returns: Seeds) -> Seeds:
    """Each takes the colour and the intensity of the nearest returns."""
    points = tiling.points()
    if not len(returns):
        return returns
    _, nearest = KDTree(returns[:, :3]).query(points, range(1, min(3, len(returns)) + 1))
    return np.column_stack([points, returns[nearest, 3:].mean(axis=1)])


def _carved(guessed: Seeds, sky_seeds: int, log: DriveLog, sky: SkyMasks) -> Seeds:
    """Without those in empty space. The last `sky_seeds` are meant to show the sky."""
    kept = room_below_the_sky(guessed[:, :3], log, sky) > 0
    kept[len(guessed) - sky_seeds :] = True
    return guessed[kept][~seen_through(guessed[kept, :3], log)]


def _keep_off_the_sky(
    points: Float[np.ndarray, "N 3"], scales: Float[np.ndarray, "N 3"], log: DriveLog, sky: SkyMasks
) -> None:
    """Shrinks the broad seeds in place. One without neighbours would reach far above the roof that hides it."""
    broad = np.flatnonzero(scales.max(axis=1) > BROAD_SEED)
    most = np.maximum(room_below_the_sky(points[broad], log, sky) / SEED_REACH, BROAD_SEED)
    scales[broad] = np.minimum(scales[broad], most[:, None])


def _features(
    intensities: Float[np.ndarray, " N"], channels: int, config: SeedingConfig, rng: np.random.Generator
) -> Float[np.ndarray, "N C"]:
    """Informed, the first is 1, so that its blend tells the decoders whether a ray met anything, and the second is the
    standardised intensity."""
    features = rng.standard_normal((len(intensities), channels))
    if config.informed_features:
        known = np.ma.masked_invalid(intensities)
        standard = ((known - known.mean()) / (known.std() + 1e-6)).filled(0)
        features *= FEATURE_NOISE
        features[:, :2] += np.column_stack([np.ones(len(features)), standard])[:, :channels]
    return features


def _fair_share(total: int, wishes: list[int]) -> int:
    """The most that each may have. What the small actors do not need goes to the large ones."""
    smallest = sorted(wishes)
    return max(((total - sum(smallest[:k])) // (len(wishes) - k) for k in range(len(wishes))), default=0)


def _usable_pixels(image: ImageCapture) -> UInt8[np.ndarray, "H W 3"]:
    return image.load() if image.mask is None else image.load() * image.mask[..., None]


def _lidar_seeds(
    log: DriveLog,
    actors: tuple[Track, ...],
    config: SeedingConfig,
    ground: Ground | None,
    load: Load,
    rng: np.random.Generator,
) -> list[Seeds]:
    """For smooth ground, for the rest of the static world, then for each actor. A return belongs to the box that
    held it when it was measured."""
    bodies: list[list[Seeds]] = [[np.empty((0, 7))] for _ in range(2 + len(actors))]
    for capture in log.sweeps:
        points, times, intensities = _returns(capture, log)
        images = sorted(log.images, key=lambda image: abs(image.time - capture.time))[: 2 * len(log.cameras)]
        free = np.ones(len(points), bool)
        for track, seeds in zip(actors, bodies[2:], strict=True):
            inside, local = inside_box(track, points, times, BOX_PADDING)
            seeds.append(_coloured(local[free[inside]], intensities[inside & free], track, log, images, load)[0])
            free &= ~inside
        points, intensities = points[free], intensities[free]
        static, seen = _coloured(points, intensities, None, log, images, load)
        ranges = np.linalg.norm(points - log.world_from_sensor(capture)[:3, 3], axis=1)
        weights = ranges**config.range_preference * np.where(seen, config.view_preference, 1)
        floor = ground.height_at(points[:, :2], smooth_only=True) if ground else np.nan
        level = np.abs(points[:, 2] - floor) < ON_GROUND
        bodies[0].append(_at_most(config.ground_points // len(log.sweeps), static[level], rng))
        bodies[1].append(_at_most(config.lidar_points // len(log.sweeps), static[~level], rng, weights[~level]))
    return [np.concatenate(seeds) for seeds in bodies]


def _image_seeds(log: DriveLog, total: int, sky: SkyMasks, load: Load, rng: np.random.Generator) -> Iterator[Seeds]:
    returns = functools.lru_cache(len(log.lidars))(lambda sweep: _returns(sweep, log)[0])
    images = spread(log.images, STEREO_IMAGES) if total else ()
    for image in sorted(images, key=lambda image: image.time):
        sweeps = sorted(log.sweeps, key=lambda sweep: abs(sweep.time - image.time))[: len(log.lidars)]
        points = np.concatenate([np.empty((0, 3)), *map(returns, sweeps)])
        seeds = stereo_seeds(image, points, sky.of(image), total // len(images), log, load, rng)
        yield np.column_stack([seeds, np.full(len(seeds), np.nan)])


def _returns(
    capture: SweepCapture, log: DriveLog
) -> tuple[Float[np.ndarray, "N 3"], Float[np.ndarray, " N"], Float[np.ndarray, " N"]]:
    """Where in the world, when, and how bright."""
    sweep = capture.load()
    points = compensate(sweep, capture.sensor, log.ego, capture.time)
    times = capture.time + sweep.times.astype(np.float64)
    return points[sweep.returned], times[sweep.returned], sweep.intensities[sweep.returned]


def _coloured(
    points: Float[np.ndarray, "N 3"],
    intensities: Float[np.ndarray, " N"],
    actor: Track | None,
    log: DriveLog,
    images: list[ImageCapture],
    load: Load,
) -> tuple[Seeds, Bool[np.ndarray, " N"]]:
    """Each point takes its colour from the first image that it falls in. Also returns which points found one."""
    seeds = np.column_stack([points, np.full(points.shape, np.nan), intensities])
    found = np.zeros(len(points), dtype=bool)
    poses = actor.trajectory.at([image.time for image in images]) if actor and len(points) else None
    for index, image in reversed(list(enumerate(images if len(points) else []))):
        world = points if poses is None else to_parent(poses[index], points)
        seen, pixels = log.pixels_of(world, image)
        seeds[seen, 3:6] = load(image)[pixels] / 255
        found |= seen
    return seeds, found


def _surroundings(log: DriveLog, config: SeedingConfig, load: Load, rng: np.random.Generator) -> list[Seeds]:
    """Near, then far. Only the far ones may take an image's colour, since most near ones are in free space."""
    path = log.ego.at([capture.time for capture in log.captures])[:, :3, 3]
    low, high = path.min(axis=0) - NEAR_REACH, path.max(axis=0) + NEAR_REACH
    directions = rng.standard_normal((config.far_points, 3))
    directions[:, 2] = np.abs(directions[:, 2])
    distances = 1 / rng.uniform(1 / FARTHEST, 2 / (high - low)[:2].min(), (config.far_points, 1))
    far = (low + high) / 2 + distances * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    near = rng.uniform(low, high, (config.near_points, 3))
    images = [] if config.random_colours else spread(log.images, SKY_IMAGES)
    skyline, _ = _coloured(far, np.full(len(far), np.nan), None, log, images, load)
    return [_all_coloured(seeds, config, rng) for seeds in (_blank(near), skyline)]


def _blank(points: Float[np.ndarray, "N 3"]) -> Seeds:
    return np.column_stack([points, np.full((len(points), 4), np.nan)])


def _all_coloured(seeds: Seeds, config: SeedingConfig, rng: np.random.Generator) -> Seeds:
    unseen = np.isnan(seeds[:, 3])
    if config.random_colours:
        seeds[unseen, 3:6] = rng.random((unseen.sum(), 3))
    else:
        seeds[unseen, 3:6] = 0.5 if unseen.all() else seeds[~unseen, 3:6].mean(axis=0)
    return seeds


def _at_most(count: int, seeds: Seeds, rng: np.random.Generator, weights: np.ndarray | None = None) -> Seeds:
    """A random choice, in the seeds' own order."""
    if len(seeds) <= count:
        return seeds
    chances = None if weights is None else weights / weights.sum()
    return seeds[np.sort(rng.choice(len(seeds), count, replace=False, p=chances))]


def _in_spatial_order(seeds: Seeds) -> Seeds:
    """That of a k-d tree's leaves. Neighbours in memory are then culled together, and share cache lines in a render."""
    return seeds[KDTree(seeds[:, :3]).indices]


def _shapes(points: Float[np.ndarray, "N 3"], config: SeedingConfig, rng: np.random.Generator) -> np.ndarray:
    """[N, 7]: a quaternion and three scales. Points with too few neighbours take them to be a metre away."""
    count = SURFACE_NEIGHBOURS if config.follow_surfaces and len(points) > SURFACE_NEIGHBOURS else 3
    distances, neighbours = KDTree(points).query(points, k=count + 1, workers=torch.get_num_threads())
    size = config.scale * np.nan_to_num(distances[:, 1:4].mean(axis=1, keepdims=True), posinf=1.0).clip(min=1e-3)
    if count == 3:
        return np.concatenate([rng.standard_normal((len(points), 4)) / 2, size.repeat(3, axis=1)], axis=1)
    _, variances, axes = fit_planes(points[neighbours])
    axes[..., 0] *= np.linalg.det(axes)[:, None]
    thickness = np.sqrt(variances[:, :1] / (variances[:, 1:2] + 1e-12 / (count + 1))).clip(THINNEST, 1)
    quats = Rotation.from_matrix(axes).as_quat(scalar_first=True)
    return np.concatenate([quats, size * thickness, size, size], axis=1)
