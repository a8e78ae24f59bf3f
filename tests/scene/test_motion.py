import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from splatad_ns.geometry.motion import Motion, rotvec_to_matrix


def random_motion(seed, *batch):
    turn, *rest = torch.randn(4, *batch, 3, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
    return Motion(rotvec_to_matrix(turn), *rest)


@pytest.mark.parametrize("size", [0, 1e-6, 1, 3])
def test_rotation_vectors_follow_scipy(size):
    turns = size * np.random.default_rng(0).normal(size=(5, 3))
    assert rotvec_to_matrix(torch.tensor(turns)).numpy() == pytest.approx(Rotation.from_rotvec(turns).as_matrix())


def test_a_correction_can_be_learned_from_zero():
    assert torch.autograd.gradcheck(rotvec_to_matrix, torch.zeros(3, dtype=torch.float64, requires_grad=True))


def test_relative_velocity_is_the_change_of_relative_position():
    bodies, sensor = random_motion(1, 2), random_motion(2)

    def point(seconds):
        sensor_from_body, _, _ = bodies.after(seconds).seen_from(sensor.after(seconds))
        return (sensor_from_body @ torch.tensor([0.3, -2.0, 1.0, 1.0], dtype=torch.float64))[:, :3]

    _, linear, angular = bodies.seen_from(sensor)
    velocity = linear + torch.linalg.cross(angular, point(0.0))
    torch.testing.assert_close(velocity, (point(1e-5) - point(-1e-5)) / 2e-5, atol=1e-5, rtol=1e-5)


def test_a_mounted_sensor_swings_about_the_vehicle():
    vehicle, extrinsics = random_motion(3), Motion.at_rest(random_motion(4).matrix())
    ahead, behind = (vehicle.after(seconds).compose(extrinsics).position for seconds in (1e-5, -1e-5))
    torch.testing.assert_close(vehicle.compose(extrinsics).linear, (ahead - behind) / 2e-5, atol=1e-5, rtol=1e-5)
