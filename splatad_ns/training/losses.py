"""The terms of the loss. Each gives its parts by name and already weighted, and none waits for the device."""

import math

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, l1_loss, mse_loss

from splatad_ns.kernels.ssim import masked, ssim
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import RenderedImage, RenderedSweep, Scene
from splatad_ns.training.config import LossConfig, Rate
from splatad_ns.training.sky_masks import SkyMasks
from splatad_ns.training.targets import ImageTarget, SweepTarget

STRAY_SHARE = 0.05
"""Added to a ray's agreement, so that a return which nothing in the scene explains has a bounded pull."""


Losses = dict[str, Tensor]


class LossTerm(nn.Module):
    """A step calls `of_image` or `of_sweep`, and then `of_scene`. A term's own parameters are learned at its `rate`,
    and its state is kept in the checkpoints."""

    rate = Rate(1e-3)

    def of_image(self, image: RenderedImage, target: ImageTarget) -> Losses:
        """Compares a rendered image with the recorded one."""
        return {}

    def of_sweep(self, sweep: RenderedSweep, target: SweepTarget) -> Losses:
        """Compares a rendered sweep with the recorded one."""
        return {}

    def of_scene(self, scene: Scene, viewpoint: Viewpoint, step: int) -> Losses:
        """Regularises the scene itself."""
        return {}

    def constrain(self, scene: Scene, steps_left: int) -> None:
        """May change the scene's parameters in place, after the optimisers' step and without gradients."""

    def follow(self, scene: Scene) -> None:
        """Hears that the Gaussians are new, or have been added to, removed or reordered."""


class Reconstruction(LossTerm):
    """The paper's terms for images and sweeps, with ours for clipped pixels and for where a ray ends."""

    def __init__(self, weights: LossConfig) -> None:
        super().__init__()
        self.weights = weights

    def of_image(self, image: RenderedImage, target: ImageTarget) -> Losses:
        """L1, SSIM and the root mean square error."""
        weights = self.weights
        rgb, truth, share = masked(image.rgb, target.rgb, target.mask)
        l1 = weights.l1 * (1 - weights.rms_share)
        losses = {"l1": l1 / share * l1_loss(rgb, truth), "ssim": weights.ssim / share * (1 - ssim(rgb, truth))}
        if weights.rms_share:
            losses["rms"] = weights.l1 * weights.rms_share * (mse_loss(rgb, truth) / share + 1e-8).sqrt()
        if weights.clipped_pixels:
            losses["clipped"] = l1 * overshoot(image.unclipped, target.rgb, target.mask)
        return losses

    def of_sweep(self, sweep: RenderedSweep, target: SweepTarget) -> Losses:
        """Ray drop for all rays. Range, termination, intensity and line of sight for those that returned."""
        weights, returns = self.weights, len(target.returns)
        dropped = (target.ranges == 0).float()
        drop_weight = weights.ray_drop if target.recorded else 0.0
        losses = {"ray_drop": drop_weight * binary_cross_entropy_with_logits(sweep.drop_logits, dropped)}
        if returns == 0:
            return losses
        # The worst returns are mostly unlabelled moving objects and beams split by an edge.
        errors = (sweep.expected_ranges - target.ranges).abs() * (1 - dropped)
        shares, kept = (1 - dropped) / returns, math.ceil(weights.kept_rays * returns)
        if kept < returns:
            # On a GPU, kthvalue gives a whole array to one block of threads, and topk does not.
            worst = errors.detach()[target.returns].topk(returns - kept + 1, sorted=False).values
            shares = shares * (errors <= worst.min())
        per_ray = {
            "range": errors,
            # A veil before the surface and a wall behind it can have the right expected range. They cannot have this.
            "agreement": -((sweep.agreement + STRAY_SHARE) / (1 + STRAY_SHARE)).log(),
            "intensity": (sweep.intensities - target.intensities).square(),
            "line_of_sight": sweep.line_of_sight,
        }
        for name, values in per_ray.items():
            if weight := getattr(weights, name):
                losses[name] = weight * (shares * values).sum()
        return losses


class Penalties(LossTerm):
    """The regularisers that the scene's parts own."""

    def __init__(self, weights: LossConfig) -> None:
        super().__init__()
        self.weights = weights

    def of_scene(self, scene: Scene, viewpoint: Viewpoint, step: int) -> Losses:
        """Each part's penalties, times the weights of their names."""
        penalties = (part.penalties(viewpoint.sensor, viewpoint.time) for part in scene.parts())
        return {name: getattr(self.weights, name) * value for each in penalties for name, value in each.items()}


class ClearSky(LossTerm):
    """Removes the opacity in front of the open sky."""

    def __init__(self, masks: SkyMasks, weight: float) -> None:
        super().__init__()
        self.masks, self.weight = masks, weight

    def of_image(self, image: RenderedImage, target: ImageTarget) -> Losses:
        """The mean alpha, counting the sky's pixels alone."""
        sky = torch.from_numpy(self.masks.of(target.capture, (target.camera.width, target.camera.height)))
        return {"sky": self.weight * (image.alpha * sky.to(image.alpha.device, non_blocking=True)).mean()}


def overshoot(
    unclipped: Float[Tensor, "H W 3"], truth: Float[Tensor, "H W 3"], mask: Bool[Tensor, "H W"] | None = None
) -> Tensor:
    """How far colours lie beyond white or black where the truth does not. It only ever pulls them inwards."""
    unclipped, truth, share = masked(unclipped, truth, mask)
    clipped = unclipped.detach().clamp(0, 1)
    return ((unclipped - clipped).abs() * (clipped != truth)).mean() / share
