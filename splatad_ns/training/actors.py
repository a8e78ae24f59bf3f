"""What makes an actor movable: its Gaussians stay in its box, and its shadow is among them."""

import numpy as np
import torch
from jaxtyping import Float64

from splatad_ns.drive.ground import Ground
from splatad_ns.drive.log import Track
from splatad_ns.scene.scene import Scene
from splatad_ns.training.losses import LossTerm

MARGIN = (0.5, 0.5, 0.3)
"""Metres around a box, for mirrors, limbs, errors of the label, and the shadow under it."""
EVERY = 10
"""Steps between the times at which the Gaussians are put back."""
SHADOW_SPACING, SHADOW_LIFT = 0.25, 0.02
"""Metres between the seeds of a shadow, and from the ground up to them."""


class InBoxes(LossTerm):
    """Keeps an actor's Gaussians with the actor, so that moving or removing it takes nothing else along."""

    def constrain(self, scene: Scene, steps_left: int) -> None:
        """Moves each stray Gaussian to the nearest point of its box, and shrinks one that is larger than the box."""
        if steps_left % EVERY:
            return
        means, scales = scene.gaussians.params["means"], scene.gaussians.params["scales"]
        halves = torch.tensor([(torch.inf,) * 3, *(track.size for track in scene.recording.actors)]) / 2
        limits = torch.column_stack([halves + torch.tensor(MARGIN), (halves.amax(dim=1) / 2).log()])
        limits = limits.to(means, non_blocking=True).index_select(0, scene.gaussians.body_ids)
        means.clamp_(-limits[:, :3], limits[:, :3])
        scales.clamp_(max=limits[:, 3:])


def under(track: Track, ground: Ground) -> Float64[np.ndarray, "N 3"]:
    """A grid on the ground under a vehicle, in the frame of its box. It is empty if that ground is not known."""
    centres = track.trajectory.world_from_body[:, :3, 3]
    floors = ground.height_at(centres[:, :2]) - centres[:, 2]
    if track.deformable or np.isnan(floors).all() or abs(np.nanmedian(floors) + track.size[2] / 2) > MARGIN[2]:
        return np.empty((0, 3))
    along, across = (np.linspace(-side / 2, side / 2, round(side / SHADOW_SPACING) + 1) for side in track.size[:2])
    return np.stack(np.meshgrid(along, across, np.nanmedian(floors) + SHADOW_LIFT), axis=-1).reshape(-1, 3)
