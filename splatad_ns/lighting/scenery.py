"""Gaussians sorted for lighting: those that are no surface, those that stand still and those that move."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Bool, Int64
from torch import Tensor

from splatad_ns.geometry.motion import Motion, on_host
from splatad_ns.kernels.pipeline import Gaussians, bound_chunks
from splatad_ns.lighting.casters import SURE, VAGUE, SplatCaster
from splatad_ns.lighting.shadows import CachedCaster, Caster

CONTRAST = 2.0
"""Multiplies the opacities' logits: faint Gaussians are mostly haze, and firm ones mostly surfaces."""
FAINTEST = -3.0
"""The logit, after that, of the least opacity that casts a shadow."""
FLAT_BONUS, ROUND_PENALTY = 1.6, 3.0
"""Added to the logits with which a camera sees surfaces, and taken from them as far as a Gaussian is round."""
THICKEST = 5.0
"""Tolerances at which a thickness is cut off."""
REACH = 3.4
"""Standard deviations beyond which a Gaussian is too faint to be drawn."""
LONE = -0.7
"""The greatest logit with which a vague Gaussian casts a shadow. It may be adrift, so it takes several to cast one."""


class Scenery:
    """What lighting keeps of Gaussians with log scales and opacity logits, whose body 0 never changes.

    Args:
        floaters: The Gaussians that paint the sky or haze. They are no surface and cast no shadow.
        tolerance: As in `GBuffer`.
    """

    def __init__(self, gaussians: Gaussians, floaters: Bool[Tensor, " N"], tolerance: float) -> None:
        logits, scales = gaussians.opacities.detach(), gaussians.scales.detach()
        least = scales.amin(dim=1)
        roundness = (2 * least + scales.amax(dim=1) - scales.sum(dim=1)).exp_()
        self._logits, self.tolerance = CONTRAST * logits, tolerance
        firm = (self._logits + FLAT_BONUS).sub_(roundness.clamp_(min=0.2), alpha=ROUND_PENALTY).sigmoid_()
        firm = firm.div_(logits.sigmoid().clamp_(min=1e-9)).masked_fill_(floaters, 0)
        self.firmness = torch.stack([firm, firm.log()], dim=1)
        """What multiplies each Gaussian's opacity in the G-buffer, and its logarithm."""
        thickness = least.exp_().div_(tolerance).clamp_(max=THICKEST)
        self.features = torch.stack([thickness, (thickness < SURE).float()], dim=1)
        """Its least scale in tolerances, and 1 if that marks a measured surface."""
        vagueness = ((thickness - SURE) / (VAGUE - SURE)).clamp_(0, 1)
        self._logits.lerp_(self._logits.clamp(max=0).add_(LONE), vagueness)
        casts = ~floaters & (self._logits > FAINTEST)
        moves = torch.zeros_like(casts) if gaussians.body_ids is None else gaussians.body_ids != 0
        self._moving = (casts & moves).nonzero()[:, 0]
        still = replace(self._part(gaussians, (casts & ~moves).nonzero()[:, 0]), body_ids=None)
        if len(still.means):
            still = replace(still, chunks=bound_chunks(still.means, still.scales, still.opacities.int().zero_()))
        self.still = CachedCaster(SplatCaster(still, np.eye(4)[None], np.ones(1, bool), tolerance))
        """The shadow caster of body 0."""

    def casters(self, gaussians: Gaussians, bodies: Motion, present: Bool[Tensor, " B"]) -> Sequence[Caster]:
        """The static and the moving shadow casters, with the bodies at these poses and shaped as in `gaussians`."""
        if not len(self._moving):
            return [self.still]
        moving = self._part(gaussians, self._moving)
        assert moving.body_ids is not None
        reaches = moving.means.norm(dim=1).add_(moving.scales.amax(dim=1).exp_(), alpha=REACH).nan_to_num_(0, 0)
        greatest = reaches.new_zeros(len(present)).scatter_reduce_(0, moving.body_ids.long(), reaches, "amax")
        downloaded = on_host(torch.column_stack([bodies.table, greatest * present]))
        poses, radii = Motion(downloaded[:, :-1]).matrix().numpy(), downloaded[:, -1].numpy()
        return [self.still, SplatCaster(moving, poses, radii > 0, self.tolerance, radii)]

    def _part(self, gaussians: Gaussians, rows: Int64[Tensor, " M"]) -> Gaussians:
        arrays = gaussians.means, gaussians.quats, gaussians.scales, self._logits
        means, quats, scales, opacities = (array.detach().index_select(0, rows) for array in arrays)
        body_ids = None if gaussians.body_ids is None else gaussians.body_ids.index_select(0, rows)
        return Gaussians(means, quats, scales, opacities, opacities[:, None], body_ids=body_ids, raw=True)
