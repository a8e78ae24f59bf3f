"""The daylight in which terrain is "recorded": a sun, a clear sky, haze, and the sky's reflection."""

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels.terrain import Traced
from splatad_ns.lighting.frustum import dot, on_device
from splatad_ns.lighting.lights import Directional
from splatad_ns.lighting.settings import Lighting

SUN = Directional(azimuth_deg=-125, elevation_deg=48, colour=(1.0, 0.94, 0.82), intensity=1.05)
"""From the south-west, in the terrain's frame."""
DAYLIGHT = Lighting(recorded=0, ambient=(0.46, 0.49, 0.56), sky=(1.0, 1.0, 1.0))

ZENITH, HORIZON, BEYOND = (0.4, 0.59, 0.88), (0.85, 0.9, 0.96), (0.62, 0.67, 0.66)
"""sRGB. The last stands for the land past the terrain's edge."""
VISIBILITY = 2500.0
"""Metres over which haze dims by a factor of e."""


def sky(up: Float[Tensor, "H W"]) -> Float[Tensor, "3 H W"]:
    """In the directions that have this z."""
    zenith, horizon, beyond = on_device((ZENITH, HORIZON, BEYOND), up.device)[..., None, None]
    high, low = up.clamp(min=0).mul_(-3.5).exp_(), up.mul(-40).clamp_(0, 1)
    return torch.addcmul(zenith, horizon - zenith, high).addcmul_(beyond - horizon, low)


def through_air(
    colours: Float[Tensor, "3 H W"], traced: Traced, directions: Float[Tensor, "3 H W"], view_distance: float
) -> Float[Tensor, "3 H W"]:
    """Adds the mirrored sky and the haze, which is whole at the view distance so that nothing pops into view."""
    facing = dot(traced.normals, directions)
    glancing, smooth = (1 - facing.abs()).square_(), (1 - 2.5 * traced.roughness).clamp_(min=0)
    mirrored = glancing.square().mul_(0.9).add_(traced.specular, alpha=3).mul_(smooth)
    colours = colours.lerp(sky(directions[2].addcmul(facing, traced.normals[2], value=-2)), mirrored)
    clear = (traced.distances / -VISIBILITY).exp_().mul_((5 - traced.distances * (5 / view_distance)).clamp_(0, 1))
    return sky(directions[2]).lerp_(colours, clear.mul_(traced.distances.sign()))
