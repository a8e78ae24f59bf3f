"""Keeps an actor's Gaussians with the actor, so that moving or removing it takes nothing else along."""

from collections.abc import Sequence

import torch

from splatad_ns.drive.log import Track
from splatad_ns.scene.gaussians import GaussianParameters

MARGIN = (0.5, 0.5, 0.2)
"""Metres around a box, for mirrors, limbs, errors of the label, and the shadow under it."""


@torch.no_grad()
def keep_in_boxes(gaussians: GaussianParameters, actors: Sequence[Track]) -> None:
    """Moves each stray Gaussian to the nearest point of its box, and shrinks one that is larger than the box."""
    means, scales = gaussians.params["means"], gaussians.params["scales"]
    halves = torch.tensor([(torch.inf,) * 3, *(track.size for track in actors)]) / 2
    limits = torch.column_stack([halves + torch.tensor(MARGIN), (halves.amax(dim=1) / 2).log()])
    limits = limits.to(means, non_blocking=True).index_select(0, gaussians.body_ids)
    means.clamp_(-limits[:, :3], limits[:, :3])
    scales.clamp_(max=limits[:, 3:])
