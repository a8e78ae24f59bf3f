"""Depth, points, normals and the sky's share."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import yard as truth
from hall import pose, trajectory
from lighting_scores import gbuffer_at
from stage import TIMES, stage
from yard import GROUND, LENS, WALL

from splatad_ns.lighting.frustum import Frustum
from splatad_ns.lighting.normals import bilateral, filtered_normals, from_depth
from splatad_ns.lighting.sky import sky_share
from splatad_ns.sensors import Pinhole
from splatad_ns.simulation import Simulator

SLOPE = torch.tensor([0.36, -0.48, -0.8])


def view(focal=160):
    return Frustum.of(Pinhole(96, 64, focal, focal, 40, 30), LENS.ego_from_sensor)


def plane(camera, distance=5):
    """1/z of that whose normal in the camera is `SLOPE`."""
    x, y, _ = camera.grid(torch.device("cpu"))
    return -(SLOPE[0] * x + SLOPE[1] * y + SLOPE[2]) / distance


def degrees(normals, true):
    normals = np.asarray(normals) / np.linalg.norm(normals, axis=-1, keepdims=True)
    return np.degrees(np.arccos((normals @ np.asarray(true)).clip(-1, 1)))


def test_a_planes_normal_is_exact_on_both_sides_of_a_step():
    nearness = plane(view())
    nearness[:, 50:] /= 2
    assert degrees(from_depth(nearness, view()).permute(1, 2, 0), SLOPE).max() < 0.1
    torch.testing.assert_close(bilateral(nearness, view(), 0.04), nearness)


@pytest.mark.parametrize("focal", [160, 900])
def test_the_filter_takes_the_noise_out_of_the_normals(focal):
    camera, noise = view(focal), torch.randn(64, 96, generator=torch.Generator().manual_seed(0))
    nearness = plane(camera) * (1 + 0.003 * noise)
    raw, filtered = from_depth(nearness, camera), filtered_normals(nearness, camera, 0.04)
    assert np.median(degrees(raw.permute(1, 2, 0), SLOPE)) > 15
    assert np.median(degrees(filtered.permute(1, 2, 0), SLOPE)) < 4


@pytest.mark.parametrize("kind", ["raw", "filtered", "learned"])
def test_the_ground_and_the_wall_have_their_places_and_normals(yard, kind):
    gbuffer = gbuffer_at(yard.with_lighting({"normals": kind}), LENS, 1.0)
    normals, points = gbuffer.normal_image().numpy(), gbuffer.points.numpy()
    (_, ground), (_, wall) = truth.ground(), truth.wall()
    assert np.median(degrees(normals[ground], (0, 0, 1))) < (10 if kind == "raw" else 1)
    assert np.median(degrees(normals[wall], (-1, 0, 0))) < 1
    assert np.abs(points[2][ground] - GROUND).max() < 0.08 and np.abs(points[0][wall] - WALL).max() < 0.02
    assert not normals[:20].any()


def test_learned_normals_turn_with_their_actor(yard):
    tilted = yard.place_actor("7", trajectory(lambda _: pose((8, 0, 0), pitch=-0.9), TIMES))
    normals = gbuffer_at(tilted.with_lighting({"normals": "learned"}), LENS, 1.0).normal_image()
    assert degrees(normals[48, 96], (-np.sin(0.9), 0, np.cos(0.9))) < 3


def test_between_two_surfaces_the_expected_depth_is_in_free_space_and_the_median_is_not():
    scene = stage([(5, 0, 0), (9, 0, 0)], (0.01, 0.8, 0.8))
    scene.gaussians.params["opacities"].data[0] = -0.6
    median, expected = (
        gbuffer_at(Simulator(scene).with_lighting({"depth": kind}), LENS, 1.0).depth[48, 96]
        for kind in ("median", "expected")
    )
    assert min(abs(median - 5), abs(median - 9)) < 1e-3 and 6 < expected < 8


def test_a_rolling_shutter_does_not_bend_the_points():
    simulator = truth.yard(ego=trajectory(lambda time: pose((20 * (time - 1), 0, 0)), TIMES))
    x, y, _ = gbuffer_at(simulator, replace(LENS, readout_time=0.1), 1.0).points[:, 36, 150]
    earlier = 20 * 0.1 * (64 - 36.5) / 128  # metres by which the vehicle was further back for that row
    assert (x, y) == pytest.approx((WALL, (WALL + earlier) * (96 - 150.5) / 160), abs=0.02)


def test_sky_that_is_painted_beside_a_roof_is_sky_and_a_pale_wall_is_not():
    colour, cover = torch.tensor([0.6, 0.75, 0.95]).repeat(64, 96, 1), torch.zeros(64, 96)
    colour[15:, 30:60], cover[10:, 25:65] = torch.tensor([0.88, 0.87, 0.83]), 1
    share = sky_share(colour, 50 * cover, cover, 0 * cover, view(), 0.04)
    wall = torch.zeros(64, 96, dtype=torch.bool)
    wall[15:, 30:60] = True
    assert share[wall].max() < 0.5 and share[:28][~wall[:28]].min() > 0.95 and not share[40:].any()


@pytest.mark.parametrize(("measured", "expected"), [(0.0, 1), (1.0, 0)])
def test_a_blue_patch_close_by_is_sky_unless_it_was_measured(measured, expected):
    colour, cover = torch.tensor([0.6, 0.75, 0.95]).repeat(64, 96, 1), torch.ones(64, 96)
    assert (sky_share(colour, 15 * cover, cover, measured * cover, view(), 0.04)[:28] == expected).all()


@pytest.mark.parametrize("size", [(1, 1), (2, 40), (40, 3)])
@pytest.mark.parametrize("yaw", [0, 3], ids=["at the yard", "at nothing"])
def test_any_size_of_picture_is_lit(yard, size, yaw):
    lens = LENS.with_lens(Pinhole(*size, 900.0, 900.0, 1.0, 1.0))
    photo = yard.with_lighting("dusk").render_camera(lens, 1.0, pose(yaw=yaw))
    assert photo.rgb.any(axis=-1).all() and np.isfinite(photo.normals).all()


def test_a_bluish_shutter_in_a_wall_is_no_sky():
    colour, cover = torch.tensor([0.5, 0.3, 0.3]).repeat(64, 96, 1), torch.ones(64, 96)
    colour[5:20, 30:50] = torch.tensor([0.6, 0.75, 0.95])
    assert not sky_share(colour, 15 * cover, cover, 0 * cover, view(), 0.04).any()
