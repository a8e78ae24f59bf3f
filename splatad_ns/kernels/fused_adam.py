"""Regularisers, Adam and MCMC's noise, in one pass over the Gaussians' memory; and Adam for all else in another."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels import backend, checks
from splatad_ns.kernels.arguments import pack
from splatad_ns.kernels.jobs import JobKernel
from splatad_ns.kernels.pipeline import CHUNK

GROUPS = ("means", "quats", "scales", "opacities", "features")

_ADAM_STEPS = JobKernel("adam_steps", "AdamJobs")


@dataclass(frozen=True)
class Noise:
    """mean += Σ η · strength · sigmoid(100 (dead_opacity − opacity)), with η standard normal."""

    strength: float = 0.0
    dead_opacity: float = 0.005
    restless_opacity: float = 0.1
    """Above this no noise is drawn."""


@torch.no_grad()
def adam_step(
    params: Mapping[str, Tensor] | torch.nn.ParameterDict,
    optimizers: Mapping[str, torch.optim.Optimizer],
    penalty_weights: tuple[float, float] = (0.0, 0.0),
    noise: Noise = Noise(),
) -> Float[Tensor, " 2"]:
    """Take the step that each parameter's own `torch.optim.Adam` would, with its rate and in its state, and clear the
    gradients. The noise follows. A parameter with no optimiser or no gradient takes no step.

    `params` has logarithmic scales and opacities as logits. The optimisers share their betas and epsilon, and have no
    weight decay. The loss gains the mean opacity and the mean scale, times `penalty_weights`; both terms are returned.
    """
    values, tensors = [params[name] for name in GROUPS], checks.Tensors()
    tensors.gaussians(params["means"], params["quats"], params["scales"], params["opacities"], velocities=None)
    tensors.require("features", params["features"], "N", "D")
    stepping = {name: params[name] for name in optimizers if params[name].grad is not None}
    states = {name: _adam_state(optimizers[name], value, name, tensors) for name, value in stepping.items()}
    settings = {name: optimizers[name].param_groups[0] for name in stepping}
    shared: dict[str, Any] = next(iter(settings.values()), {"betas": (0, 0), "eps": 0})
    if states:
        torch._foreach_add_([state["step"] for state in states.values()], 1)
    penalties = _adam_step(
        values,
        [states.get(name, {}).get(key) for name in GROUPS for key in ("exp_avg", "exp_avg_sq")],
        [params[name].grad.contiguous() if name in stepping else None for name in GROUPS],  # type: ignore[union-attr]
        [states.get(name, {}).get("step") for name in GROUPS],
        [settings.get(name, {}).get("lr", 0.0) for name in GROUPS],
        [*shared["betas"], shared["eps"], *penalty_weights, *vars(noise).values()],
        torch.randint(2**62, (1,), device=values[0].device),
    )
    for value in stepping.values():
        value.grad = None
    torch.autograd.graph.increment_version(values)
    return penalties


@torch.no_grad()
def adam_steps(optimizers: Iterable[torch.optim.Optimizer]) -> None:
    """Takes the steps that several `torch.optim.Adam` would, with their rates and weight decays and in their state, and
    clears the gradients. They have one group each, and share their betas and epsilon."""
    jobs, tensors = [], checks.Tensors()
    for optimizer in optimizers:
        (group,) = optimizer.param_groups
        stepping = [value for value in group["params"] if value.grad is not None]
        if not all(value.dtype == torch.float32 and value.is_contiguous() for value in stepping):
            optimizer.step()
            optimizer.zero_grad()
            continue
        for value in stepping:
            state = optimizer.state[value]
            if (
                not state
                or state["step"].ndim
                or not state["exp_avg"].shape == state["exp_avg_sq"].shape == value.shape
            ):
                state = _adam_state(optimizer, value, "a parameter", tensors)  # which starts it, or says what is wrong
            job = {"values": value, "gradients": value.grad.contiguous(), "size": value.numel(), "steps": state["step"]}
            job |= {"first": state["exp_avg"], "second": state["exp_avg_sq"]}
            jobs.append(job | {"rate": group["lr"], "decay": group["weight_decay"]})
            value.grad = None
    if jobs:
        torch._foreach_add_([job["steps"] for job in jobs], 1)
        first_beta, second_beta = group["betas"]
        _ADAM_STEPS(jobs, None, **_constants(first_beta, second_beta, group["eps"]))
        torch.autograd.graph.increment_version([job["values"] for job in jobs])


def _constants(first_beta: float, second_beta: float, epsilon: float) -> dict[str, float]:
    return {
        "first_share": 1 - first_beta,
        "second_share": 1 - second_beta,
        "log_first_beta": math.log(first_beta) if first_beta else -math.inf,
        "log_second_beta": math.log(second_beta) if second_beta else -math.inf,
        "epsilon": epsilon,
    }


def _adam_state(optimizer: torch.optim.Optimizer, value: Tensor, name: str, tensors: checks.Tensors) -> dict[str, Any]:
    state = optimizer.state[value]
    if not state:
        state.update(step=value.new_zeros(()), exp_avg=torch.zeros_like(value), exp_avg_sq=torch.zeros_like(value))
    for key, shape in (("step", ()), ("exp_avg", value.shape), ("exp_avg_sq", value.shape)):
        tensors.require(f"Adam's {key} of {name}", state[key], *shape)
    return state


@backend.operator("adam_step", lambda values, *_: values[0].new_empty(2), mutates=("values", "moments"))
def _adam_step(
    values: list[Tensor],
    moments: list[Tensor | None],
    gradients: list[Tensor | None],
    steps: list[Tensor | None],
    rates: list[float],
    numbers: list[float],
    seed: Tensor,
) -> Tensor:
    first_beta, second_beta, epsilon, opacity_weight, scale_weight, noise, dead_opacity, restless_opacity = numbers
    count, groups = len(values[0]), {}
    for i, name in enumerate(GROUPS):
        state = {"first": moments[2 * i], "second": moments[2 * i + 1], "steps": steps[i], "rate": rates[i]}
        width = math.prod(values[i].shape[1:])
        groups[name] = pack("AdamGroup", values=values[i], gradients=gradients[i], width=width, **state)
    penalties = values[0].new_empty(math.ceil(count / CHUNK), 2)
    arguments = pack(
        "FusedAdamArgs",
        **groups,
        seed=seed,
        penalties=penalties,
        count=count,
        **_constants(first_beta, second_beta, epsilon),
        opacity_weight=opacity_weight / max(count, 1),
        scale_weight=scale_weight / max(3 * count, 1),
        noise=noise,
        dead_opacity=dead_opacity,
        restless_logit=math.log(restless_opacity / (1 - restless_opacity)),
    )
    backend.run(backend.cuda_program("fused_adam"), "adam_step", arguments, count, seed.device)
    return penalties.sum(dim=0)
