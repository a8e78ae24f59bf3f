"""What belongs to a camera and not to the scene: its drifting exposure, its flat field, and its lens's glare."""

import math

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from splatad_ns.geometry import splines
from splatad_ns.kernels.gather import Rows, gather
from splatad_ns.kernels.penalties import Penalty
from splatad_ns.scene.kept import kept
from splatad_ns.scene.part import Part, Regularisers
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.rig import Viewpoint

GRID = (4, 8)
"""Nodes down and across an image: too few to show anything of the scene."""
GAIN_GRID = (12, 16)
FAINT = math.log(0.002)
SPACING = 0.4
"""Seconds between knots: several frames, so that one which is held out has what its neighbours learned."""


class FlatField(Part):
    """A gain for each part of each camera's image that never changes: the lens's vignetting, and the pool of the
    vehicle's own headlights on the road."""

    rate = "flat_field"

    def __init__(self, cameras: int) -> None:
        super().__init__()
        self.log_gains = nn.Parameter(torch.zeros(cameras, 3, *GAIN_GRID))

    def forward(self, camera: int) -> Float[Tensor, "3 rows columns"]:
        """The factors on a camera's pixels, at the nodes."""
        return kept(torch.exp, self.log_gains)[camera]

    def mean(self, viewpoint: Viewpoint) -> Float[Tensor, "3 1 1"]:
        """The even gain of a camera with another lens: it is as bright as those whose appearance it takes."""
        means = self.log_gains.mean(dim=(2, 3))
        mean = means[viewpoint.sensor] if viewpoint.mix is None else viewpoint.mix[: len(means)] @ means
        return mean.exp()[:, None, None]

    def penalties(self, sensor: int, time: float) -> Regularisers:
        """The mean square of the changes of a camera's logarithmic gains from node to node."""
        if sensor >= len(self.log_gains):
            return {}
        return {"flat_field": [Penalty(self.log_gains, sensor, smooth_along=(1, 2))]}


class Glare(Part):
    """A smooth veil that is added to each training image, and is linear in time between them. It is never negative,
    and starts as nearly nothing."""

    rate = "glare"

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.knots = [recording.times_of(camera) for camera in recording.cameras]
        self.logits = nn.Parameter(torch.full((len(self.knots), max(2, *map(len, self.knots)), 3, *GRID), FAINT))

    def forward(self, camera: int, time: float) -> Float[Tensor, "3 rows columns"]:
        """The light that is added to a camera's image at a time, at the nodes."""
        first, weights = self._between(camera, time)
        veils = kept(torch.sigmoid, self.logits).flatten(0, 1)
        return gather([Rows(veils, camera * self.logits.shape[1] + first, weights)])[0]

    def penalties(self, sensor: int, time: float) -> Regularisers:
        """The mean brightness of an image's veil."""
        if sensor >= len(self.knots):
            return {}
        first, weights = self._between(sensor, time)
        return {"glare": [Penalty(self.logits, (sensor, k), sigmoid=weight) for k, weight in enumerate(weights, first)]}

    def _between(self, camera: int, time: float) -> tuple[int, list[float]]:
        return splines.linear_weights(self.knots[camera], time) if len(self.knots[camera]) > 1 else (0, [1.0])


class Exposure(Part):
    """A change to each sensor's embedding, linear between knots."""

    rate = "exposure"

    def __init__(self, span: tuple[float, float], sensors: int, channels: int) -> None:
        super().__init__()
        self.knots = span[0] + SPACING * np.arange(math.floor((span[1] - span[0]) / SPACING) + 2)
        self.changes = nn.Parameter(torch.zeros(len(self.knots), sensors, channels))

    def forward(self, time: float) -> Float[Tensor, "S E"]:
        """What is added to the embeddings at a time."""
        return gather([Rows(self.changes, *splines.linear_weights(self.knots, time))])[0]

    def penalties(self, sensor: int, time: float) -> Regularisers:
        """The mean square of a sensor's changes from knot to knot. Between two images nothing else holds them."""
        return {"exposure": [Penalty(self.changes, np.s_[:, sensor], smooth_along=(0,))]}
