"""How the cameras' appearance drifts during a drive, with their exposure and their white balance."""

import math

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from splatad_ns.geometry import splines
from splatad_ns.scene.part import Part

SPACING = 0.4
"""Seconds between knots: several frames, so that one which is held out has what its neighbours learned."""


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
