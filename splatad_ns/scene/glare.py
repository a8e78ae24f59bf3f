"""Light that scatters in a lens. It stays with the camera, and would otherwise be painted on the scene or in the air."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

from splatad_ns.scene.paths import locate
from splatad_ns.scene.recording import Recording

GRID = (4, 8)
"""Nodes down and across an image: too few to show anything of the scene."""
FAINT = math.log(0.002)


class Glare(nn.Module):
    """A smooth veil that is added to each training image, and is linear in time between them. It is never negative,
    and starts as nearly nothing."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.knots = [[each.time for each in recording.captures if each.sensor == c.name] for c in recording.cameras]
        self.logits = nn.Parameter(torch.full((len(self.knots), max(2, *map(len, self.knots)), 3, *GRID), FAINT))

    def nodes(self, camera: int, time: float) -> Float[Tensor, "3 h w"]:
        k, share = locate(self.knots[camera], time) if len(self.knots[camera]) > 1 else (0, 0.0)
        before, after = self.logits[camera, k : k + 2].sigmoid()
        return before.lerp(after, min(max(share, 0.0), 1.0))

    def forward(self, camera: int, time: float, height: int, width: int) -> Float[Tensor, "H W 3"]:
        down, across = (_weights(*each, self.logits.device) for each in zip((height, width), GRID, strict=True))
        return (down @ self.nodes(camera, time) @ across.T).permute(1, 2, 0)


def _weights(pixels: int, nodes: int, device: torch.device) -> Float[Tensor, "pixels nodes"]:
    """Of linear interpolation along one side of the image."""
    places = (torch.arange(pixels, device=device) + 0.5) * ((nodes - 1) / pixels)
    return (1 - (places[:, None] - torch.arange(nodes, device=device)).abs()).clamp(min=0)
