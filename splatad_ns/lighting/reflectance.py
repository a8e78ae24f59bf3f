"""How much of a lamp's light goes where, and how much of it a surface sends on to the camera."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.lighting.frustum import axes_along, on_device
from splatad_ns.lighting.lights import Lamp, Spot

BUMPS = 0.12
"""The cosine within which a surface counts as partly facing a light. Without it, the least error in a normal would
turn a road under headlights black."""
FACING_AWAY = -0.25
"""The cosine below which no light arrives."""
CUT_OFF, STRAY = math.radians(1.2), 0.025
"""A dipped beam fades within this angle above its axis, to this share."""
THROW = 8.0
"""Metres over which its reflector holds it together, so that what stands just before it is not burnt out."""
HOT_SPOT = math.radians(3.5)
"""Below its axis it has halved at this angle, so that the road is lit about evenly."""


def reflect(
    to_light: Float[Tensor, " P"],
    to_eye: Float[Tensor, " P"],
    between: Float[Tensor, " P"],
    roughness: Float[Tensor, " P"] | float,
    f0: Float[Tensor, " P"] | float,
) -> tuple[Float[Tensor, " P"], Float[Tensor, " P"]]:
    """π · BRDF · cos θ, diffuse and specular, from the cosines n·l, n·v and l·v. The diffuse part is for albedo 1."""
    lit, seen = _softened(to_light), _softened(to_eye)

    # Oren–Nayar: a rough surface throws light back the way it came, which is why headlights show a road at all.
    # cos θ · (A + B · max(0, l·v − n·l n·v) / max(n·l, n·v))
    variance = roughness**4
    a, b = 1 - 0.5 * variance / (variance + 0.33), 0.45 * variance / (variance + 0.09)
    back = between.addcmul(to_light, to_eye, value=-1).clamp_(min=0).div_(lit.maximum(seen).clamp_(min=BUMPS / 4))
    diffuse = back.mul_(b).add_(a).mul_(lit)

    # GGX with α = roughness², Hammon's form of Smith's masking, and Schlick's Fresnel term.
    # π D = α² / ((n·h)² (α² − 1) + 1)²;  V = ½ / mix(2 n·l n·v, n·l + n·v, α);  F = f0 + (f90 − f0) (1 − v·h)⁵
    alpha, halfway = roughness**2, (between * 0.5 + 0.5).clamp_(1e-6, 1)  # (v·h)²
    spread = (to_light + to_eye).square_().div_(halfway).clamp_(max=4).mul_((alpha**2 - 1) / 4).add_(1).square_()
    masking = (lit + seen).mul_(alpha).addcmul_(lit, seen * (2 - 2 * alpha)).add_(1e-6)
    glancing = 1 - halfway.sqrt_()
    f90 = (25 * f0).clamp_(max=1) if isinstance(f0, Tensor) else min(25 * f0, 1)
    fresnel = glancing.square().square_().mul_(glancing).mul_(f90 - f0).add_(f0)
    return diffuse, fresnel.mul_(lit).div_(spread.mul_(masking)).mul_(0.5 * alpha**2)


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


def _softened(cosine: Tensor) -> Tensor:
    """max(cosine, 0) with its corner rounded: 0 at `FACING_AWAY`, and 1 at 1."""
    low, high = (c + (c * c + BUMPS**2) ** 0.5 for c in (FACING_AWAY, 1.0))
    return cosine.square().add_(BUMPS**2).sqrt_().add_(cosine).sub_(low).clamp_(min=0).div_(high - low)


def _smooth_step(ramp: Tensor) -> Tensor:
    ramp = ramp.clamp_(0, 1)
    return ramp.square().mul_(3 - 2 * ramp)
