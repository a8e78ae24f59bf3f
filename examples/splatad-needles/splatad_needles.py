"""`ns-train splatad-needles`: `splatad-small` with a penalty on needle-shaped Gaussians.

A needle can hide end-on from the recorded path, and shows as a streak from beside it.
"""

import math
from dataclasses import dataclass

from splatad_ns.drive.log import DriveLog
from splatad_ns.plugin.methods import method
from splatad_ns.plugin.model import SplatADModelConfig
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene
from splatad_ns.training.losses import Losses, LossTerm


class NeedlePenalty(LossTerm):
    """Limits a Gaussian's longest axis to `max_ratio` times its second longest. A flat disc is free."""

    def __init__(self, weight: float, max_ratio: float) -> None:
        super().__init__()
        self.weight, self.limit = weight, math.log(max_ratio)

    def of_scene(self, scene: Scene, viewpoint: Viewpoint, step: int) -> Losses:
        """The mean excess of the ratio's logarithm."""
        log_scales = scene.gaussians.params["scales"]
        longest, second = log_scales.topk(2, dim=1).values.unbind(1)
        return {"needles": self.weight * (longest - second - self.limit).relu().mean()}


@dataclass
class NeedlesModelConfig(SplatADModelConfig):
    """The scene and its training, with a penalty on needles."""

    needle_weight: float = 0.1
    """The penalty's weight; 0 turns it off."""
    max_axis_ratio: float = 5.0
    """How many times longer than its second axis a Gaussian may be for free."""

    def extra_losses(self, scene: Scene, log: DriveLog) -> list[LossTerm]:
        """The penalty on needles."""
        return [NeedlePenalty(self.needle_weight, self.max_axis_ratio)]


specification = method(
    "splatad-needles", "splatad-small with a penalty on needle-shaped Gaussians.", "small", NeedlesModelConfig
)
