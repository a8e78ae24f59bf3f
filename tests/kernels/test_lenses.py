"""Lenses in the kernels, against the reference, OpenCV and gsplat."""

import functools
import math

import cv2
import gsplat
import numpy as np
import pytest
import torch
from gsplat.cuda import _torch_impl
from lens_models import LENSES, to_pixel

from kernels import scenes
from kernels.rendering import Oracle, assert_small, differentiate, on_device, relative_errors
from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels import rasterization
from splatad_ns.kernels.pipeline import Bodies, Gaussians, bound_chunks, project
from splatad_ns.kernels.views import camera_view


def rays(angles, sides):
    return np.stack([np.sin(angles) * np.cos(sides), np.sin(angles) * np.sin(sides), np.cos(angles)], axis=-1)


def lens_scene(name, count=170, reach=1.35, **options):
    """Moving Gaussians all over the view of a small image, and out to `reach` times its limit."""
    lens, rng = LENSES[name].resized(48, 36), np.random.default_rng(3)
    angles = np.sqrt(rng.uniform(size=count)) * reach * lens.limit
    positions = rays(angles, rng.uniform(0, math.tau, count)) * rng.uniform(2, 10, (count, 1))
    scene = scenes.camera_scene(count, width=48, height=36, sizes=(0.05, 1.0), **options)
    pose = scene["viewmats"][0]
    means = (torch.tensor(positions).float() - pose[:3, 3]) @ pose[:3, :3]
    return scene | {"means": means, "Ks": torch.tensor(lens.matrix)[None].float(), "distortion": lens.distortion}


def orthographic():
    scene = scenes.camera_scene(camera_model="ortho")
    scene["Ks"][0, [0, 1], [0, 1]] /= 7
    return scene


CASES = {
    **{name: functools.partial(lens_scene, name) for name in LENSES},
    "all around": lambda: lens_scene("fisheye", reach=1.66),
    "read sideways, classic": lambda: lens_scene("mei", readout_direction="right_to_left", rasterize_mode="classic"),
    "near and far": lambda: lens_scene("circle", near_plane=4.0, far_plane=8.0),
    "gsplat's fisheye": lambda: scenes.camera_scene(camera_model="fisheye", field=1.8),
    "gsplat's ortho": orthographic,
}


@functools.cache
def oracle(case):
    return Oracle(CASES[case](), apart=case == "fisheye")


@pytest.mark.parametrize("case", CASES)
def test_each_lens_matches_the_reference(case, assert_matches):
    assert oracle(case).alpha.max() > 0.3
    assert_matches(oracle(case))


@pytest.mark.parametrize("focal", [0, math.nan])
def test_a_lens_needs_a_focal_length(focal):
    scene = lens_scene("mei")
    scene["Ks"][0, 0, 0] = focal
    with pytest.raises(ValueError, match="Ks"):
        rasterization(**scene)


def specks(points, lens, device, size=1e-3):
    """Renders a small Gaussian at each point."""
    means = torch.tensor(points, dtype=torch.float32, device=device, requires_grad=True)
    ones, matrix = torch.ones_like(means), means.new_tensor(lens.matrix)[None]
    shapes = (means.new_ones(len(means), 4), size * ones, ones[:, 0], ones, torch.eye(4, device=device)[None], matrix)
    return means, *rasterization(means, *shapes, lens.width, lens.height, distortion=lens.distortion)


@pytest.mark.parametrize("name", LENSES)
def test_projections_are_within_a_hundredth_of_a_pixel_of_opencvs_or_the_published_equations(name, device):
    lens, rng = LENSES[name], np.random.default_rng(0)
    points = rays(rng.uniform(0, lens.limit, 2000), rng.uniform(0, math.tau, 2000)) * rng.uniform(2, 50, (2000, 1))
    meta = specks(points, lens, device)[-1]
    points, found = points[meta["gaussian_ids"].cpu()], meta["means2d"].detach().cpu().numpy()
    assert len(points) > 800 and (name not in ("fisheye", "circle", "mei") or (points[:, 2] < 0).sum() > 10)
    assert np.abs(found - to_pixel(lens, torch.tensor(points)).numpy()).max() < 0.01
    assert np.abs(found - np.transpose(lens.project(*points.T))).max() < 0.01
    # OpenCV's fisheye is wrong behind itself.
    ahead, terms = points[:, 2] > 0, np.array(lens.distortion.coefficients)
    if opencv := {"pinhole": cv2, "fisheye": cv2.fisheye}.get(lens.distortion.model):
        expected = opencv.projectPoints(points[ahead, None], np.zeros(3), np.zeros(3), lens.matrix, terms)[0][:, 0]
        assert np.abs(found[ahead] - expected).max() < 0.01


