"""What training does to the discs that tile the road, each in one pass over them."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from jaxtyping import Float, Int64
from torch import Tensor

from splatad_ns.kernels.arguments import FIELDS
from splatad_ns.kernels.penalties import gradient_of
from splatad_ns.kernels.pixels import PixelKernel

_REWARD, _LAY = PixelKernel("training", "reward_discs", "RoadArgs"), PixelKernel("training", "lay_discs", "RoadArgs")


class Discs(NamedTuple):
    rows: Int64[Tensor, " M"]
    """Among the Gaussians, each at most once."""
    planes: Float[Tensor, "M 4"]
    """A unit normal, and the plane's distance from the origin along it."""
    ceilings: Float[Tensor, "M 3"]
    """The greatest logarithmic scales."""


@torch.no_grad()
def reward_discs(params: Mapping[str, Tensor], discs: Discs, opacity_weight: float, scale_weight: float) -> Tensor:
    """The weighted sum of the opacity and of each scale that the discs lack. Its gradient is added to theirs."""
    opacities, scales, terms = params["opacities"], params["scales"], discs.planes.new_empty(len(discs.rows))
    arrays: dict[str, Tensor | None] = {"opacities": opacities, "scales": scales, "terms": terms, **discs._asdict()}
    arrays |= {"v_opacities": gradient_of(opacities), "v_scales": gradient_of(scales)}
    _REWARD(1, len(terms), count=len(scales), opacity_weight=opacity_weight, scale_weight=scale_weight, **arrays)
    return terms.sum()


@torch.no_grad()
def lay_discs(params: Mapping[str, Tensor], discs: Discs, play: float) -> None:
    """Lays each disc flat within `play` metres of its plane, within its greatest scales, and at least half opaque to
    both sensors."""
    values = {name: each for name, each in params.items() if name in FIELDS["RoadArgs"]}
    _LAY(1, len(discs.rows), count=len(params["means"]), play=play, **discs._asdict(), **values)
    torch.autograd.graph.increment_version(list(values.values()))
