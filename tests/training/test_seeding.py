from dataclasses import replace

import numpy as np
import pytest
import torch
from gsplat.utils import normalized_quat_to_rotmat
from hall import HALL, distance_to_walls, lidar_log, pose, trajectory
from stage import CAMERA, actor

from splatad_ns.drive.log import DriveLog, ImageCapture, LogError
from splatad_ns.training.config import SeedingConfig
from splatad_ns.training.seeding import seed_gaussians
from splatad_ns.training.stereo import stereo_seeds

DRIVING = trajectory(lambda time: pose((10 * time, 0, 0), yaw=0.3 * time), np.linspace(-1, 2, 31))
LIDAR_ONLY = SeedingConfig(stereo_points=0, near_points=0, far_points=0, actor_points=0)


@pytest.fixture(scope="module")
def log():
    return lidar_log(DRIVING, [0.0, 0.2])


def seed(log, actors=(), cap=10**6, **options):
    gaussians = seed_gaussians(log, actors, replace(LIDAR_ONLY, **options), cap, 13, seed=0)
    return {name: values.detach().numpy() for name, values in gaussians.params.items()}, gaussians.body_ids.numpy()


def test_returns_are_seeded_on_the_surfaces_that_they_hit(log):
    means = seed(log)[0]["means"]
    assert len(means) == sum(sweep.load().returned.sum() for sweep in log.sweeps)
    assert distance_to_walls(means).max() < 1e-3


def test_discs_lie_in_their_surface(log):
    params, _ = seed(log, follow_surfaces=True)
    x, y, z = params["means"].T
    wall = (y > HALL[1, 1] - 0.01) & (np.abs(x) < 8) & (z > 0)
    normals = normalized_quat_to_rotmat(torch.tensor(params["quats"][wall]))[:, :, 0]
    assert normals[:, 1].abs().median() > 0.999
    assert np.median(np.diff(params["scales"][wall]), axis=0) == pytest.approx([np.log(10), 0], abs=1e-3)


@pytest.mark.parametrize(("deformable", "sides"), [(False, [-0.5, 0.5]), (True, [0.5])])
def test_an_actor_takes_the_returns_in_its_box_and_a_rigid_one_is_mirrored(log, deformable, sides):
    track = replace(actor(lambda time: pose((5, HALL[1, 1] - 0.5, 1)), [-1, 1]), deformable=deformable)
    params, bodies = seed(log, (track,))
    assert np.unique(params["means"][bodies == 1, 1].round(2)).tolist() == sides
    assert not (np.abs(params["means"][bodies == 0] - [5, 8.5, 1]) < [2, 1, 0.75]).all(axis=1).any()


def test_seeds_keep_within_the_cap_and_far_ones_are_above_the_horizon(log):
    means = seed(log, cap=1000, lidar_points=1000, near_points=500, far_points=500)[0]["means"]
    far = np.linalg.norm(means, axis=1) > 200
    assert len(means) == 1000
    assert far.sum() > 40 and (means[far, 2] > 0).all()


def test_no_seeds_at_all_is_an_error(log):
    with pytest.raises(LogError, match="hall gives no Gaussians"):
        seed(log, lidar_points=0)


def test_a_return_takes_the_colour_of_its_pixel(log):
    pixels = np.zeros((64, 96, 3), np.uint8)
    pixels[:, :48, 0] = pixels[:, 48:, 2] = 255
    params, _ = seed(replace(log, cameras=(CAMERA,), images=(ImageCapture(CAMERA, 0, 0.0, lambda: pixels),)))
    x, y, _ = params["means"].T
    seen = (x > 21.9) & (np.abs(y) > 0.01)
    assert np.array_equal(params["features"][seen, :3], np.where(y[seen, None] > 0, [1, 0, 0], [0, 0, 1]))


