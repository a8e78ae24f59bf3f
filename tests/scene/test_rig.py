from dataclasses import replace

import numpy as np
import pytest
import torch
from hall import pose, trajectory
from stage import CAMERA, LIDAR, blob, photograph, stage

BEND = trajectory(lambda time: pose((10 * time, time**2, 0), yaw=0.2 * time), np.linspace(-1, 3, 401))


@pytest.fixture
def rig():
    return stage([[0, 0, 0]], [1], ego=BEND).rig.requires_grad_(False)


def place(rig, time, frame=None):
    return rig.viewpoint(LIDAR.name, time, frame).motion.position.numpy()


@pytest.mark.parametrize("time", [0, 0.333, 2])
def test_without_corrections_a_sensor_is_where_it_was_recorded(rig, time):
    matrix = rig.viewpoint(LIDAR.name, time).motion.matrix().numpy()
    assert matrix == pytest.approx(BEND.at(time) @ LIDAR.ego_from_sensor, abs=1e-4)


def test_a_held_out_capture_inherits_the_trajectory_and_the_mounting(rig):
    before = place(rig, 0.3, frame=99)
    rig.trajectory_translations[:, 2] = 0.25
    rig.extrinsic_translations[1, 2] = 0.5
    assert place(rig, 0.3, frame=99) - before == pytest.approx([0, 0, 0.75], abs=1e-5)


def test_a_capture_keeps_its_own_correction_to_itself(rig):
    before = place(rig, 0.2)
    rig.capture_poses[:, 2] = 1.0
    assert place(rig, 0.2, frame=1) - before == pytest.approx([0, 0, 1], abs=1e-5)
    assert place(rig, 0.2, frame=99) == pytest.approx(before)


def test_the_trajectory_correction_has_no_kink(rig):
    rig.trajectory_translations[4, 2] = 1.0
    heights = np.array([float(rig.ego(time).position[2]) for time in np.linspace(0, 2, 201)])
    assert heights.max() == pytest.approx(2 / 3, abs=1e-3)
    assert np.abs(np.diff(heights, 2)).max() < 2.05 * (0.01 / rig.knot_spacing) ** 2


def test_a_late_camera_sees_from_where_it_had_turned_to():
    spinning = trajectory(lambda time: pose((0, 3 * time, 0), yaw=time - 1), np.linspace(-1, 3, 41))
    scene = stage([[10, 3, 0]], [0.2], ego=spinning)
    later = blob(photograph(scene, 1.05).alpha)[0]
    assert later[0] - blob(photograph(scene, 1.0).alpha)[0][0] > 4
    scene.rig.delays.data[0] = 0.05
    assert blob(photograph(scene, 1.0).alpha)[0] == pytest.approx(later, abs=0.02)


def test_an_image_passes_gradients_to_every_correction():
    scene = stage([[20, 2, 1], [15, 0, -1]], [0.5], ego=BEND)
    (photograph(scene, 0.4, frame=2).alpha * torch.linspace(0, 1, 96)).sum().backward()
    assert [name for name, values in scene.rig.named_parameters() if not values.grad.any()] == []


def test_a_sensor_that_was_not_trained_on_keeps_its_place_beside_the_corrected_one():
    rig, beside = stage([[0, 0, 0]], 1.0).rig, pose((0.5, 0, 0.1), yaw=0.2)
    rig.extrinsic_translations.data[0], rig.extrinsic_rotvecs.data[0] = torch.tensor([[0, 0.3, 0], [0, 0, 0.1]])
    found = rig.viewpoint_beside(replace(CAMERA, name="other", ego_from_sensor=CAMERA.ego_from_sensor @ beside), 1.0)
    np.testing.assert_allclose(found.motion.poses(), rig.viewpoint("front", 1.0).motion.poses() @ beside, atol=1e-6)
    assert found.sensor == 0
