"""gsplat's MCMC strategy, in need of no nvcc, and aware of the Gaussians' bodies."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from gsplat.strategy import MCMCStrategy
from gsplat.strategy.ops import _update_param_with_optimizer
from jaxtyping import Float, Int64
from torch import Tensor, nn

from splatad_ns.kernels.fused_adam import Noise

MAX_COPIES = 51
GROWTH = 0.05
RESTLESS_OPACITY = 0.1
"""Above this the noise's gate is under 1e-4, and no noise is drawn."""

Adams = dict[str, torch.optim.Optimizer]


def split_into(opacities: Float[Tensor, " N"], copies: Int64[Tensor, " N"]) -> tuple[Tensor, Tensor]:
    """The opacity, and the factor on the scales, with which several copies look like the one that they replace.

    o′ = 1 − (1 − o)^(1/n), and the factor is o / Σₖ C(n, k) (−1)^(k−1) o′^k / √k for k from 1 to n.
    """
    opacities, copies = opacities.double(), copies.clamp(max=MAX_COPIES)
    shared = 1 - (1 - opacities) ** (1 / copies.double())
    ks = range(1, MAX_COPIES + 1)
    signed = [[math.comb(n, k) * (-1) ** (k - 1) / k**0.5 for k in ks] for n in range(MAX_COPIES + 1)]
    terms = torch.tensor(signed, dtype=torch.float64, device=opacities.device)[copies]
    total = (terms * shared[:, None].expand(-1, MAX_COPIES).cumprod(dim=1)).sum(dim=1)
    return shared.float(), (opacities / total).float()


@dataclass
class Mcmc(MCMCStrategy):
    """`state["body_ids"]` follows the Gaussians, as every tensor in the state of gsplat's other strategy does."""

    def noise(self, rate: float) -> Noise:
        """The noise on the means when they are learned at this rate. The fused Adam step adds it."""
        return Noise(rate * self.noise_lr, self.min_opacity, RESTLESS_OPACITY)

    def step_post_backward(
        self, params: nn.ParameterDict, optimizers: Adams, state: dict[str, Any], step: int, image: object
    ) -> None:
        """Relocates and adds Gaussians, if a round is due."""
        if self.refine_start_iter < step < self.refine_stop_iter and step % self.refine_every == 0:
            self._refine(params, optimizers, state)

    def _refine(self, params: nn.ParameterDict, optimizers: Adams, state: dict[str, Any]) -> None:
        """Replace the dead Gaussians with copies of live ones, and add more copies up to the cap."""
        opacities = params["opacities"].sigmoid().clamp(max=1 - 1e-6)
        alive = (opacities > self.min_opacity).nonzero()[:, 0]
        wanted = min(self.cap_max, math.ceil((1 + GROWTH) * len(opacities))) - len(alive)
        if len(alive) == 0 or wanted <= 0:
            return
        # torch.multinomial stops at 2²⁴ choices.
        cumulative = opacities[alive].double().cumsum(dim=0)
        draws = torch.rand(wanted, dtype=torch.float64, device=opacities.device) * cumulative[-1]
        copies = 1 + torch.searchsorted(cumulative, draws).bincount(minlength=len(alive))
        sources = alive[copies > 1]
        shared, shrink = split_into(opacities[sources], copies[copies > 1])
        params["opacities"][sources] = shared.clamp(min=self.min_opacity).logit()
        params["scales"][sources] += shrink.log()[:, None]

        # Copies stand beside their source, which keeps neighbours in space close in memory.
        rows = alive.repeat_interleave(copies)
        _update_param_with_optimizer(
            lambda _, values: nn.Parameter(values[rows]),
            lambda _, moments: moments.index_fill_(0, sources, 0)[rows],
            params,
            optimizers,
        )
        state["body_ids"] = state["body_ids"][rows]
