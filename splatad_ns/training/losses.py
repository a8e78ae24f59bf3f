"""The terms of the loss. Each gives its parts by name and already weighted, and none waits for the device."""

import torch
from torch import Tensor, nn

from splatad_ns.kernels.losses import ImageWeights, Rays, SweepWeights, image_terms, sweep_terms
from splatad_ns.kernels.penalties import Penalty, penalise
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import RenderedImage, RenderedSweep, Scene
from splatad_ns.training.config import LossConfig, Rate
from splatad_ns.training.sky_masks import SkyMasks
from splatad_ns.training.targets import ImageTarget, SweepTarget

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

    def add_gradients(self, scene: Scene) -> Losses:
        """After the backward pass, adds to the parameters' `grad` for terms that need no autograd, and returns them."""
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
        l1 = weights.l1 * (1 - weights.rms_share)
        shares = ImageWeights(l1, weights.l1 * weights.rms_share, l1 * weights.clipped_pixels, weights.ssim)
        terms = image_terms(image.rgb, image.unclipped, target.rgb, target.mask, shares)
        wanted = {"l1": True, "rms": weights.rms_share, "clipped": weights.clipped_pixels, "ssim": True}
        return {name: term for name, term in zip(wanted, terms, strict=True) if wanted[name]}

    def of_sweep(self, sweep: RenderedSweep, target: SweepTarget) -> Losses:
        """Ray drop for all rays. Range, termination, intensity and line of sight for those that returned, but for the
        worst, which are mostly unlabelled moving objects and beams split by an edge.

        A veil before a surface and a wall behind it can have the right expected range. They cannot have agreement.
        """
        weights, returns = SweepWeights(*(getattr(self.weights, name) for name in SweepWeights._fields)), target.returns
        if not target.recorded:
            weights = weights._replace(ray_drop=0.0)
        rendered = sweep.drop_logits, sweep.expected_ranges, sweep.agreement, sweep.intensities, sweep.line_of_sight
        rays = Rays(*rendered, target.ranges, target.intensities)
        terms = zip(weights._fields, sweep_terms(rays, len(returns), self.weights.kept_rays, weights), strict=True)
        return {name: term for name, term in terms if name == "ray_drop" or (len(returns) and getattr(weights, name))}


class Penalties(LossTerm):
    """The regularisers that the scene's parts own."""

    def __init__(self, weights: LossConfig) -> None:
        super().__init__()
        self.weights = weights
        self._closed: dict[str, list[Penalty]] = {}

    def of_scene(self, scene: Scene, viewpoint: Viewpoint, step: int) -> Losses:
        """Each part's penalties, times the weights of their names. Those in closed form wait for `add_gradients`."""
        losses, self._closed = {}, {}
        for part in scene.parts():
            for name, value in part.penalties(viewpoint.sensor, viewpoint.time).items():
                if isinstance(value, Tensor):
                    losses[name] = getattr(self.weights, name) * value
                else:
                    self._closed.setdefault(name, []).extend(value)
        return losses

    def add_gradients(self, scene: Scene) -> Losses:
        """The penalties in closed form."""
        return penalise(self._closed, {name: getattr(self.weights, name) for name in self._closed})


class ClearSky(LossTerm):
    """Removes the opacity in front of the open sky."""

    def __init__(self, masks: SkyMasks, weight: float) -> None:
        super().__init__()
        self.masks, self.weight = masks, weight

    def of_image(self, image: RenderedImage, target: ImageTarget) -> Losses:
        """The mean alpha, counting the sky's pixels alone."""
        sky = torch.from_numpy(self.masks.of(target.capture, (target.camera.width, target.camera.height)))
        shares = sky.to(image.alpha.device, non_blocking=True) * (self.weight / sky.numel())
        return {"sky": image.alpha.flatten().dot(shares.flatten())}
