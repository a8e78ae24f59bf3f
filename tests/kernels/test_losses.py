"""The kernels of the loss and of the road's discs, against plain PyTorch."""

import math

import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, l1_loss, mse_loss, normalize
from torch.testing import assert_close

from splatad_ns.geometry.motion import quaternion_product, quaternion_to_matrix
from splatad_ns.kernels.losses import ImageWeights, Rays, SweepWeights, image_terms, sweep_terms
from splatad_ns.kernels.road import Discs, lay_discs, reward_discs
from splatad_ns.kernels.ssim import masked, ssim


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same_with_gradients(found, expected, leaf):
    assert_close(found, expected, rtol=1e-5, atol=1e-7)
    pulls = torch.rand_like(expected)
    ours, theirs = (torch.autograd.grad(terms, leaf, pulls, retain_graph=True)[0] for terms in (found, expected))
    assert_close(ours, theirs, rtol=1e-4, atol=1e-6 * float(theirs.abs().max()))


@pytest.mark.parametrize("with_mask", [False, True])
def test_an_images_terms(device, with_mask):
    unclipped = (2 * torch.rand(19, 37, 3) - 0.5).to(device).requires_grad_()
    truth = (1.4 * torch.rand(19, 37, 3) - 0.2).clamp(0, 1).to(device)
    mask, weights = (torch.rand(19, 37) > 0.3).to(device) if with_mask else None, ImageWeights(0.2, 0.6, 0.3, 0.1)
    (rgb, wanted, share), beyond = masked(unclipped.clamp(0, 1), truth, mask), masked(unclipped, truth, mask)[0]
    overshoot = ((beyond - rgb.detach()).abs() * (rgb != wanted)).mean()
    rms = (mse_loss(rgb, wanted) / share + 1e-8).sqrt()
    plain = torch.stack([l1_loss(rgb, wanted) / share, rms, overshoot / share, (1 - ssim(rgb, wanted)) / share])
    found = image_terms(unclipped.clamp(0, 1), unclipped, truth, mask, weights)
    assert_same_with_gradients(found, plain * plain.new_tensor(weights), unclipped)


@pytest.mark.parametrize("kept_share", [1.0, 0.8])
def test_a_sweeps_terms(device, kept_share):
    rendered, weights = torch.rand(301, 5).to(device).requires_grad_(), SweepWeights(0.1, 0.2, 0.3, 0.4, 0.5)
    logits, ranges, agreements, intensities, sight = (rendered * rendered.new_tensor([60, 20, 1, 1, 1])).unbind(dim=1)
    logits, returned = logits - 30, (torch.rand(301) > 0.3).to(device)
    measured, brightness = (1 + 20 * torch.rand(301)).to(device) * returned, torch.rand(301).to(device)
    errors, returns = (ranges - measured).abs(), int(returned.sum())
    kept = returned & (errors <= errors[returned].kthvalue(math.ceil(kept_share * returns)).values)
    per_ray = errors, -((agreements + 0.05) / 1.05).log(), (intensities - brightness).square(), sight
    drop = binary_cross_entropy_with_logits(logits, (~returned).float())
    plain = torch.stack([drop, *(values[kept].sum() / returns for values in per_ray)])
    rays = Rays(logits, ranges, agreements, intensities, sight, measured, brightness)
    found = sweep_terms(rays, returns, kept_share, weights)
    assert_same_with_gradients(found, plain * plain.new_tensor(weights), rendered)


def road(device):
    shapes = {"means": (3,), "quats": (4,), "scales": (3,), "opacities": (), "lidar_biases": (), "features": (2,)}
    params = {name: torch.randn(500, *shape).to(device).requires_grad_() for name, shape in shapes.items()}
    planes = torch.column_stack([normalize(torch.randn(300, 3)), torch.randn(300)])
    return params, Discs(*(each.to(device) for each in (torch.randperm(500)[:300], planes, torch.randn(300, 3))))


def test_the_discs_reward_is_added_to_their_gradients(device):
    params, discs = road(device)
    opacities, scales = params["opacities"], params["scales"]
    plain = (
        0.3 * (-opacities[discs.rows]).sigmoid().sum() + 0.2 * (discs.ceilings.exp() - scales[discs.rows].exp()).sum()
    )
    scales.grad = torch.ones_like(scales)
    assert_close(reward_discs(params, discs, 0.3, 0.2), plain, rtol=1e-4, atol=0)
    assert_close((opacities.grad, scales.grad), torch.autograd.grad(plain + scales.sum(), (opacities, scales)))


@torch.no_grad()
def test_discs_are_laid_by_the_shortest_way_and_no_other_gaussian_moves(device):
    params, discs = road(device)
    expected, rows, normals = {name: each.clone() for name, each in params.items()}, discs.rows, discs.planes[:, :3]
    lifts = (params["means"][rows] * normals).sum(dim=1, keepdim=True) - discs.planes[:, 3:]
    axes = quaternion_to_matrix(params["quats"][rows])[:, :, 0]
    cosines = (axes * normals).sum(dim=1, keepdim=True)
    turns = normalize(torch.cat([1 + cosines.abs(), torch.linalg.cross(axes, normals) * cosines.sign()], dim=1))
    expected["means"][rows] -= normals * (lifts - lifts.clamp(-0.5, 0.5))
    expected["quats"][rows] = quaternion_product(turns, params["quats"][rows])
    expected["scales"][rows] = params["scales"][rows].minimum(discs.ceilings)
    expected["opacities"][rows], expected["lidar_biases"][rows] = params["opacities"][rows].clamp(min=0), 0
    lay_discs(params, discs, play=0.5)
    assert_close(params, expected)
