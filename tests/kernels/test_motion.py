import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.linalg import cross

from splatad_ns.geometry.motion import Motion, retracted
from splatad_ns.kernels.motion import advanced, composed, corrected, seen_from

BODIES = 15
"""Enough for the gradient to need more than one block of threads."""


def normal(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def rotation_by(rotvec):
    return cross(torch.eye(3).to(rotvec).expand(*rotvec.shape, 3), rotvec[..., None, :]).matrix_exp()


def joined(rotation, *vectors):
    return torch.cat([rotation.flatten(-2), *vectors], dim=-1)


def random_table(seed, *batch):
    rotvec, *vectors = normal(seed, 4, *batch, 3)
    return joined(rotation_by(rotvec), *vectors)


def plain_correction(m, change):
    shift, rotvec, linear, angular = torch.nn.functional.pad(change, (0, 12 - change.shape[-1])).split(3, dim=-1)
    return joined(rotation_by(rotvec) @ m.rotation, m.position + shift, m.linear + linear, m.angular + angular)


def plain_advance(m, seconds):
    return plain_correction(m, torch.cat([m.linear, m.angular], dim=-1) * seconds)


def plain_composition(m, table):
    arm = m.rotation @ Motion(table).position
    return joined(m.rotation @ Motion(table).rotation, m.position + arm, m.linear + cross(m.angular, arm), m.angular)


def plain_view(m, table):
    s = Motion(table)
    position, spin = (m.position - s.position) @ s.rotation, m.angular @ s.rotation
    linear = (m.linear - s.linear) @ s.rotation - cross(spin, position)
    return joined(s.rotation.T @ m.rotation, position, linear, spin - s.angular @ s.rotation)


CASES = {
    "poses": (corrected, plain_correction, normal(1, BODIES, 6)),
    "poses and velocities": (corrected, plain_correction, normal(1, BODIES, 12)),
    "from zero": (corrected, plain_correction, torch.zeros(BODIES, 12, dtype=torch.float64)),
    "advanced": (advanced, plain_advance, torch.tensor(0.3, dtype=torch.float64)),
    "composed": (lambda m, table: composed(m, Motion(table)), plain_composition, random_table(2)),
    "seen": (lambda m, table: seen_from(m, Motion(table)), plain_view, random_table(2)),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_are_those_of_the_plain_formulas(name, device):
    ours, plain, operand = CASES[name]
    exact = [values.clone().requires_grad_() for values in (random_table(0, BODIES), operand)]
    given = [values.detach().float().to(device).requires_grad_() for values in exact]
    expected, found = plain(Motion(exact[0]), exact[1]), ours(Motion(given[0]), given[1]).table
    pull = normal(3, BODIES, 18)
    wanted = expected, *torch.autograd.grad(expected, exact, pull)
    for a, b in zip((found, *torch.autograd.grad(found, given, pull.to(found))), wanted, strict=True):
        torch.testing.assert_close(a.cpu().double(), b, atol=2e-5, rtol=2e-5)


@pytest.mark.parametrize("size", [0, 1e-6, 1, 3])
def test_corrections_follow_scipy_on_the_device_and_on_the_host(size):
    change = size * torch.nn.functional.normalize(normal(0, 5, 6))
    poses = Motion(random_table(1, 5)).poses()
    expected = Rotation.from_rotvec(change[:, 3:].numpy()).as_matrix() @ poses[:, :3, :3]
    found = corrected(Motion.at_rest(torch.tensor(poses).float()), change.float()).poses()
    np.testing.assert_allclose(found[:, :3, :3], expected, atol=1e-6)
    np.testing.assert_allclose(found, retracted(poses, change), atol=1e-6)


def test_relative_velocity_is_the_change_of_relative_position():
    bodies, sensor = Motion(random_table(1, 2).float()), Motion(random_table(2).float())

    def point(seconds):
        seen = seen_from(*(advanced(each, torch.tensor(seconds)) for each in (bodies, sensor)))
        return (seen.matrix() @ torch.tensor([0.3, -2.0, 1.0, 1.0]))[:, :3]

    seen = seen_from(bodies, sensor)
    velocity = seen.linear + cross(seen.angular, point(0.0))
    torch.testing.assert_close(velocity, (point(3e-3) - point(-3e-3)) / 6e-3, atol=2e-3, rtol=2e-3)


def test_a_mounted_sensor_swings_about_the_vehicle():
    vehicle, extrinsics = Motion(random_table(3).float()), Motion(random_table(4).float())
    ahead, behind = (composed(advanced(vehicle, torch.tensor(t)), extrinsics).position for t in (3e-3, -3e-3))
    torch.testing.assert_close(composed(vehicle, extrinsics).linear, (ahead - behind) / 6e-3, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("change", [torch.zeros(2, 6), torch.zeros(3, 19), torch.zeros(3, 6, dtype=torch.float64)])
def test_operands_that_do_not_fit_are_refused(change):
    with pytest.raises((TypeError, ValueError), match="operands"):
        corrected(Motion(random_table(0, 3).float()), change)
