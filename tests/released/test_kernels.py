"""The Python of kernels.md."""

import math

import pytest
import torch

from splatad_ns.kernels import lidar_rasterization, pipeline, rasterization
from splatad_ns.kernels.terrain import trace_terrain
from splatad_ns.terrain.file import load_terrain

POSE, K = torch.eye(4)[None], torch.tensor([[[30.0, 0, 16], [0, 30, 16], [0, 0, 1]]])


def opaque_ball(*mean):
    quats, scales = torch.tensor([[1.0, 0, 0, 0]]), torch.full((1, 3), 0.5)
    return torch.tensor([mean], dtype=torch.float32), quats, scales, torch.ones(1), torch.ones(1, 3)


def test_the_first_program(listing):
    exec(listing("kernels.md", "python"), names := {})
    assert names["images"].shape == (1, 240, 320, 3) and names["features"].shape == (2000, 3)
    assert names["alphas"].shape == (2000, 1) and 3 < names["ranges"].median() < 8


@pytest.mark.parametrize("direction", ["top_to_bottom", "bottom_to_top", "left_to_right", "right_to_left"])
def test_a_cameras_motion_skews_the_image_unless_the_gaussians_move_with_it(direction):
    def image(**motion):
        shutter = {"readout_time": 0.1, "readout_direction": direction}
        return rasterization(*opaque_ball(1, 1, 5), POSE, K, 32, 32, **shutter, **motion)[0]

    velocity = torch.tensor([[20.0, 0, 0]])
    assert torch.allclose(image(linear_velocity=velocity, velocities=velocity), image(), atol=1e-5)
    assert not torch.allclose(image(linear_velocity=velocity), image(), atol=0.05)
    assert not torch.allclose(image(angular_velocity=torch.tensor([[0.0, 5, 0]])), image(), atol=0.05)


@pytest.mark.parametrize(
    "option",
    [
        {"sparse_grad": True},
        {"distributed": True},
        {"covars": torch.eye(3)[None]},
        {"tile_size": 8},
    ],
)
def test_what_gsplat_has_besides_is_refused(option):
    with pytest.raises(NotImplementedError):
        rasterization(*opaque_ball(0, 0, 5), POSE, K, 32, 32, eps2d=0.3, rasterize_mode="antialiased", **option)


def test_every_argument_and_output_of_a_lidar():
    """Two rays meet a ball 10 m away. The first is measured there, and the second 0.4 m behind."""
    zeros = torch.zeros(2)
    _, alphas, meta = lidar_rasterization(
        *opaque_ball(10, 0, 0),
        POSE[0],
        azimuths=zeros,
        elevations=zeros,
        times=zeros,
        heights=zeros,
        spin_rate=-math.tau / 0.1,
        divergence=(3e-3, 1.5e-3),
        velocities=torch.zeros(1, 3),
        linear_velocity=torch.zeros(3),
        angular_velocity=torch.zeros(3),
        clear_ranges=torch.tensor([9.0, 11.0]),
        measured_ranges=torch.tensor([10.0, 10.4]),
    )
    assert alphas.flatten().tolist() == pytest.approx([0.999, 0.999], abs=2e-3)
    expected = {"expected_range": [9.99] * 2, "median_range": [10] * 2, "line_of_sight": [0, 1], "agreement": [1, 0.5]}
    for name, values in expected.items():
        assert meta[name].tolist() == pytest.approx(values, abs=0.02)


def test_the_two_stages_keep_their_names():
    assert callable(pipeline.project) and callable(pipeline.blend)


def trace_the_road(**options):
    origin, down = torch.tensor([-10.0, 0, 50]).view(3, 1, 1), torch.tensor([0.0, 0, -1]).view(3, 1, 1)
    return trace_terrain(load_terrain("town.safetensors").packets, origin, down, **options)


def test_terrain_is_marched_and_guesses_change_nothing():
    traced = trace_the_road()
    assert traced.distances.item() == pytest.approx(50, abs=1) and traced.normals[2].item() > 0.9
    assert 0 < traced.albedo.min() <= traced.albedo.max() < 1 and traced.templates.item() >= 0
    assert torch.equal(trace_the_road(guesses=torch.full((1, 1), 9.0)).distances, traced.distances)


def test_terrain_gives_its_roughness_and_specular_share_or_has_an_upgrade_step(upgrade_steps):
    traced = trace_the_road()
    assert "`trace_terrain`" in upgrade_steps or 0 < traced.specular.item() < traced.roughness.item() <= 1
