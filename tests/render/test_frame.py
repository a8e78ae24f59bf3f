"""The order in which a frame is composed."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from splatad_ns.lighting.frustum import Frustum
from splatad_ns.render.frame import Frame, Shot, render_frame
from splatad_ns.sensors import Pinhole

SHOT = Shot.still(Frustum.of(Pinhole.centred(8, 6, 10), np.eye(4)))


class Stripes:
    """Black and white columns, with two samples along each side of a pixel."""

    def draw(self, shot, below):
        white = (torch.arange(16.0) % 2).expand(12, 16)
        return Frame(white[..., None].expand(-1, -1, 3), white, white, None, None, samples=2)


@dataclass
class Dimmer:
    factor: float

    def draw(self, shot, below):
        return replace(below, rgb=self.factor * below.rgb)


def test_layers_come_before_passes_and_samples_are_averaged_last():
    def squared(frame):
        return replace(frame, rgb=frame.rgb.square())

    rgb = render_frame(SHOT, [Stripes(), Dimmer(0.5)], [squared]).rgb
    assert rgb.shape == (6, 8, 3)
    np.testing.assert_allclose(rgb[:, 1:-1], 0.5**2 / 2, atol=1e-6)
