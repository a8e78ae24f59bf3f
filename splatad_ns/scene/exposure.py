"""How the cameras' appearance drifts during a drive, with their exposure and their white balance."""

import math

import torch
from jaxtyping import Float
from torch import Tensor, nn

SPACING = 0.4
"""Seconds between knots: several frames, so that one which is held out has what its neighbours learned."""


class Exposure(nn.Module):
    """A change to each sensor's embedding, linear between knots."""

    def __init__(self, span: tuple[float, float], sensors: int, channels: int) -> None:
        super().__init__()
        self.start = span[0]
        self.changes = nn.Parameter(torch.zeros(math.floor((span[1] - span[0]) / SPACING) + 2, sensors, channels))

    def forward(self, time: float) -> Float[Tensor, "S E"]:
        place = min(max((time - self.start) / SPACING, 0.0), len(self.changes) - 1)
        k = min(math.floor(place), len(self.changes) - 2)
        return self.changes[k].lerp(self.changes[k + 1], place - k)
