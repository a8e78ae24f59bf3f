"""What belongs to a camera and not to the scene: its drifting exposure and white balance, and its lens's glare."""

import math

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from splatad_ns.geometry import splines
from splatad_ns.scene.part import Part
from splatad_ns.scene.recording import Recording

GRID = (4, 8)
"""Nodes down and across an image: too few to show anything of the scene."""
FAINT = math.log(0.002)
SPACING = 0.4
"""Seconds between knots: several frames, so that one which is held out has what its neighbours learned."""


class Glare(Part):
    """A smooth veil that is added to each training image, and is linear in time between them. It is never negative,
    and starts as nearly nothing."""

    rate = "glare"

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.knots = [recording.times_of(camera) for camera in recording.cameras]
        self.logits = nn.Parameter(torch.full((len(self.knots), max(2, *map(len, self.knots)), 3, *GRID), FAINT))

    def forward(self, camera: int, time: float, height: int, width: int) -> Float[Tensor, "H W 3"]:
        """The light that is added to a camera's image at a time."""
        down, across = _weights(height, GRID[0], self.logits.device), _weights(width, GRID[1], self.logits.device)
        return (down @ self._nodes(camera, time) @ across.T).permute(1, 2, 0)

    def penalties(self, sensor: int, time: float) -> dict[str, Tensor]:
        """The mean brightness of an image's veil."""
        return {"glare": self._nodes(sensor, time).mean()} if sensor < len(self.knots) else {}

    def _nodes(self, camera: int, time: float) -> Float[Tensor, "3 h w"]:
        k, share = splines.locate(self.knots[camera], time) if len(self.knots[camera]) > 1 else (0, 0.0)
        before, after = self.logits[camera, int(k) : int(k) + 2].sigmoid()
        return before.lerp(after, min(max(float(share), 0.0), 1.0))


class Exposure(Part):
    """A change to each sensor's embedding, linear between knots."""

    rate = "exposure"

    def __init__(self, span: tuple[float, float], sensors: int, channels: int) -> None:
        super().__init__()
        self.knots = span[0] + SPACING * np.arange(math.floor((span[1] - span[0]) / SPACING) + 2)
        self.changes = nn.Parameter(torch.zeros(len(self.knots), sensors, channels))

    def forward(self, time: float) -> Float[Tensor, "S E"]:
        """What is added to the embeddings at a time."""
        return splines.linear(self.changes, self.knots, time)


def _weights(pixels: int, nodes: int, device: torch.device) -> Float[Tensor, "pixels nodes"]:
    """The weights of linear interpolation along one side of the image."""
    places = (torch.arange(pixels, device=device) + 0.5) * ((nodes - 1) / pixels)
    return (1 - (places[:, None] - torch.arange(nodes, device=device)).abs()).clamp(min=0)
