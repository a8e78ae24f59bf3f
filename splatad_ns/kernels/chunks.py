"""Bounds on runs of neighbouring Gaussians, with which a render skips those that it cannot see without reading them."""

import math

import torch
from jaxtyping import Float, Int32
from torch import Tensor

CHUNK = 256
"""Gaussians in a run."""


@torch.no_grad()
def bound_chunks(
    means: Float[Tensor, "N 3"], log_scales: Float[Tensor, "N 3"], body_ids: Int32[Tensor, " N"]
) -> Float[Tensor, "chunks 7"]:
    """Bounds each run by a `Chunk` of csrc/math/records.h, for opacities up to 1. The bounds hold in any order, but
    save time only if neighbours in memory are neighbours in space. A run that is not finite is never skipped."""
    rows = torch.arange(math.ceil(len(means) / CHUNK) * CHUNK, device=means.device).clamp(max=len(means) - 1)
    points, bodies = means[rows].view(-1, CHUNK, 3), body_ids[rows].view(-1, CHUNK)
    centres = (points.amin(dim=1) + points.amax(dim=1)) / 2
    radii = (points - centres[:, None]).norm(dim=2).amax(dim=1)
    sigmas = log_scales.amax(dim=1)[rows].view(-1, CHUNK).amax(dim=1).exp()
    bounded = (bodies == bodies[:, :1]).all(dim=1) & (radii + sigmas).isfinite()
    reaches = torch.full_like(radii, math.sqrt(2 * math.log(255)))
    return torch.column_stack([centres, radii, sigmas, reaches, bodies[:, 0].where(bounded, -1)])
