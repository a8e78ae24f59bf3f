import numpy as np
import pytest
import torch
from stage import stage

from splatad_ns.training.config import DensificationConfig, Rate, RatesConfig, TrainingConfig
from splatad_ns.training.densification import Densification
from splatad_ns.training.mcmc import split_into
from splatad_ns.training.optimizers import Optimizers


@pytest.mark.parametrize("copies", [1, 2, 7, 51])
@pytest.mark.parametrize("opacity", [0.02, 0.5, 0.99])
def test_copies_keep_the_peak_and_the_area_of_their_source(opacity, copies):
    shared, shrink = map(float, split_into(torch.tensor([opacity]), torch.tensor([copies])))
    x = np.linspace(-8, 8, 2001)
    together = 1 - (1 - shared * np.exp(-0.5 * (x / shrink) ** 2)) ** copies
    assert (together.max(), together.sum()) == pytest.approx((opacity, opacity * np.exp(-0.5 * x**2).sum()), rel=1e-4)


def densify(opacities, step, cap):
    """Gaussian n has body n and the feature n."""
    count = len(opacities)
    gaussians = stage(np.zeros((count, 3)), [[1.0, 0.1, 0.1]], list(range(count))).gaussians
    optimizers = {name: torch.optim.Adam([values], lr=1e-3) for name, values in gaussians.params.items()}
    for name, values in gaussians.params.items():
        values.grad = torch.zeros_like(values)
        optimizers[name].step()
    gaussians.params["opacities"].data = torch.tensor(opacities).logit()
    gaussians.params["features"].data[:, 0] = torch.arange(count)
    Densification(gaussians, DensificationConfig(max_gaussians=cap), 1000, 100).update(optimizers, step, None)
    return gaussians, optimizers


@pytest.mark.parametrize(("cap", "count"), [(1000, 210), (204, 204), (200, 200)])
def test_the_dead_become_copies_of_the_living_within_the_cap(cap, count):
    gaussians, optimizers = densify([0.001, 0.6] * 100, step=100, cap=cap)
    assert len(gaussians) == count
    assert set(gaussians.body_ids.tolist()) == set(range(1, 200, 2))
    assert gaussians.params["features"][:, 0].tolist() == gaussians.body_ids.tolist()
    for name, values in gaussians.params.items():
        assert optimizers[name].param_groups[0]["params"][0] is values
        assert optimizers[name].state[values]["exp_avg"].shape == values.shape


def test_sources_are_drawn_by_their_opacity():
    copies = densify([0.001] * 3000 + [0.2, 0.8] * 100, step=100, cap=3200)[0].body_ids.bincount()[3000:] - 1
    assert float(copies[1::2].sum() / copies.sum()) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("step", [0, 101, 600])
def test_nothing_is_added_outside_the_rounds(step):
    assert len(densify([0.5] * 100, step, cap=1000)[0]) == 100


def test_noise_moves_faint_gaussians_along_their_covariance():
    scene, config = stage(np.zeros((8000, 3)), [[1.0, 0.1, 0.1]]), TrainingConfig(rates=RatesConfig(means=Rate(1e-3)))
    scene.gaussians.params["opacities"].data = torch.tensor([0.005, 0.5] * 4000).logit()
    noise = Densification(scene.gaussians, DensificationConfig(noise=2e3), 1000, 100).noise
    Optimizers(scene, [], config).step(0.5, noise)
    means = scene.gaussians.params["means"]
    assert means[::2].std(dim=0).tolist() == pytest.approx([1, 0.01, 0.01], rel=0.05)
    assert not means[1::2].any()
