"""The kernels that see a sweep from beside its lidar, against plain PyTorch."""

import math

import pytest
import torch
from torch.nn.functional import max_pool2d, normalize, pad
from torch.testing import assert_close

from splatad_ns.kernels.side_sweep import COLUMNS, ROWS, Returns, aimed, free_share


def angles(points):
    x, y, z = points.T
    return y.atan2(x), z.atan2(x.hypot(y))


def hidden(points, returned):
    (azimuths, elevations), ranges, cell = angles(points), points.norm(dim=1), math.tau / COLUMNS
    cells = ((elevations + math.pi / 2) / cell).long() * COLUMNS + (azimuths / cell).floor().long() % COLUMNS
    nearness = ranges.new_zeros(ROWS * COLUMNS).scatter_reduce_(0, cells, returned / ranges, "amax")
    nearness = pad(pad(nearness.view(1, ROWS, COLUMNS), (1, 1), mode="circular"), (0, 0, 0, 4))
    return max_pool2d(nearness, (5, 3), stride=1).flatten()[cells] * ranges * 0.85 > 1


def test_rays_are_aimed_at_the_returns_that_are_not_hidden(device):
    torch.manual_seed(0)
    directions, returned = normalize(torch.randn(5003, 3) * torch.tensor([1, 1, 0.1])), torch.rand(5003) > 0.2
    returns = Returns(directions, (5 + 40 * torch.rand(5003)) * returned, 0.1 * torch.rand(5003))
    arm, upright = torch.tensor([0.5, -2, 0.3]), torch.tensor([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])
    points = directions * returns.ranges[:, None] + pad(returns.heights[:, None], (2, 0)) - arm
    points = points.where(returned[:, None], directions)
    azimuths, elevations = angles(points)
    within = returned & (elevations >= -0.2) & (elevations <= 0.1)
    usable = within & ~hidden(points @ upright.T, returned)
    assert 0.1 < usable.sum() / within.sum() < 0.9

    found = aimed(Returns(*(each.to(device) for each in returns)), arm.to(device), upright.to(device), (-0.2, 0.1))
    assert_close(found[:3], (normalize(points), azimuths, elevations.clamp(-0.2, 0.1)), check_device=False)
    assert found.ranges.cpu().isclose(points.norm(dim=1) * usable).float().mean() > 0.999  # but for cells' edges


@pytest.mark.parametrize(
    ("points", "share"),
    [([], 1), ([[0, -2, 0], [1.3, 2, 0]], 1), ([[0, 9, 0], [1, 3.2, 0]], 0.5), ([[0, 1, 0]], 0)],
)
def test_the_arm_ends_short_of_the_first_return_near_it(device, points, share):
    points = torch.tensor(points, dtype=torch.float32, device=device).view(-1, 3)
    returns = Returns(normalize(points), points.norm(dim=1), points.new_zeros(len(points)))
    assert free_share(returns, points.new_tensor([0, 4, 0])).item() == pytest.approx(share)
