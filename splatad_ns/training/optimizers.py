"""Adam for each group of the scene's parameters, and the schedule of its learning rate."""

import math
from collections.abc import Callable, Iterable

import torch

from splatad_ns.kernels import fused_adam
from splatad_ns.kernels.fused_adam import Noise
from splatad_ns.scene.scene import Scene
from splatad_ns.training.config import Rate, TrainingConfig
from splatad_ns.training.losses import Losses, LossTerm


def rate_at(rate: Rate, progress: float) -> float:
    """The learning rate when `progress` of the run is done."""
    if progress < rate.warm_up:
        return rate.peak * math.sin(math.pi / 2 * progress / rate.warm_up)
    fall = 1.0 if progress >= rate.settled else (progress - rate.warm_up) / (rate.settled - rate.warm_up)
    return float(rate.peak * rate.decay**fall)


class Optimizers:
    """One Adam for each learning rate, as gsplat's strategies want. What is switched off gets no gradient."""

    def __init__(self, scene: Scene, terms: Iterable[LossTerm], config: TrainingConfig) -> None:
        if not any(parameter.requires_grad for parameter in scene.parameters()):  # as after `Scene.freeze`
            scene.requires_grad_(True)
        self._params, self._weights = scene.gaussians.params, config.losses
        groups = {name: group for part in scene.parts() for name, group in part.parameter_groups().items()}
        self._rates: dict[str, Rate] = {name: getattr(config.rates, name) for name in groups}
        for term in terms:
            if own := list(term.parameters()):
                groups[type(term).__name__], self._rates[type(term).__name__] = own, term.rate
        self.by_name: dict[str, torch.optim.Optimizer] = {
            name: torch.optim.Adam(group, eps=1e-15, weight_decay=1e-6 if name == "decoders" else 0, fused=True)
            for name, group in groups.items()
        }
        rig = scene.rig
        for parameter in (scene.actors.velocities, rig.capture_linear, rig.capture_angular, rig.delays):
            parameter.requires_grad_(config.optimize_velocities)
        for parameter in (*groups["rig_shifts"], *groups["rig_turns"]):
            parameter.requires_grad_(config.correct_trajectory)
        rig.capture_poses.requires_grad_(config.optimize_capture_poses)

    def step(self, progress: float, noise: Callable[[float], Noise] | None) -> Losses:
        """Steps along the gradients, and clears them.

        `noise` gives MCMC's noise for the means' learning rate. It and MCMC's regularisers take the same pass over the
        Gaussians' memory as Adam, so those regularisers are computed here, and returned.
        """
        for name, optimizer in self.by_name.items():
            optimizer.param_groups[0]["lr"] = rate_at(self._rates[name], progress)
        fused, losses = {name: self.by_name[name] for name in fused_adam.GROUPS}, {}
        if noise is None:
            fused_adam.adam_step(self._params, fused)
        else:
            weights, rate = (self._weights.opacity, self._weights.scale), rate_at(self._rates["means"], progress)
            losses["opacity"], losses["scale"] = fused_adam.adam_step(self._params, fused, weights, noise(rate))
        fused_adam.adam_steps(self.by_name.values())
        return losses
