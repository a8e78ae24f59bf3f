"""How much of a lamp's light goes where."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.lighting.frustum import axes_along, on_device
from splatad_ns.lighting.lights import Lamp, Spot

CUT_OFF, STRAY = math.radians(1.2), 0.025
"""A dipped beam fades within this angle above its axis, to this share."""
THROW = 8.0
"""Metres over which its reflector holds it together, so that what stands just before it is not burnt out."""
HOT_SPOT = math.radians(3.5)
"""Below its axis it has halved at this angle, so that the road is lit about evenly."""


def beam(lamp: Lamp, directions: Float[Tensor, "3 P"]) -> Float[Tensor, " P"]:
    """The share of a lamp's intensity that it sends along unit vectors."""
    if not isinstance(lamp, Spot):
        return torch.ones_like(directions[0])
    x, y, z = on_device(axes_along(lamp.ahead), directions.device) @ directions
    (across, upright), z = lamp.slopes, z.clamp_(min=1e-4)
    x, y = x.div_(z), y.div_(z)
    radius = (x / across).square_().addcmul_(y, y, value=upright**-2).sqrt_()
    share = _smooth_step(radius.neg_().add_(1).div_(max(lamp.softness, 1e-3)))
    if lamp.dipped:
        share *= _smooth_step(y / CUT_OFF + 1).mul_(1 - STRAY).add_(STRAY)
        share /= y.clamp(min=0).div_(HOT_SPOT).square_().add_(1)
    return share


def falloff(lamp: Lamp, squared_distances: Float[Tensor, " P"], nearest: float) -> Float[Tensor, " P"]:
    """A lamp's light by the inverse square law, faded to 0 at its range and held finite within `nearest` of it."""
    nearest = THROW if isinstance(lamp, Spot) and lamp.dipped else nearest
    window = (squared_distances / lamp.range**2).square_().neg_().add_(1).clamp_(min=0).square_()
    return window.div_(squared_distances + nearest**2).mul_(lamp.intensity)


def _smooth_step(ramp: Tensor) -> Tensor:
    ramp = ramp.clamp_(0, 1)
    return ramp.square().mul_(3 - 2 * ramp)
