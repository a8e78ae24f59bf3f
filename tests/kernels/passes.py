"""The fused passes of a training step, each held to the library code that it replaces, in float64."""

import pytorch_msssim
import torch

from kernels.rendering import relative_errors
from splatad_ns.kernels.fused_adam import adam_step
from splatad_ns.kernels.penalties import Penalty, penalise
from splatad_ns.kernels.ssim import mean_ssim

SHAPES = {"means": (3,), "quats": (4,), "scales": (3,), "opacities": (), "features": (5,)}
PENALTY_WEIGHTS = (40.0, 90.0)


def penalty_errors(device):
    """Long enough for every warp of a block to have a share of the sum."""
    values = torch.randn(700, 3, generator=torch.Generator().manual_seed(0))
    found = penalise({"square": [Penalty(values.to(device), square=1.0)]}, {"square": 1.0})["square"]
    return relative_errors({"square": found.cpu()}, {"square": values.double().square().mean()})


def ssim_errors(device, height=29, width=37):
    generator = torch.Generator().manual_seed(0)
    x = torch.rand(height, width, 3, generator=generator)
    y = (x + 0.2 * torch.randn(x.shape, generator=generator)).clamp(0, 1)

    def library(x, y):
        return pytorch_msssim.ssim(x.permute(2, 0, 1)[None], y.permute(2, 0, 1)[None], data_range=1)

    def results(function, *images):
        value = function(*(image.requires_grad_() for image in images))
        v_x, v_y = torch.autograd.grad(3 * value, images)
        return {"ssim": value.detach().cpu(), "d ssim / d x": v_x.cpu(), "d ssim / d y": v_y.cpu()}

    expected = results(library, x.double(), y.double())
    return relative_errors(results(mean_ssim, x.to(device), y.to(device)), expected)


def gaussians(count, device="cpu", dtype=torch.float32):
    """Parameters, and an Adam with a rate of its own for each."""
    generator = torch.Generator().manual_seed(0)
    params = {
        name: torch.randn(count, *shape, generator=generator).to(device, dtype).requires_grad_()
        for name, shape in SHAPES.items()
    }
    rates = {name: 0.02 * (1 + index) for index, name in enumerate(params)}
    return params, {name: torch.optim.Adam([params[name]], rates[name], eps=1e-15, fused=True) for name in params}


def fused_adam_errors(device, count=601, steps=4):
    """The features have no gradient in the second step, and so fall a step behind."""

    def library(params, optimizers):
        terms = torch.stack([params["opacities"].sigmoid().mean(), params["scales"].exp().mean()])
        terms = terms * terms.new_tensor(PENALTY_WEIGHTS)
        terms.sum().backward()
        for optimizer in optimizers.values():
            optimizer.step()
            optimizer.zero_grad()
        return terms.detach()

    def results(step, params, optimizers):
        generator, start = torch.Generator().manual_seed(1), {k: v.detach().clone() for k, v in params.items()}
        for index in range(steps):
            for name, value in params.items():
                if (index, name) != (1, "features"):
                    value.grad = 0.05 * torch.randn(value.shape, generator=generator).to(value)
            found = {"penalties": step(params, optimizers)}
            assert all(value.grad is None for value in params.values())
        for name, value in params.items():
            found[f"change of {name}"] = value.detach() - start[name]
            found |= {f"{key} of {name}": state for key, state in optimizers[name].state[value].items()}
        return {name: value.cpu() for name, value in found.items()}

    found = results(lambda *both: adam_step(*both, PENALTY_WEIGHTS), *gaussians(count, device))
    return relative_errors(found, results(library, *gaussians(count, dtype=torch.float64)))
