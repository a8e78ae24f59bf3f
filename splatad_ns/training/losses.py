"""The terms of the loss, each already weighted. None of them waits for the device."""

import math

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from splatad_ns.scene.gaussians import Gaussians
from splatad_ns.scene.rig import Rig
from splatad_ns.scene.scene import RenderedSweep
from splatad_ns.training.config import LossConfig
from splatad_ns.training.similarity import masked, ssim
from splatad_ns.training.targets import SweepTarget

STRAY_SHARE = 0.05
"""Added to a ray's agreement, so that a return which nothing in the scene explains has a bounded pull."""


def image_losses(
    rgb: Float[Tensor, "H W 3"],
    truth: Float[Tensor, "H W 3"],
    weights: LossConfig,
    mask: Bool[Tensor, "H W"] | None = None,
) -> dict[str, Tensor]:
    rgb, truth, share = masked(rgb, truth, mask)
    l1, dissimilarity = (rgb - truth).abs().mean(), 1 - ssim(rgb, truth)
    return {"l1": weights.l1 / share * l1, "ssim": weights.ssim / share * dissimilarity}


def overshoot(
    unclipped: Float[Tensor, "H W 3"], truth: Float[Tensor, "H W 3"], mask: Bool[Tensor, "H W"] | None = None
) -> Tensor:
    """How far colours lie beyond white or black where the truth does not. It only ever pulls them inwards."""
    unclipped, truth, share = masked(unclipped, truth, mask)
    clipped = unclipped.detach().clamp(0, 1)
    return ((unclipped - clipped).abs() * (clipped != truth)).mean() / share


def sweep_losses(sweep: RenderedSweep, truth: SweepTarget, weights: LossConfig) -> dict[str, Tensor]:
    dropped = (truth.ranges == 0).float()
    losses = {"ray_drop": weights.ray_drop * binary_cross_entropy_with_logits(sweep.drop_logits, dropped)}
    if len(truth.returns) == 0:
        return losses
    # The worst returns are mostly unlabelled moving objects and beams split by an edge.
    errors = (sweep.expected_ranges - truth.ranges).abs()
    shares, kept = (1 - dropped) / len(truth.returns), math.ceil(weights.kept_rays * len(truth.returns))
    if kept < len(truth.returns):
        # On a card, kthvalue gives a whole array to one block of threads, and topk does not.
        worst = errors.detach()[truth.returns].topk(len(truth.returns) - kept + 1, sorted=False).values
        shares = shares * (errors <= worst.min())
    per_ray = {
        "range": errors,
        # A veil before the surface and a wall behind it can have the right expected range. They cannot have this.
        "agreement": -((sweep.agreement + STRAY_SHARE) / (1 + STRAY_SHARE)).log(),
        "intensity": (sweep.intensities - truth.intensities).square(),
        "line_of_sight": sweep.line_of_sight,
    }
    return losses | {
        name: weight * (shares * values).sum() for name, values in per_ray.items() if (weight := getattr(weights, name))
    }


def gaussian_penalties(gaussians: Gaussians, weights: LossConfig) -> dict[str, Tensor]:
    """What makes unneeded Gaussians fade, so that MCMC can use them elsewhere."""
    return {
        "opacity": weights.opacity * gaussians.params["opacities"].sigmoid().mean(),
        "scale": weights.scale * gaussians.params["scales"].exp().mean(),
    }


def rig_penalties(rig: Rig, weights: LossConfig) -> dict[str, Tensor]:
    def size(*corrections: Tensor) -> Tensor:
        return torch.cat(corrections).norm(dim=1).mean()

    linear, angular = size(rig.capture_linear), size(rig.capture_angular)
    shift = size(rig.capture_poses[:, :3], rig.trajectory_shifts, rig.mounting_shifts)
    turn = size(rig.capture_poses[:, 3:], rig.trajectory_turns, rig.mounting_turns)
    return {
        "velocity": weights.linear_velocity * linear + weights.angular_velocity * angular,
        "pose": weights.shift * shift + weights.turn * turn,
    }
