"""Lets the means of far Gaussians learn faster. At one rate for all, a tree that is 60 m off hardly moves by a pixel in
a whole run, and stays where its seeds were guessed."""

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene
from splatad_ns.training.losses import Losses, LossTerm

NEAR, FASTEST = 5.0, 30.0
"""Metres from the path beyond which a static Gaussian's steps grow with its distance, and the greatest factor."""


class FarRates(LossTerm):
    """Lengthens each step that Adam took. The factors change only with densification, so they are state."""

    factors: Float[Tensor, "N 1"]
    before: Float[Tensor, "N 3"] | None = None

    def follow(self, scene: Scene) -> None:
        """Measures each Gaussian's distance from the path."""
        means, static = scene.gaussians.params["means"].detach(), scene.gaussians.body_ids == 0
        distances = scene.recording.distances_from_path(means, NEAR)
        self.register_buffer("factors", (distances / NEAR).nan_to_num(1).clamp(1, FASTEST).where(static, 1)[:, None])
        self.before = None

    def of_scene(self, scene: Scene, viewpoint: Viewpoint, step: int) -> Losses:
        """Only remembers where the means were."""
        self.before = scene.gaussians.params["means"].detach().clone()
        return {}

    def constrain(self, scene: Scene, steps_left: int) -> None:
        """Carries each mean on along its step."""
        if self.before is not None:
            means = scene.gaussians.params["means"]
            torch.lerp(self.before, means, self.factors, out=means)
