"""Fades from one segment's render to the next one's."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Bool, Float
from torch import Tensor

SAME_SURFACE, SAME_SHARE = 0.3, 0.05
"""Two ranges are of one surface if they differ by less than so many metres, or by less than this share. A
ray that grazes the road turns a few centimetres of height into that much range."""
GOLDEN = (math.sqrt(5) - 1) / 2


def blended(renders: Sequence[tuple[float, dict[str, Any]]]) -> dict[str, Any]:
    """One or two renders of a camera or a lidar, each with its share, as one."""
    if len(renders) == 1:
        return renders[0][1]
    (_, first), (share, second) = renders
    if "returns" in first:
        both = (first["returns"][0] > 0) & (second["returns"][0] > 0)
        return {"returns": blended_returns(first["returns"], second["returns"], both, share)}
    mixed = dict(second if share > 0.5 else first)
    if first["rgb"] is not None:
        mixed["rgb"] = first["rgb"].float().lerp(second["rgb"].float(), share).round().byte()
    if first["alpha"] is not None:
        mixed["alpha"] = first["alpha"].lerp(second["alpha"], share)
    if first["depth"] is not None:
        depths = first["depth"], second["depth"]
        mixed["depth"] = depths[0].lerp(depths[1], share).where(_agree(*depths), mixed["depth"])
    return mixed


def blended_returns(
    first: Float[Tensor, "C R"], second: Float[Tensor, "C R"], both: Bool[Tensor, " R"], share: float
) -> Float[Tensor, "C R"]:
    """Rows of values for each ray, of which the first holds the ranges. `both` are the rays that returned twice.

    Between two surfaces a mean would be a point in the air, so such a ray is taken whole from one render.
    """
    chosen = second.where(from_second(first.shape[1], share, first.device), first)
    return first.lerp(second, share).where(both & _agree(first[0], second[0]), chosen)


def from_second(rays: int, share: float, device: torch.device | str = "cpu") -> Bool[Tensor, " R"]:
    """Which rays have changed over at that share. Each does so once, and neighbours far apart."""
    return (torch.arange(1, rays + 1, dtype=torch.float64, device=device) * GOLDEN).frac() < share


def _agree(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).abs() < (SAME_SHARE * first).clamp(min=SAME_SURFACE)
