"""The lamps themselves, as a lens shows them."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.lighting.frustum import on_device
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.lights import Directional, Light
from splatad_ns.lighting.reflectance import beam

BULB = 2.0
"""A lamp's radius, in tolerances."""
SUNK = 12.0
"""Tolerances by which a lamp may lie behind a surface and still show."""
VEIL, REACH = 0.004, 14
"""The brightness of the glow beside a lamp's own, and the radii over which it spreads."""


def add_glare(picture: Float[Tensor, "3 H W"], gbuffer: GBuffer, lights: Iterable[Light]) -> None:
    """Adds each visible lamp's bulb and its glow to a picture in linear light, in place."""
    camera, lens, device = gbuffer.camera, gbuffer.camera.lens, picture.device
    for lamp in lights:
        if isinstance(lamp, Directional) or not lamp.glare:
            continue
        x, y, z = camera.local(lamp.position)
        if (depth := lens.depth(x, y, z)) < SUNK * gbuffer.tolerance:
            continue
        column, row = lens.project(x, y, z)
        if not lens.contains(column, row):
            continue
        to_camera = np.subtract(camera.position, lamp.position) / math.hypot(x, y, z)
        sent = lamp.glare * lamp.intensity * float(beam(lamp, torch.tensor(to_camera, device="cpu").float()[:, None]))
        footprint = depth * lens.pixel_angle
        radius = math.hypot(BULB * gbuffer.tolerance / footprint, 0.7)
        # Its radiance is its intensity over its area, and a lamp smaller than a pixel is spread over that.
        radiance = sent / (radius * footprint) ** 2
        if radiance < 1e-3:
            continue
        around = _window(row, column, radius)
        hidden = (gbuffer.depth[around] < depth - SUNK * gbuffer.tolerance) * gbuffer.depth[around].sign()
        hidden *= 1 - gbuffer.sky[around]
        around = _window(row, column, REACH * radius)
        rows, columns = (
            (torch.arange(side, device=device)[part] + (0.5 - middle)) / radius
            for side, part, middle in zip(picture.shape[1:], around, (row, column), strict=True)
        )
        squared = rows[:, None].square() + columns.square()
        glow = (1 - squared / REACH**2).clamp_(min=0).square_().div_((1 + squared) ** 1.25).mul_(VEIL)
        glow = glow.add_(squared.mul(-2.5).exp_()).mul_((1 - hidden.mean()) * radiance / (1 + radiance * VEIL))
        picture[:, *around].addcmul_(on_device(lamp.colour, device)[:, None, None], glow)


def _window(row: float, column: float, reach: float) -> tuple[slice, slice]:
    down, across = (slice(max(int(middle - reach), 0), int(middle + reach) + 1) for middle in (row, column))
    return down, across
