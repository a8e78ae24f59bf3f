"""The lamps themselves, as a lens shows them. kernels/csrc/math/compose.h draws their bulbs and their glow."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int32
from torch import Tensor

from splatad_ns.kernels.pixels import PixelKernel
from splatad_ns.kernels.tables import upload_rows
from splatad_ns.lighting.frustum import vector
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.light_table import light_table
from splatad_ns.lighting.lights import Directional, Lamp, Light

BULB = 2.0
"""A lamp's radius, in tolerances."""
SUNK = 12.0
"""Tolerances by which a lamp may lie behind a surface and still show."""
SHARES = 64
"""Parts into which a bulb's pixels are split, so that a near one keeps no thread of a GPU for long."""

_SHOW_BULBS = PixelKernel("lighting", "show_bulbs", "BulbArgs")


class Glares(NamedTuple):
    """The lamps in a picture, as `ComposeArgs` of kernels/csrc/lighting_arguments.h takes them."""

    glare_count: int = 0
    glares: Int32[Tensor, "lamps words"] | None = None
    brightness: Float[Tensor, " lamps"] | None = None


def glares_of(gbuffer: GBuffer, lights: Iterable[Light]) -> Glares:
    """Finds the lamps that lie in a picture, and how brightly each shows past what stands before it."""
    lamps = [light for light in lights if not isinstance(light, Directional) and light.glare]
    seen = [(lamp, row) for lamp in lamps if (row := _row(lamp, gbuffer))]
    if not seen:
        return Glares()
    device, (height, width) = gbuffer.depth.device, gbuffer.camera.shape
    table = light_table([lamp for lamp, _ in seen], [None] * len(seen), device)
    glares = upload_rows("GlareRow", [row for _, row in seen], device)
    shares = gbuffer.depth.new_empty(len(seen), SHARES)
    image = {"depth": gbuffer.depth, "sky": gbuffer.sky, "image_height": height, "image_width": width}
    _SHOW_BULBS(len(seen), SHARES, lights=table, glares=glares, brightness=shares, **image)
    return Glares(len(seen), glares, shares.sum(dim=1))


def _row(lamp: Lamp, gbuffer: GBuffer) -> dict[str, Any] | None:
    camera, lens = gbuffer.camera, gbuffer.camera.lens
    x, y, z = camera.local(lamp.position)
    if (depth := lens.depth(x, y, z)) < SUNK * gbuffer.tolerance:
        return None
    column, row = lens.project(x, y, z)
    if not lens.contains(column, row):
        return None
    footprint = depth * lens.pixel_angle
    radius = math.hypot(BULB * gbuffer.tolerance / footprint, 0.7)
    return {
        "to_camera": vector(np.subtract(camera.position, lamp.position) / math.hypot(x, y, z)),
        "colour": lamp.colour,
        "column": float(column),
        "row": float(row),
        "radius": radius,
        # Its intensity over its area. A lamp smaller than a pixel is spread over that.
        "radiance": lamp.glare * lamp.intensity / (radius * footprint) ** 2,
        "behind": depth - SUNK * gbuffer.tolerance,
    }
