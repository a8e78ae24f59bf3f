"""Batches of shadow pages, against every Gaussian blended into every texel in float64."""

from dataclasses import replace

import emulator
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from kernels.test_cpu_builds import BUILDS, runnable, threads
from splatad_ns.kernels import backend as backends
from splatad_ns.kernels import shadows
from splatad_ns.kernels.pipeline import Gaussians, bound_chunks
from splatad_ns.kernels.shadows import Page, render_pages
from splatad_ns.sensors import Pinhole

TOLERANCE, SURE = 0.04, 0.5


def cloud(count=700, device="cpu"):
    """Two bodies, sorted along x so that chunks can be missed."""
    rng = np.random.default_rng(0)
    means = rng.uniform(-1, 1, (count, 3)) * (9, 2, 3)
    arrays = means[means[:, 0].argsort()], rng.normal(size=(count, 4)), rng.uniform(-4.5, -0.5, (count, 3))
    means, quats, scales, logits = (
        torch.tensor(each).float().to(device) for each in (*arrays, rng.normal(1, 2, count))
    )
    body_ids = (torch.arange(count, device=device) >= 600).int()
    chunks = bound_chunks(means, scales, body_ids) if count else None
    return Gaussians(means, quats, scales, logits, logits[:, None], body_ids=body_ids, raw=True, chunks=chunks)


def page(width, height, focal, shift, parallel=False, present=(True, True)):
    poses = np.stack([np.eye(4)] * 2)
    poses[:, :3, :3] = Rotation.from_rotvec([(0.1, 0.2, 0.3), (0.2, -0.1, 0)]).as_matrix()
    poses[:, :3, 3] = shift
    return Page(
        Pinhole.centred(width, height, focal).matrix, width, height, 0.24, 9, parallel, poses, np.array(present)
    )


PAGES = [
    page(37, 21, 14, (0, 0, 5)),
    page(50, 35, 9, (-5, 0, 0), parallel=True),
    page(16, 16, 9, (0, 90, 0), parallel=True),
    page(18, 40, 12, (-4, 0, 1.5)),
    page(33, 17, 9, (-7.5, 0, -20), parallel=True, present=(False, True)),
]


def plainly(gaussians, page):
    """The depths, and the texels whose transmittance never comes close to a half."""
    bodies, scales = gaussians.body_ids.numpy(), gaussians.scales.double().exp().numpy()
    rotations, shifts = page.view_from_body[bodies, :3, :3], page.view_from_body[bodies, :3, 3]
    centres = np.einsum("nij,nj->ni", rotations, gaussians.means.double().numpy()) + shifts
    axes = rotations @ Rotation.from_quat(gaussians.quats[:, [1, 2, 3, 0]].numpy()).as_matrix() * scales[:, None]
    focal, half, z = page.intrinsics[0, 0], page.intrinsics[:2, 2], centres[:, 2]
    jacobians, shown = np.tile(focal * np.eye(3)[:2], (len(z), 1, 1)), page.present[bodies]
    if page.parallel:
        places, depths = focal * centres[:, :2], z + 2 * np.linalg.norm(axes[:, 2], axis=1)
    else:
        places, distances = focal * centres[:, :2] / z[:, None], np.linalg.norm(centres, axis=1)
        jacobians[:, :, 2] = -places.clip(-1.3 * half, 1.3 * half)
        jacobians /= z[:, None, None]
        depths = z * (1 + 2 * np.linalg.norm(np.einsum("ni,nij->nj", centres, axes), axis=1) / distances**2)
        shown = shown & (z >= page.near) & (z <= page.far) & (z >= 1.5 * scales.max(axis=1))
    depths += (15 * (scales.min(axis=1) - SURE * TOLERANCE)).clip(0, 200 * TOLERANCE)
    sharp = (jacobians @ axes) @ (jacobians @ axes).transpose(0, 2, 1)
    blurred = sharp + 0.3 * np.eye(2)
    opacities = gaussians.opacities.double().sigmoid().numpy() * np.sqrt(np.linalg.det(sharp) / np.linalg.det(blurred))
    offsets = np.indices((page.width, page.height)).T[:, :, None] + 0.5 - half - places
    powers = np.einsum("hwni,nij,hwnj->hwn", offsets, np.linalg.inv(blurred), offsets) / 2
    alphas, order = (shown * opacities * np.exp(-powers)).clip(max=0.999), depths.argsort()
    through = (1 - alphas * (alphas >= 1 / 255))[..., order].cumprod(axis=-1)
    found = np.where(through[..., -1] <= 0.5, depths[order][(through <= 0.5).argmax(axis=-1)], np.inf)
    return found, np.abs(through - 0.5).min(axis=-1) > 1e-3


def rendered(gaussians, pages=PAGES):
    return [depths.cpu().numpy() for depths in render_pages(gaussians, pages, TOLERANCE, SURE)]


def assert_as_plainly(found):
    shaded = []
    for depths, each in zip(found, PAGES, strict=True):
        expected, decided = plainly(cloud(), each)
        assert decided.mean() > 0.95
        np.testing.assert_allclose(depths[decided], expected[decided], rtol=1e-4, atol=1e-3)
        shaded.append(np.isfinite(expected).sum())
    assert shaded[2] == 0 and min(shaded[:2] + shaded[3:]) > 5 and found[4].min() < 0


def test_each_texel_has_the_far_end_of_the_gaussian_that_halves_its_light(device):
    assert_as_plainly(rendered(cloud(device=device)))


@pytest.mark.parametrize("name", BUILDS)
def test_every_build_renders_them(name):
    runnable(name)
    with backends.cpu_build(name):
        assert_as_plainly(rendered(cloud()))


@pytest.mark.parametrize("order", emulator.ORDERS)
def test_the_order_of_threads_does_not_matter(emulation, order):
    with emulator.emulated(order):
        assert_as_plainly(rendered(cloud()))


def test_the_number_of_threads_does_not_matter():
    many, found = cloud(9000), []
    for count in (1, 3):
        with threads(count):
            found += rendered(many, [page(150, 90, 8, (0, 0, 0), parallel=True)])
    np.testing.assert_array_equal(*found)


@pytest.mark.parametrize(("limit", "value"), [("MOST_TESTS", 1500), ("MOST_PAIRS", 50)])
def test_smaller_batches_change_nothing(device, monkeypatch, limit, value):
    whole = rendered(cloud(device=device))
    monkeypatch.setattr(shadows, limit, value)
    for ours, theirs in zip(rendered(cloud(device=device)), whole, strict=True):
        np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("array", ["means", "quats", "scales", "opacities"])
def test_a_gaussian_that_is_not_a_number_casts_no_shadow(device, array):
    gaussians = replace(cloud(device=device), chunks=None)
    spoilt, faded = getattr(gaussians, array).clone(), gaussians.opacities.clone()
    spoilt[::3], faded[::3] = torch.nan, -20
    expected = rendered(replace(gaussians, opacities=faded))
    for ours, theirs in zip(rendered(replace(gaussians, **{array: spoilt})), expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_no_gaussians_cast_no_shadow(device):
    assert [np.isinf(depths).all() for depths in rendered(cloud(0, device))] == [True] * len(PAGES)
