"""The kernels on drawn sizes, options and scenes, where the other tests take chosen ones."""

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from properties import for_all

from kernels import passes
from kernels.reference import convolved
from kernels.rendering import Oracle, assert_small, on_device, relative_errors, render
from kernels.scenes import camera_scene, keep_gaussians, lidar_scene, rigid, scattered, sweep
from splatad_ns.kernels.layer import layer
from splatad_ns.kernels.views import READOUT_AXES

SEEDS = st.integers(0, 2**32 - 1)
SHARED = {
    "seed": SEEDS,
    "channels": st.sampled_from([3, 16]),  # the emulator compiles anew for each number
    "rasterize_mode": st.sampled_from(["classic", "antialiased"]),
    "sizes": st.sampled_from([(0.03, 0.3), (0.03, 1.2), (0.5, 1.5)]),
}
CAMERAS = st.builds(
    camera_scene,
    st.integers(1, 200),
    width=st.integers(1, 50),
    height=st.integers(1, 40),
    field=st.floats(0.2, 3),
    readout_time=st.just(0.0) | st.floats(0.001, 0.2),
    readout_direction=st.sampled_from(list(READOUT_AXES)),
    **SHARED,
)
SWEEPS = st.builds(
    sweep,
    st.lists(st.floats(-30, 15), min_size=1, max_size=12),
    st.integers(1, 90),
    start=st.floats(-180, 180),
    turns=st.floats(0.1, 1.9) | st.floats(-1.9, -0.1),
    height=st.floats(0, 0.5),
)
LIDARS = st.builds(lidar_scene, st.integers(1, 150), rays=SWEEPS | st.builds(scattered, st.integers(1, 600)), **SHARED)
SCENES = CAMERAS | LIDARS


@torch.no_grad()
def outputs(scene, device):
    return {name: values.cpu() for name, values in render(on_device(scene, device)).items()}


def assert_alike(found, expected):
    """In all but a few rays, since rounding may move a splat across a threshold."""
    for name, values in expected.items():
        apart = ~torch.isclose(found[name], values, rtol=2e-3, atol=2e-3).reshape(len(values), -1).all(dim=1)
        assert apart.sum() <= 1 + len(values) // 100, name


@pytest.mark.parametrize("scenes", [CAMERAS, LIDARS], ids=["camera", "lidar"])
@for_all(data=st.data(), examples=15)
def test_outputs_and_gradients_match_the_reference(scenes, device, data):
    assert_small(Oracle(data.draw(scenes)).errors(device))


@for_all(scene=SCENES, seed=SEEDS)
def test_the_order_of_the_gaussians_changes_nothing(device, scene, seed):
    order = torch.tensor(np.random.default_rng(seed).permutation(len(scene["means"])))
    assert_alike(outputs(keep_gaussians(scene, order), device), outputs(scene, device))


@for_all(scene=SCENES, seed=SEEDS)
def test_moving_the_world_with_the_sensor_changes_nothing(device, scene, seed):
    move = torch.tensor(rigid(np.random.default_rng(seed)), dtype=torch.float32)
    scene["scales"][:] = scene["scales"][:, :1].clone()  # balls, whose quaternions need no turning
    view = "viewmat" if "viewmat" in scene else "viewmats"
    moved = {
        "means": scene["means"] @ move[:3, :3].T + move[:3, 3],
        "velocities": scene["velocities"] @ move[:3, :3].T,
        view: scene[view] @ move.inverse(),
    }
    assert_alike(outputs(scene | moved, device), outputs(scene, device))


@for_all(scene=SCENES)
def test_features_of_one_blend_to_alpha_which_more_gaussians_never_lower(device, scene):
    scene["features" if "viewmat" in scene else "colors"].fill_(1)
    whole, half = outputs(scene, device), outputs(keep_gaussians(scene, slice(None, None, 2)), device)
    torch.testing.assert_close(whole["features"], whole["alpha"][:, None].expand_as(whole["features"]))
    # A ray stops before the splat that would take it past its limit, and that splat leaves at least a thousandth.
    assert (half["alpha"].clamp(max=0.9) <= whole["alpha"] + 1e-5).all() and (whole["alpha"] <= 1).all()


@for_all(height=st.integers(11, 60), width=st.integers(11, 300), examples=10)
def test_similarity_matches_the_reference_at_any_size(device, height, width):
    assert_small(passes.ssim_errors(device, height, width), 1e-4)


@for_all(count=st.integers(1, 700), examples=10)
def test_descent_matches_the_reference_for_any_count(device, count):
    assert_small(passes.fused_adam_errors(device, count), 1e-4)


@for_all(st.integers(1, 6), st.integers(1, 200), st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 3]), SEEDS)
def test_a_layer_of_any_shape_matches_pytorchs_convolution(height, width, inputs, outputs, side, seed):
    generator = torch.Generator().manual_seed(seed)
    shapes = {"x": (height, width, inputs), "weight": (outputs, inputs, side, side), "bias": (outputs,)}
    arguments = {name: torch.randn(shape, generator=generator) for name, shape in shapes.items()}
    results = []
    for dtype, function in ((torch.float32, layer), (torch.float64, convolved)):
        leaves = on_device(arguments, "cpu", dtype)
        output = function(**leaves, relu=False)
        gradients = torch.autograd.grad(output.square().sum(), list(leaves.values()))
        results.append({"output": output.detach(), **dict(zip(leaves, gradients, strict=True))})
    assert_small(relative_errors(*results), 1e-4)