@pytest.mark.parametrize("name", LENSES)
def test_nothing_beyond_the_limit_folds_back_into_the_picture(name, device):
    lens, rng = LENSES[name].binned(2), np.random.default_rng(0)
    angles = rng.uniform(lens.limit + math.radians(20), math.pi, 3000)
    points = 10 * rays(angles, rng.uniform(0, math.tau, 3000))
    if name in ("folding", "fisheye", "mei"):  # the equations alone would show them
        assert lens.contains(*to_pixel(lens, torch.tensor(points)).T).sum() > 100
    assert not specks(points, lens, device, size=0.05)[2].any()


@pytest.mark.parametrize("name", ["fisheye", "ftheta", "barrel"])
@pytest.mark.parametrize("offset", [0, 1e-7, 1e-4, 2e-3])
def test_on_the_axis_the_place_and_the_gradient_are_those_just_beside_it(name, offset, device):
    lens, results = LENSES[name].resized(40, 30), []
    for x in (offset, 5e-3):
        means, _, alphas, meta = specks([[x, 0, 5]], lens, device, size=0.5)
        (alphas[0, ..., 0] * torch.arange(40, device=device)).sum().backward()
        results.append(means.grad[0].cpu())
        assert abs(meta["means2d"][0, 0].item() - lens.project(x, 0, 5)[0]) < 1e-3
    assert (results[0] - results[1]).norm() < 5e-3 * results[1].norm()


@pytest.mark.parametrize("name", ["barrel", "circle"])
def test_skipping_chunks_loses_no_splat(name, device):
    lens, generator = LENSES[name].resized(64, 48), torch.Generator().manual_seed(0)
    means = 8 * torch.randn(80, 1, 3, generator=generator) + 0.7 * torch.randn(80, 256, 3, generator=generator)
    means = means.flatten(0, 1).to(device)
    scales, ids = torch.full_like(means, -0.5), torch.zeros(len(means), dtype=torch.int32, device=device)
    view = camera_view(means.new_tensor(lens.matrix), 64, 48, near_plane=0.5).through(lens)
    bodies, found = Bodies(Motion.at_rest(torch.eye(4, device=device)[None])), []
    for chunks in (None, bound_chunks(means, scales, ids)):
        gaussians = Gaussians(
            means, means.new_ones(len(means), 4), scales, scales[:, 0], means, raw=True, chunks=chunks
        )
        found.append(project(gaussians, bodies, view).ids)
    assert 1000 < len(found[0]) < len(means) and torch.equal(*found)


@pytest.mark.parametrize("case", ["gsplat's fisheye", "gsplat's ortho"])
def test_gsplats_other_cameras_project_as_in_gsplat(case, device):
    scene = CASES[case]() | {"packed": False}
    ours, s = on_device(scene, device), on_device(scene, "cpu", torch.float64)
    covariances, _ = _torch_impl._quat_scale_to_covar_preci(s["quats"], s["scales"], compute_preci=False)
    radii, *values, _ = _torch_impl._fully_fused_projection(
        s["means"], covariances, s["viewmats"], s["Ks"], s["width"], s["height"], camera_model=s["camera_model"]
    )
    meta, expected = rasterization(**ours)[2], dict(zip(("means2d", "depths", "conics"), values, strict=True))
    both = (meta["radii"].cpu() > 0) & (radii > 0)
    assert both.sum() > 50 and torch.equal(meta["radii"].cpu()[both], radii[both])
    found = differentiate({name: meta[name] for name in expected}, ours, both, apart=True)
    assert_small(relative_errors(found, differentiate(expected, s, both, apart=True)), 1e-4)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("channels", [3, 15])
def test_absgrad_is_the_sum_of_each_pixels_absolute_gradient(packed, channels, device):
    scene = on_device(
        scenes.camera_scene(12, width=18, height=3, sizes=(0.3, 1), channels=channels, packed=packed), device
    )
    images, _, meta = rasterization(**scene)
    losses = images.square().sum(dim=-1).flatten()
    each = torch.stack([torch.autograd.grad(loss, meta["means2d"], retain_graph=True)[0] for loss in losses])
    (plain,) = torch.autograd.grad(losses.sum(), scene["means"])

    images, _, meta = rasterization(**scene, absgrad=True)
    images.square().sum().backward()
    assert (each.abs().sum(dim=0) > 2 * each.sum(dim=0).abs()).any()
    torch.testing.assert_close(meta["means2d"].absgrad, each.abs().sum(dim=0), rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(scene["means"].grad, plain, rtol=1e-3, atol=1e-3)


def test_gsplats_strategy_reads_absgrad(device):
    scene, strategy = on_device(scenes.camera_scene(), device), gsplat.DefaultStrategy(absgrad=True)
    state, (image, _, meta) = strategy.initialize_state(), rasterization(**scene, absgrad=True)
    strategy.step_pre_backward(scene, {}, state, 1, meta)
    image.square().sum().backward()
    strategy.step_post_backward(scene, {}, state, 1, meta, packed=True)
    assert torch.equal(state["grad2d"] > 0, scene["colors"].grad.any(dim=1))
