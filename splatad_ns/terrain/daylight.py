"""The daylight in which terrain is "recorded": a sun, a clear sky, haze, and the sky's reflection."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels.terrain import Traced
from splatad_ns.lighting.frustum import Vector, dot, on_device
from splatad_ns.lighting.lights import Directional

SUN = Directional(azimuth_deg=-125, elevation_deg=48, colour=(1.0, 0.94, 0.82), intensity=1.05)
"""From the south-west."""
SKYLIGHT = (0.46, 0.49, 0.56)
"""The ambient light."""
BEYOND = (0.62, 0.67, 0.66)
"""sRGB of the land past the terrain's edge."""
VISIBILITY = 2500.0
"""Metres over which haze dims by a factor of e."""


@dataclass(frozen=True)
class Daylight:
    sun: Directional = SUN
    zenith: Vector = (0.4, 0.59, 0.88)
    horizon: Vector = (0.85, 0.9, 0.96)
    """Both are sRGB."""
    gain: Vector = (1.0, 1.0, 1.0)
    """Multiplies the albedo, as a camera's exposure and white balance do."""

    def sky(self, up: Float[Tensor, "H W"]) -> Float[Tensor, "3 H W"]:
        """The sky's sRGB colour in the directions that have this z."""
        zenith, horizon, beyond = on_device((self.zenith, self.horizon, BEYOND), up.device)[..., None, None]
        return torch.addcmul(zenith, horizon - zenith, lowness(up)).addcmul_(beyond - horizon, up.mul(-40).clamp_(0, 1))

    def with_atmosphere(
        self, colours: Float[Tensor, "3 H W"], traced: Traced, directions: Float[Tensor, "3 H W"], view_distance: float
    ) -> Float[Tensor, "3 H W"]:
        """Adds the mirrored sky and the haze, which is whole at the view distance so that nothing pops into view."""
        facing = dot(traced.normals, directions)
        roughness, specular = traced.roughness, traced.specular
        glancing, smooth = (1 - facing.abs()).square_(), (1 - 2.5 * roughness).clamp_(min=0)
        mirrored = glancing.square().mul_(0.9).add_(specular, alpha=3).mul_(smooth)
        colours = colours.lerp(self.sky(directions[2].addcmul(facing, traced.normals[2], value=-2)), mirrored)
        clear = (traced.distances / -VISIBILITY).exp_().mul_((5 - traced.distances * (5 / view_distance)).clamp_(0, 1))
        return self.sky(directions[2]).lerp_(colours, clear.mul_(traced.distances.sign()))


def lowness(up: Tensor) -> Tensor:
    """The horizon's share in the sky's colour."""
    return up.clamp(min=0).mul_(-3.5).exp_()
