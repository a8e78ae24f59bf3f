"""Structural similarity, for the loss and the score."""

import pytorch_msssim
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splatad_ns.kernels.ssim import WINDOW, mean_ssim

SIGMA = 1.5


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
