from dataclasses import replace

import numpy as np
import pytest
import torch
from hall import HALL, cast, pose, trajectory
from stage import CAMERA, LIDAR, PARKED, photograph, stage

from splatad_ns.drive.motion import compensate
from splatad_ns.kernels.lenses import PixelRays
from splatad_ns.scene.decoders import Seen
from splatad_ns.scene.rays import SECTORS, LidarRays, pixel_directions

SWERVING = trajectory(lambda time: pose((30 * (time - 1), 0, 0), yaw=0.4 * time), np.linspace(-1, 3, 401))


def hall_scene(**options):
    """The hall's floor and four walls, tiled with thin discs."""
    means, scales = [], []
    for axis, side in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)]:
        lines = [np.arange(low, min(high, 8 if k == 2 else high) + 0.1, 0.2) for k, (low, high) in enumerate(HALL.T)]
        lines[axis] = HALL[side, axis]
        means.append(np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 3))
        scales.append(np.tile(np.where(np.arange(3) == axis, 0.002, 0.12), (len(means[-1]), 1)))
    return stage(np.concatenate(means), np.concatenate(scales), **options)


def scan(scene, sweep, time=1.0):
    return scene.render_lidar(LidarRays.of(LIDAR, sweep, scene.device), scene.rig.viewpoint(LIDAR.name, time))


def wall_errors(scene):
    """By how much the rays that truly hit a wall are off, and when they were fired."""
    truth = cast(LIDAR, SWERVING, 1.0)
    on_wall = compensate(truth, LIDAR, SWERVING, 1.0)[:, 2] > HALL[0, 2] + 0.5
    return np.abs(scan(scene, truth).ranges.detach().numpy() - truth.ranges)[on_wall], truth.times[on_wall]


def test_a_fast_turning_lidar_measures_the_walls_at_both_ends_of_its_sweep():
    errors, times = wall_errors(hall_scene(ego=SWERVING))
    for part in (times < -0.048, np.abs(times) < 0.048, times > 0.048):
        # Motion within a sweep is linear, which leaves spin × speed × time² = 3 cm at its ends.
        assert np.quantile(errors[part], 0.99) < 0.06


def test_without_its_rolling_shutter_it_does_not():
    errors, _ = wall_errors(hall_scene(ego=SWERVING, lidar_rolling_shutter=False))
    assert np.quantile(errors, 0.9) > 0.5


def test_only_the_expected_range_floats_between_two_surfaces():
    sweep, means, scales = (
        cast(LIDAR, PARKED, 1.0),
        [[10.8, -0.3, 1], [20.8, -0.3, 1]],
        [[0.01, 0.3, 0.3], [0.01, 9, 9]],
    )
    ahead = (np.abs(sweep.azimuths + 0.3) < 0.1) & (np.abs(sweep.elevations) < 0.1)
    floating = {}
    for kind in ("median", "expected"):
        ranges = scan(stage(means, scales, lidar_range=kind), sweep).ranges[ahead]
        floating[kind] = int(((ranges > 11) & (ranges < 18)).sum())
    assert floating["median"] == 0 < floating["expected"]


def test_a_ray_that_meets_nothing_does_not_return():
    scene = stage([[10, 0, 1]], [0.3])
    scene.lidar_decoder.last.bias.data[1] = -100
    sweep = cast(LIDAR, PARKED, 1.0)
    returned = scan(scene, sweep).returned.numpy()
    assert returned.any()
    assert not returned[np.abs(sweep.azimuths + 0.3) > 0.2].any()


def test_a_blind_spot_drops_its_ring_and_sector_alone():
    scene, sweep = hall_scene(), cast(LIDAR, PARKED, 1.0)
    scene.lidar_decoder.last.bias.data[1] = -100
    scene.blind_spots.data.view(-1, SECTORS)[5, : SECTORS // 4] = 200
    hidden = (sweep.rings == 5) & (sweep.azimuths >= 0) & (sweep.azimuths < np.pi / 2)
    assert np.array_equal(~scan(scene, sweep).returned.numpy(), hidden)


def test_antialiasing_fades_what_is_smaller_than_a_pixel():
    smooth, classic = (photograph(stage([[10, 0, 0]], [0.06], antialiasing=on), 0).alpha.sum() for on in (True, False))
    variance = (80 * 0.06 / 10) ** 2
    assert (smooth / classic).item() == pytest.approx(variance / (variance + 0.3), rel=0.05)


@pytest.mark.parametrize(("decoder", "reach"), [("cnn", 9), ("mlp", 1)])
def test_only_the_cnn_sees_neighbouring_pixels(decoder, reach):
    scene = stage([[10, 0, 0]], [1], camera_decoder=decoder)
    inputs = torch.rand(15, 15, 13, requires_grad=True)
    scene.camera_decoder(Seen(inputs, PixelRays(), torch.eye(3)), scene.embeddings[0])[7, 7].sum().backward()
    assert int((inputs.grad.abs() > 1e-5 * inputs.grad.abs().max()).any(dim=2).sum()) == reach**2


@pytest.mark.parametrize("embeddings", [True, False])
def test_sensors_look_alike_without_embeddings(embeddings):
    scene = stage([[10, 0, 0]], [1], sensor_embeddings=embeddings)
    seen = Seen(torch.rand(8, 8, 13), PixelRays(), torch.eye(3))
    assert torch.equal(*(scene.camera_decoder(seen, own) for own in scene.embeddings)) != embeddings


def test_depth_is_along_the_optical_axis_and_zero_in_the_sky():
    image = photograph(stage([[10, 4, 0]], [0.3]), 0)
    assert image.depth[32, [16, 90]].tolist() == pytest.approx((10, 0))


def test_pixel_directions_are_unit_vectors_in_the_world():
    directions = pixel_directions(CAMERA, torch.tensor(CAMERA.ego_from_sensor[:3, :3], dtype=torch.float32))
    top_left = np.array([80, 47.5, 31.5])
    assert directions[0, 0].tolist() == pytest.approx(top_left / np.linalg.norm(top_left), abs=1e-6)


def test_nothing_returns_from_beyond_the_lidar_s_reach():
    scene, sweep = hall_scene(), cast(LIDAR, PARKED, 1.0)
    scene.lidar_decoder.last.bias.data[1] = -100
    rays = LidarRays.of(replace(LIDAR, max_range=12.0), sweep, scene.device)
    render = scene.render_lidar(rays, scene.rig.viewpoint(LIDAR.name, 1.0))
    assert 11.9 < render.ranges[render.returned].max() < 12


def test_at_speed_the_road_under_the_lidar_is_no_wall_around_it():
    """The lowest beam meets the road 5 m away."""
    road = np.stack(np.meshgrid(np.arange(-12, 12, 0.3), np.arange(-9, 9, 0.3), -1.1), axis=-1).reshape(-1, 3)
    scene = stage(road, [[0.35, 0.35, 0.02]], ego=SWERVING, skip_steep=True)
    with torch.no_grad():
        ranges = scan(scene, LIDAR.scan_pattern()).ranges
    assert (ranges > 0).sum() > 3000 and ranges[ranges > 0].min() > 3.5
