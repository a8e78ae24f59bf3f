from dataclasses import replace

import numpy as np
import pytest
import torch
from hall import cast, pose
from stage import LIDAR, PARKED, TIMES, actor, blob, photograph, stage

from splatad_ns.scene.file import pack, unpack
from splatad_ns.scene.rays import LidarRays
from splatad_ns.simulation import Simulator

CAR = actor(lambda time: pose((10, 3, 0)))
WALKER = replace(actor(lambda time: pose((10, 0, 0))), id="walker", size=(0.6, 0.6, 1.8), deformable=True)


def swaying(speed, means=((0, 0, 0),), **config):
    """The walker's Gaussians go left at `speed`, and are where they were seeded at 1 s."""
    scene = stage(means, [0.1], [2] * len(means), actors=[CAR, WALKER], deformation=True, **config)
    scene.deformation.offsets.data[:, 1] = torch.tensor(speed * (TIMES - 1)).view(-1, 1, 1, 1, 1)
    return scene


def rigid(speed, **config):
    return stage([[0, 0, 0]], [0.1], [1], actors=[actor(lambda time: pose((10, speed * (time - 1), 0)))], **config)


def sweep(scene, time):
    rays = LidarRays.of(LIDAR, cast(LIDAR, PARKED, time), scene.device)
    return scene.render_lidar(rays, scene.rig.viewpoint(LIDAR.name, time))


@pytest.mark.parametrize("shutter", [True, False])
def test_both_sensors_see_a_deformation_as_they_would_the_same_rigid_motion(shutter):
    config = {"camera_rolling_shutter": shutter, "lidar_rolling_shutter": shutter}
    soft, hard = swaying(20, **config), rigid(20, **config)
    assert photograph(hard, 1.07).alpha.max() > 0.5
    torch.testing.assert_close(photograph(soft, 1.07).alpha, photograph(hard, 1.07).alpha, atol=1e-3, rtol=0)
    assert sweep(hard, 1.07).ranges.any()
    torch.testing.assert_close(sweep(soft, 1.07).expected_ranges, sweep(hard, 1.07).expected_ranges, atol=0.01, rtol=0)


def test_velocities_are_the_slope_of_the_offsets():
    scene = swaying(0, np.random.default_rng(0).uniform(-0.4, 0.4, (20, 3)))
    scene.deformation.offsets.data.normal_(0, 0.1)
    before, now, after = (scene.state_at(time).gaussians for time in (0.729, 0.73, 0.731))
    assert now.velocities.abs().max() > 0.1
    torch.testing.assert_close(now.velocities, (after.means - before.means) / 0.002, atol=2e-3, rtol=0)


def test_a_foot_moves_without_the_head_and_a_car_does_not_deform():
    rider = replace(CAR, id="rider", size=(1.8, 0.7, 1.7))
    means = [[0, 0, -0.9], [0, 0, 0.9], [0, 0, -0.7], [0, 0, 0.85], [5, 5, 5]]
    scene = stage(means, [0.1], [3, 3, 1, 2, 0], actors=[CAR, rider, WALKER], deformation=True)
    scene.deformation.offsets.data[:, 0, 1, 0] = 0.25
    moved = scene.state_at(1.0).gaussians.means - scene.gaussians.params["means"]
    assert moved[:, 0].tolist() == pytest.approx([0.25, 0, 0, 0, 0], abs=1e-5)
    assert scene.deformation.rows.tolist() == [0, 1, 3]


def test_a_stored_scene_and_a_culled_one_deform_too():
    scene = swaying(-60)  # from far out of sight
    scene.gaussians.params["means"].data[:, 1] += 30
    loaded = unpack(*pack(scene), "stored")
    loaded.gaussians.prepare_culling()
    with torch.no_grad():
        assert photograph(scene, 1.5).alpha.max() > 0.5
        assert torch.equal(photograph(loaded, 1.5).rgb, photograph(scene, 1.5).rgb)


def test_a_clone_deforms_like_its_original():
    simulator = Simulator(swaying(2))
    clone = simulator.clone_actor("walker", "a").clone_actor("a", "b").remove_actor("walker").remove_actor("a")
    for each in (simulator, clone):
        centre, _ = blob(torch.tensor(each.render_camera("front", 1.5).alpha))
        assert centre == pytest.approx([48 - 80 * 1 / 10, 32], abs=0.1)
