import math

import pytest
import torch
from hall import cast
from stage import LIDAR, PARKED, stage

from splatad_ns.kernels.fused_adam import Noise
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.scene import RenderedImage, RenderedSweep
from splatad_ns.training.config import LossConfig, TrainingConfig
from splatad_ns.training.losses import Penalties, Reconstruction
from splatad_ns.training.optimizers import Optimizers
from splatad_ns.training.targets import ImageTarget, SweepTarget, image_target


def sweep_terms(ranges, weights):
    """Every ray is rendered at 10 m, with intensity 0.5, even odds of a drop, 0.2 in its way and agreement 0.475."""
    ranges = torch.tensor(ranges)
    ones = torch.ones_like(ranges)
    render = RenderedSweep(10 * ones, 10 * ones, ones / 2, 0 * ones, ones > 0, 0.2 * ones, 0.475 * ones)
    truth = SweepTarget(None, ranges, 0.8 * (ranges > 0), ranges.nonzero()[:, 0], None, None)
    return {name: value.item() for name, value in Reconstruction(weights).of_sweep(render, truth).items()}


def test_the_worst_returns_are_trimmed_and_dropped_rays_count_for_dropping_alone():
    terms = sweep_terms([11.0, 8.0, 13.0, 60.0, 0.0], LossConfig(kept_rays=0.75, agreement=1.0))
    kept = {"intensity": 0.3**2, "line_of_sight": 0.1 * 0.2, "agreement": math.log(2), "range": 0.1 * 2}
    assert terms == pytest.approx({name: 0.75 * mean for name, mean in kept.items()} | {"ray_drop": 0.1 * math.log(2)})


def test_a_sweep_with_no_returns_has_a_finite_loss():
    assert sweep_terms([0.0, 0.0], LossConfig()) == pytest.approx({"ray_drop": 0.1 * math.log(2)})


def test_agreement_tells_a_wall_from_two_layers_with_the_same_expected_range():
    sweep = cast(LIDAR, PARKED, 1.0)
    ray = (abs(sweep.azimuths + 0.3) + abs(sweep.elevations)).argmin()
    rays, measured = LidarRays.of(LIDAR, sweep, torch.device("cpu")), torch.full((len(sweep.ranges),), 15.0)
    wall, layers = (stage([[0.8 + x, -0.3, 1] for x in xs], [[0.01, 9, 9]]) for xs in ([15], [10, 20]))
    layers.gaussians.params["opacities"].data[0] = 0
    wall, layers = (s.render_lidar(rays, s.rig.viewpoint(LIDAR.name, 1.0), None, measured) for s in (wall, layers))
    assert [render.expected_ranges[ray].item() for render in (wall, layers)] == pytest.approx([14.9, 14.9], abs=0.1)
    assert [render.agreement[ray].item() for render in (wall, layers)] == pytest.approx([0.99, 0.4 / 5.4], abs=0.01)


def test_image_terms_of_two_flat_greys():
    dark, light = torch.full((16, 16, 3), 0.2), torch.full((16, 16, 3), 0.6)
    image = RenderedImage(dark, None, None, None, dark)
    terms = Reconstruction(LossConfig()).of_image(image, ImageTarget(None, None, light, None))
    similarity = (2 * 0.2 * 0.6 + 1e-4) / (0.2**2 + 0.6**2 + 1e-4)
    found = [terms[name].item() for name in ("l1", "rms", "ssim")]
    assert found == pytest.approx([0.16 * 0.4, 0.64 * 0.4, 0.2 * (1 - similarity)], rel=1e-3)


def test_penalties_are_means_of_sizes():
    scene = stage([[0, 0, 0]], [[1, 2, 6]])
    scene.rig.capture_linear.data[:] = torch.tensor([3.0, 4.0, 0.0])
    penalties = Penalties(LossConfig())
    terms = penalties.of_scene(scene, scene.rig.viewpoint(LIDAR.name, 1.0), 0) | penalties.add_gradients(scene)
    for values in scene.gaussians.parameters():
        values.grad = torch.zeros_like(values)
    terms |= Optimizers(scene, [], TrainingConfig()).step(0.5, lambda _: Noise())
    expected = {"opacity": 0.005 / (1 + math.exp(-5)), "scale": 0.003, "linear_velocity": 5e-6}
    expected |= dict.fromkeys(("angular_velocity", "shift", "turn"), 0)
    assert {name: value.item() for name, value in terms.items()} == pytest.approx(expected)


def test_a_smaller_target_averages_blocks():
    pixels = torch.tensor([[0, 102, 255, 255], [102, 204, 255, 255]], dtype=torch.uint8)[..., None].expand(2, 4, 3)
    assert image_target(pixels, 2)[0, :, 0].tolist() == pytest.approx([0.4, 1.0])
