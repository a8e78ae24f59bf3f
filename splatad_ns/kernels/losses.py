"""The terms that compare a render with its capture, each set in one kernel, as is its gradient."""

import math
from typing import Any, NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from splatad_ns.kernels.pixels import PixelKernel
from splatad_ns.kernels.ssim import ssim

_IMAGE_ERRORS = PixelKernel("training", "image_errors", "ImageLossArgs")
_IMAGE_TERMS = PixelKernel("training", "image_terms", "ImageTermsArgs")
_IMAGE_BACKWARD = PixelKernel("training", "image_loss_backward", "ImageLossArgs")
_RANGE_ERRORS = PixelKernel("training", "range_errors", "SweepLossArgs")
_SWEEP_LOSS = PixelKernel("training", "sweep_loss", "SweepLossArgs")


class ImageWeights(NamedTuple):
    l1: float
    rms: float
    overshoot: float
    """Of how far colours lie beyond white or black where the truth does not. It only ever pulls them inwards."""
    ssim: float


class SweepWeights(NamedTuple):
    ray_drop: float
    range: float
    agreement: float
    intensity: float
    line_of_sight: float


class Rays(NamedTuple):
    """What was rendered for each of `SweepWeights`, and then what was measured."""

    drop_logits: Float[Tensor, " R"]
    ranges: Float[Tensor, " R"]
    agreements: Float[Tensor, " R"]
    intensities: Float[Tensor, " R"]
    lines_of_sight: Float[Tensor, " R"]
    measured_ranges: Float[Tensor, " R"]
    """0 for a dropped ray."""
    measured_intensities: Float[Tensor, " R"]


def image_terms(
    rgb: Float[Tensor, "H W 3"],
    unclipped: Float[Tensor, "H W 3"],
    truth: Float[Tensor, "H W 3"],
    mask: Bool[Tensor, "H W"] | None,
    weights: ImageWeights,
) -> Float[Tensor, " 4"]:
    """The weighted means over the mask, in the order of the weights."""
    if mask is not None:
        rgb, truth = rgb * mask[..., None], truth * mask[..., None]
    truth = truth.contiguous()
    return _ImageTerms.apply(rgb, unclipped, ssim(rgb, truth).view(1), truth, mask, weights)


def sweep_terms(rays: Rays, returns: int, kept_share: float, weights: SweepWeights) -> Float[Tensor, " 5"]:
    """The weighted means, in the order of the weights: ray drop over all rays, and the others over so many `returns`.
    Of those, only the `kept_share` with the least errors of range count."""
    count, kept = len(rays.ranges), math.ceil(kept_share * returns)
    rows = [array.unsqueeze(0) for array in rays]
    values: dict[str, Any] = {name: weight / max(returns, 1) for name, weight in weights._asdict().items()}
    values["ray_drop"] = weights.ray_drop / max(count, 1)
    if kept < returns:
        errors = rays.ranges.new_empty(1, count)
        _RANGE_ERRORS(1, count, ranges=rows[1].detach(), measured_ranges=rows[5], errors=errors)
        # On a GPU, kthvalue gives a whole array to one block of threads, and topk does not.
        values["worst_error"] = errors.topk(returns - kept + 1, sorted=False).values.amin(dim=1)
    return _SweepTerms.apply(values, *rows)


class _ImageTerms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rgb: Tensor, unclipped: Tensor, similarity: Tensor, *others: Any) -> Tensor:
        (truth, mask, weights), (height, width, _) = others, rgb.shape
        errors, terms, slopes = rgb.new_empty(4, height, width), rgb.new_empty(4), rgb.new_empty(4)
        _IMAGE_ERRORS(height, width, rgb=rgb, unclipped=unclipped, truth=truth, mask=mask, errors=errors)
        sums = {"sums": errors.sum(dim=(1, 2)), "similarity": similarity, "pixels": height * width}
        _IMAGE_TERMS(1, 1, terms=terms, slopes=slopes, **sums, **weights._asdict())
        ctx.save_for_backward(rgb, unclipped, truth, mask, slopes)
        return terms

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_terms: Tensor) -> tuple[Tensor | None, ...]:
        saved = dict(zip(("rgb", "unclipped", "truth", "mask", "slopes"), ctx.saved_tensors, strict=True))
        shape = saved["rgb"].shape
        shapes = {"v_rgb": shape, "v_unclipped": shape, "v_similarity": (1,)}
        gradients = {name: v_terms.new_empty(each) for name, each in shapes.items()}
        _IMAGE_BACKWARD(shape[0], shape[1], v_terms=v_terms, **saved, **gradients)
        return *gradients.values(), None, None, None


class _SweepTerms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: dict[str, Any], *rows: Tensor) -> Tensor:
        terms = rows[0].new_empty(5, *rows[0].shape)
        _SWEEP_LOSS(1, terms.shape[2], terms=terms, **Rays(*rows)._asdict(), **values)
        ctx.values = values
        ctx.save_for_backward(*rows)
        return terms.sum(dim=(1, 2))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_terms: Tensor) -> tuple[Tensor | None, ...]:
        rays = Rays(*ctx.saved_tensors)
        gradients = v_terms.new_empty(5, *rays.ranges.shape)
        _SWEEP_LOSS(1, gradients.shape[2], v_terms=v_terms, gradients=gradients, **rays._asdict(), **ctx.values)
        return None, *gradients, None, None
