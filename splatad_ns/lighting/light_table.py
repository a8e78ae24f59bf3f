"""Lights as the rows that the shading kernels read."""

from collections.abc import Sequence
from typing import Any

import torch
from jaxtyping import Int32
from torch import Tensor

from splatad_ns.kernels.tables import upload_rows
from splatad_ns.lighting.lights import Directional, Light, Spot
from splatad_ns.lighting.shadow_pages import LampPages, SunPages, axes_of


def light_table(
    lights: Sequence[Light], layouts: Sequence[SunPages | LampPages | None], device: torch.device
) -> Int32[Tensor, "lights words"]:
    """A `LightRow` of kernels/csrc/lighting_arguments.h for each light. One without a layout casts no shadow."""
    rows, first_page = [_row(light) for light in lights], 0
    for row, layout in zip(rows, layouts, strict=True):
        if layout:
            row["page_height"], row["page_width"] = layout.shape
            row |= {"layout": layout.kind, "first_page": first_page, "resolution": layout.resolution}
            first_page += layout.count
    return upload_rows("LightRow", rows, device)


def _row(light: Light) -> dict[str, Any]:
    row: dict[str, Any] = {"colour": light.colour, "intensity": light.intensity}
    row["right"], row["down"], row["ahead"] = axes_of(light)
    if not isinstance(light, Directional):
        # The kernels take a range of 0 for a sun's, and a float32 would round the least ranges to that.
        row |= {"position": tuple(light.position), "range": max(light.range, 1e-9)}
    if isinstance(light, Spot):
        row["across"], row["upright"] = light.slopes
        row |= {"softness": light.softness, "dipped": light.dipped}
    return row
