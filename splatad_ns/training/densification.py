"""Runs one of the two strategies on a scene's Gaussians."""

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch
from gsplat.strategy import DefaultStrategy

from splatad_ns.kernels.arguments import ABSGRAD
from splatad_ns.kernels.fused_adam import Noise
from splatad_ns.scene.gaussians import GaussianParameters
from splatad_ns.scene.scene import RenderedImage
from splatad_ns.training.config import DensificationConfig
from splatad_ns.training.mcmc import Adams, Mcmc

STREET_SCALE = 20.0
"""Metres. The adaptive strategy splits Gaussians above 1% of this and clones those below."""
RESETS_PER_RUN = 10


@dataclass
class Adaptive(DefaultStrategy):
    """Clone, split and prune within a cap. Nothing is pruned for its size: the sky's Gaussians are huge."""

    cap_max: int = 5_000_000
    prune_scale3d: float = float("inf")
    absgrad: bool = True
    grow_grad2d: float = 0.0006
    """As in the authors' release."""

    def step_post_backward(
        self, params: Any, optimizers: Adams, state: dict[str, Any], step: int, image: RenderedImage | None
    ) -> None:
        """Gathers an image's gradients, and densifies if a round is due."""
        # gsplat resets the opacities at step 0, which would undo the seeding.
        super().step_post_backward(params, optimizers, state, step + 1, _meta(image) if image else {})

    def _update_state(self, params: Any, state: dict[str, Any], info: dict[str, Any], packed: bool = False) -> None:
        if info:
            super()._update_state(params, state, info, packed=True)

    def _grow_gs(self, params: Any, optimizers: Adams, state: dict[str, Any], step: int) -> tuple[int, int]:
        pull = state["grad2d"] / state["count"].clamp(min=1)
        room = max(self.cap_max - len(pull), 0)
        state["grad2d"][pull.argsort(descending=True)[room:]] = 0
        return super()._grow_gs(params, optimizers, state, step)


class Densification:
    """A strategy with its state, and its rounds spread over a run of `steps` on so many `captures`."""

    def __init__(self, gaussians: GaussianParameters, config: DensificationConfig, steps: int, captures: int) -> None:
        self.gaussians = gaussians
        self.absgrad = config.strategy == "adaptive"
        start, stop = round(config.start * steps), round(config.stop * steps)
        every = max((stop - start) // config.rounds, min(captures, 100))
        shared: dict[str, Any] = {"refine_start_iter": start, "refine_stop_iter": stop, "refine_every": every}
        self.strategy: Mcmc | Adaptive
        self.state: dict[str, Any] = {}
        self.noise: Callable[[float], Noise] | None = None
        if config.strategy == "mcmc":
            self.strategy = Mcmc(cap_max=config.max_gaussians, noise_lr=config.noise, **shared)
            self.noise = self.strategy.noise
        else:
            reset_every = max(steps // RESETS_PER_RUN, 10 * every)
            self.strategy = Adaptive(cap_max=config.max_gaussians, reset_every=reset_every, **shared)
            zeros = gaussians.params["means"].new_zeros(len(gaussians))
            self.state = {"grad2d": zeros, "count": zeros.clone(), "scene_scale": STREET_SCALE}

    def watch(self, image: RenderedImage) -> None:
        """Keeps the gradients of an image's splats if the strategy reads them. Call it before the backward pass."""
        if "grad2d" in self.state:
            image.splats.records.retain_grad()

    @torch.no_grad()
    def update(self, optimizers: Adams, step: int, image: RenderedImage | None) -> bool:
        """Runs the strategy after the optimisers' step, and says whether it changed which Gaussians there are."""
        params, before = self.gaussians.params, self.gaussians.body_ids
        self.state["body_ids"] = before
        self.strategy.step_post_backward(params, {name: optimizers[name] for name in params}, self.state, step, image)
        self.gaussians.body_ids = self.state.pop("body_ids")
        return self.gaussians.body_ids is not before


def _meta(image: RenderedImage) -> dict[str, Any]:
    """What `DefaultStrategy` reads of `rasterization`'s meta."""
    drawn, gradient = image.splats.drawn, image.splats.records.grad
    assert gradient is not None, "Densification.watch was not called"
    height, width = image.alpha.shape
    ids = image.splats.gaussian_ids[drawn].long()
    means2d = SimpleNamespace(absgrad=gradient[drawn, ABSGRAD])
    meta = {"means2d": means2d, "gaussian_ids": ids, "radii": torch.ones_like(ids)}
    return meta | {"width": width, "height": height, "n_cameras": 1}
