"""Structural similarity with its gradient, in two kernels, for the loss and the score."""

from typing import Any

import pytorch_msssim
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.autograd.function import once_differentiable

from splatad_ns.kernels import backend, checks
from splatad_ns.kernels.arguments import pack

WINDOW = 11
_MARGIN, _PATCH = WINDOW - 1, (16, 64)
SIGMA = 1.5


def mean_ssim(x: Float[Tensor, "H W 3"], y: Float[Tensor, "H W 3"]) -> Float[Tensor, ""]:
    """The mean SSIM over all 11 × 11 Gaussian windows of σ = 1.5 that fit, for colours from 0 to 1."""
    tensors = checks.Tensors()
    tensors.require("x", x, "H", "W", 3)
    tensors.require("y", y, "H", "W", 3)
    checks.integer("the shorter side of x", min(x.shape[:2]), WINDOW, checks.MAX_COUNT)
    x, y = x.contiguous(), y.contiguous()
    return _Similarity.apply(x, y) if torch.is_grad_enabled() else _ssim(x, y, False)[0]


def masked(
    x: Float[Tensor, "H W 3"], y: Float[Tensor, "H W 3"], mask: Bool[Tensor, "H W"] | None
) -> tuple[Float[Tensor, "H W 3"], Float[Tensor, "H W 3"], Float[Tensor, ""] | float]:
    """Both images, black outside the mask, and the share inside. A mean error over that share is the mask's own."""
    if mask is None:
        return x, y, 1.0
    return x * mask[..., None], y * mask[..., None], mask.float().mean().clamp(min=1e-6)


def ssim(x: Float[Tensor, "H W 3"], y: Float[Tensor, "H W 3"]) -> Float[Tensor, ""]:
    """The structural similarity as the paper reports it: a Gaussian window, no padding, colours from 0 to 1."""
    if x.dtype == y.dtype == torch.float32 and x.shape[2] == 3 and min(x.shape[:2]) >= WINDOW:
        return mean_ssim(x, y)
    # The library would build the window on the CPU, and copying it over waits for a GPU.
    offsets = torch.arange(WINDOW, device=x.device) - WINDOW // 2
    window = (-offsets.square() / (2 * SIGMA**2)).softmax(dim=0).repeat(3, 1, 1, 1)
    x, y = x.permute(2, 0, 1)[None], y.permute(2, 0, 1)[None]
    if x.is_cuda:  # channels-last would select cuDNN, which may use TF32: too coarse for a variance
        x, y = x.contiguous(), y.contiguous()
    return pytorch_msssim.ssim(x, y, data_range=1, win=window)


def _new_outputs(x: Tensor, y: Tensor, with_gradient: bool) -> tuple[Tensor, Tensor]:
    return x.new_empty(()), x.new_empty(x.shape if with_gradient else 0)


@backend.operator("ssim", _new_outputs)
def _ssim(x: Tensor, y: Tensor, with_gradient: bool) -> tuple[Tensor, Tensor]:
    """The mean, and its gradient along x."""
    (height, width, _), (_, v_x) = x.shape, _new_outputs(x, y, with_gradient)
    similarities = backend.paged(x.new_empty(height - _MARGIN, width - _MARGIN, 3))
    partials = backend.paged(x.new_empty(3, height + _MARGIN, width + _MARGIN, 3)).zero_() if with_gradient else None
    arrays = {"x": x, "y": y, "similarities": similarities, "partials": partials, "v_x": backend.paged(v_x)}
    arguments = pack("SsimArgs", height=height, width=width, **arrays)
    for kernel, output in (("ssim_value", similarities), ("ssim_gradient", v_x))[: 1 + with_gradient]:
        patches = -(-len(output) // _PATCH[0]) * -(-3 * output.shape[1] // _PATCH[1])
        backend.run(backend.cuda_program("ssim"), kernel, arguments, patches * backend.BLOCK, x.device)
    return similarities.mean(), v_x


class _Similarity(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        mean, v_x = _ssim(x, y, ctx.needs_input_grad[0])
        ctx.save_for_backward(v_x, _ssim(y, x, True)[1] if ctx.needs_input_grad[1] else None)
        return mean

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_mean: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(ctx.saved_tensors, ctx.needs_input_grad, strict=True)
        return tuple(v_mean * gradient if needed else None for gradient, needed in pairs)