def test_stereo_finds_a_wall_that_no_lidar_saw():
    # At 10 m, each 0.5 m to the right moves the picture by 4 pixels.
    wall = np.random.default_rng(0).integers(0, 255, (64, 120, 3), dtype=np.uint8)
    ego = trajectory(lambda time: pose((0, -0.5 * time, 0)), [0, 5])
    images = tuple(ImageCapture(CAMERA, n, float(n), lambda n=n: wall[:, 4 * n : 4 * n + 96]) for n in range(6))
    log = DriveLog("wall", ego, (CAMERA,), (), images, ())
    seeds = matched(images[2], log)
    assert len(seeds) > 270
    assert np.quantile(np.abs(seeds[:, 0] - 10), 0.8) < 0.3


def matched(image, log):
    no_sky = np.zeros((64, 96), bool)
    return stereo_seeds(image, np.empty((0, 3)), no_sky, 300, log, lambda each: each.load(), np.random.default_rng(0))


def test_a_plain_picture_whose_exposure_changes_gives_no_stereo_seeds():
    images = [ImageCapture(CAMERA, n, 0.2 * n, lambda n=n: np.full((64, 96, 3), 255 - 30 * n, "u1")) for n in range(6)]
    assert len(matched(images[2], DriveLog("white", DRIVING, (CAMERA,), (), tuple(images), ()))) == 0


def test_no_guess_is_seeded_where_rays_passed_and_no_return_where_the_vehicle_drove(log):
    def with_a_body(capture):
        sweep = capture.load()
        bonnet = (np.abs(sweep.azimuths + 0.3) < 0.2) & (np.abs(sweep.elevations + 0.2) < 0.05)
        return replace(capture, load=lambda: replace(sweep, ranges=np.where(bonnet, 2, sweep.ranges)))

    def in_the_open(**options):
        bodied = replace(log, sweeps=tuple(map(with_a_body, log.sweeps)))
        means = seed(bodied, near_points=200_000, **options)[0]["means"]
        x, y, z = means.T
        return np.count_nonzero((x > 1) & (x < 18) & (np.abs(y + 0.3) < 1) & (np.abs(z - 0.5) < 0.2)), means

    (before, _), (after, means) = in_the_open(carve=False), in_the_open(carve=True)
    assert before > 200 and after == 0
    assert np.count_nonzero(distance_to_walls(means) < 1e-3) > 0.98 * sum(len(c.load().rings) for c in log.sweeps)


@pytest.mark.parametrize("at_random", [True, False])
def test_seeds_that_no_image_shows_are_plain_unless_asked_to_be_random(drive, config, at_random):
    seeds = seed_gaussians(drive, (), replace(config.seeding, random_colours=at_random), 10_000, 13, seed=0).params
    behind = seeds["features"][seeds["means"][:, 0] < drive.ego.at(0)[0, 3] - 5, :3].detach()
    assert behind.isfinite().all() and (len(behind.unique(dim=0)) > 30) == at_random


def test_informed_features_start_from_one_and_the_intensity(log):
    def dark_below(capture):
        sweep = capture.load()
        return replace(capture, load=lambda: replace(sweep, intensities=np.float32(sweep.elevations > 0)))

    seeds, _ = seed(replace(log, sweeps=tuple(map(dark_below, log.sweeps))), informed_features=True, near_points=2000)
    on_walls, features = distance_to_walls(seeds["means"]) < 0.01, seeds["features"]
    heights = seeds["means"][:, 2] - log.world_from_sensor(log.sweeps[0])[2, 3]
    assert features[:, 3].mean() == pytest.approx(1, abs=0.02)
    assert features[on_walls & (heights > 0.3), 4].mean() - features[on_walls & (heights < -0.3), 4].mean() > 1.9
    assert features[~on_walls, 4].mean() == pytest.approx(0, abs=0.05), "what has no return starts at the mean"


@pytest.mark.parametrize("sweeps", [0, 2])
def test_informed_features_are_finite_without_returns_or_with_equal_ones(drive, config, sweeps):
    def dark(capture):
        return replace(capture, load=lambda: replace(capture.load(), intensities=0 * capture.load().intensities))

    log = replace(drive, sweeps=tuple(map(dark, drive.sweeps[:sweeps])))
    assert seed_gaussians(log, (), config.seeding, 10_000, 13, seed=0).params["features"].abs().max() < 3
