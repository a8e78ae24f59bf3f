"""With nothing moving, `rasterization` is gsplat's."""

import inspect

import emulator
import gsplat
import pytest
import torch
from gsplat.cuda import _torch_impl

from kernels.rendering import assert_small, differentiate, on_device, relative_errors
from kernels.scenes import camera_scene
from splatad_ns.kernels import rasterization

MODES = ["classic", "antialiased"]


def gsplat_scene(*arguments, **options):
    """Only the arguments that gsplat has."""
    theirs = inspect.signature(gsplat.rasterization).parameters
    return {name: value for name, value in camera_scene(*arguments, **options).items() if name in theirs}


def gsplat_projection(s):
    covariances, _ = _torch_impl._quat_scale_to_covar_preci(s["quats"], s["scales"], compute_preci=False)
    radii, means2d, depths, conics, compensations = _torch_impl._fully_fused_projection(
        s["means"], covariances, s["viewmats"], s["Ks"], s["width"], s["height"], calc_compensations=True
    )
    opacities = s["opacities"] * (compensations if s["rasterize_mode"] == "antialiased" else torch.ones_like(depths))
    return radii, {"means2d": means2d, "depths": depths, "conics": conics, "opacities": opacities}


def test_the_arguments_are_gsplats_in_order_and_default():
    ours, theirs = (inspect.signature(f).parameters.values() for f in (rasterization, gsplat.rasterization))
    positional = [p for p in ours if p.kind != p.KEYWORD_ONLY]
    assert [(p.name, p.default) for p in positional] == [(p.name, p.default) for p in theirs]


@pytest.mark.parametrize("mode", MODES)
def test_the_projection_and_its_gradients_match_gsplats_pytorch_version(mode, device):
    scene = gsplat_scene(300, field=2, rasterize_mode=mode, packed=False)
    ours, theirs = on_device(scene, device), on_device(scene, "cpu", torch.float64)
    meta, (radii, expected) = rasterization(**ours)[2], gsplat_projection(theirs)
    both = (meta["radii"].cpu() > 0) & (radii > 0)
    assert both.sum() > 100
    assert torch.equal(meta["radii"].cpu()[both], radii[both])
    found = differentiate({name: meta[name] for name in expected}, ours, both, apart=True)
    assert_small(relative_errors(found, differentiate(expected, theirs, both, apart=True)), 1e-4)


@pytest.mark.parametrize("backend", ["cpu", "cuda-emulated"])  # a machine with a GPU has no emulator
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("growth", "tolerance"), [(2, 1e-5), (1, 1e-3)], ids=["whole splats", "cut at 3 sigma"])
def test_the_image_matches_gsplats_blending_kernel(mode, growth, tolerance, emulation, device):
    """gsplat leaves a splat out of the tiles beyond 3σ, where its alpha can still be 1/90."""
    scene = gsplat_scene(400, field=0.95, rasterize_mode=mode, render_mode="RGB")
    radii, splats = gsplat_projection(scene)
    _, keys, ids = _torch_impl._isect_tiles(splats["means2d"], growth * radii, splats["depths"], 16, 3, 3)
    shapes = (splats["means2d"], splats["conics"], scene["colors"][None], splats["opacities"])
    expected = emulator.gsplat_blend(*shapes, 45, 35, _torch_impl._isect_offset_encode(keys, 1, 3, 3), ids)
    found = (x.detach().cpu() for x in rasterization(**on_device(scene, device))[:2])
    assert_small(relative_errors(dict(enumerate(found)), dict(enumerate(expected))), tolerance)


def test_spherical_harmonics_are_shaded_as_in_gsplat(device):
    scene = on_device(gsplat_scene(), device)
    coefficients = torch.randn(150, 16, 3, generator=torch.Generator().manual_seed(0)).to(device)
    towards = scene["means"] - scene["viewmats"][0].inverse()[:3, 3]
    colors = (_torch_impl._spherical_harmonics(2, towards, coefficients) + 0.5).clamp(min=0)
    found, expected = (
        rasterization(**scene | {"colors": c, "sh_degree": d})[0] for c, d in [(coefficients, 2), (colors, None)]
    )
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_radius_clip_drops_the_small_splats(device):
    scene = on_device(gsplat_scene(packed=False), device)
    large = rasterization(**scene)[2]["radii"][0] > 6
    assert 20 < large.sum() < 130
    without = rasterization(**scene | {"opacities": scene["opacities"] * large})[0]
    torch.testing.assert_close(rasterization(**scene, radius_clip=6.0)[0], without)


def test_gsplats_default_strategy_reads_meta_packed_or_not(device):
    states = []
    for packed in (True, False):
        scene = on_device(gsplat_scene(field=2, packed=packed), device)
        strategy = gsplat.DefaultStrategy()
        state, (image, _, meta) = strategy.initialize_state(), rasterization(**scene)
        strategy.step_pre_backward(scene, {}, state, 1, meta)
        image.square().sum().backward()
        strategy.step_post_backward(scene, {}, state, 1, meta, packed=packed)
        assert torch.equal(state["grad2d"] > 0, scene["colors"].grad.any(dim=1))
        assert 20 < state["count"].sum() < 150
        states.append(state)
    torch.testing.assert_close(*states, rtol=1e-3, atol=1e-3)
