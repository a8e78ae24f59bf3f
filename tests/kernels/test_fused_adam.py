import pytest
import torch
from scipy import stats
from scipy.spatial.transform import Rotation

from kernels.passes import fused_adam_errors, gaussians
from kernels.rendering import assert_small
from splatad_ns.kernels.fused_adam import Noise, adam_step


@pytest.mark.parametrize("count", [1, 257, 601])
def test_steps_and_state_match_the_reference(count, device):
    assert_small(fused_adam_errors(device, count), 1e-4)


def test_no_gaussians_cost_nothing(device):
    params, optimizers = gaussians(0, device)
    for value in params.values():
        value.grad = torch.zeros_like(value)
    assert adam_step(params, optimizers, (1.0, 1.0), Noise(1.0)).tolist() == [0, 0]


def shifts(device, opacity, seed=0):
    params, _ = gaussians(3000, device)
    with torch.no_grad():
        params["means"].zero_()
        params["opacities"].fill_(opacity).logit_()
    torch.manual_seed(seed)
    adam_step(params, {}, noise=Noise(0.3, dead_opacity=0.02))
    return {name: value.detach().cpu().double() for name, value in params.items()}


@pytest.mark.parametrize("opacity", [0.001, 0.02, 0.05])
def test_noise_is_the_covariance_times_independent_normal_numbers_and_the_gate(opacity, device):
    params = shifts(device, opacity)
    turns = torch.tensor(Rotation.from_quat(params["quats"].roll(-1, dims=1).numpy()).as_matrix())
    covariances = turns @ (2 * params["scales"]).exp().diag_embed() @ turns.mT
    normal = torch.linalg.solve(covariances, params["means"]) / 0.3 / torch.tensor(100 * (0.02 - opacity)).sigmoid()
    assert stats.kstest(normal.flatten().numpy(), "norm").statistic < 0.025
    neighbours = torch.cat([normal[1:], normal[:-1]], dim=1).clamp(-4, 4)
    assert (neighbours.T.corrcoef() - torch.eye(6)).abs().max() < 0.08


def test_noise_follows_the_seed_and_spares_the_opaque(device):
    first, again, other = (shifts(device, 0.01, seed)["means"] for seed in (0, 0, 1))
    assert torch.equal(first, again) and (first != other).all()
    assert not shifts(device, 0.11)["means"].any()


def test_state_of_another_length_never_reaches_a_kernel():
    params, optimizers = gaussians(10)
    params["means"].grad = torch.ones(10, 3)
    optimizers["means"].state[params["means"]].update(
        step=torch.ones(()), exp_avg=torch.zeros(9, 3), exp_avg_sq=torch.zeros(9, 3)
    )
    with pytest.raises(ValueError, match="exp_avg of means"):
        adam_step(params, optimizers)
