"""How each kind of light divides its shadow map into pages. A page is one view, and is rendered only if a pixel
needs it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int64
from torch import Tensor

from splatad_ns.lighting.frustum import Frustum, Vector, axes_along, dot, offsets_from, on_device, vector
from splatad_ns.lighting.lights import Directional, Lamp, Light, Spot
from splatad_ns.sensors import Pinhole

BORDER = 2
"""Texels around a page, so that a filter never needs the next."""
SUN_PAGE = 256
"""Texels along a side."""
FINEST_LEVEL, COARSEST_LEVEL = -1, 14
"""The sun's texels are 2 to the power of a level, in tolerances."""
PAGE_BITS = 24
"""The number of a sun's page holds its level, and then its row and its column in so many bits each."""
NEAR = 6.0
"""Tolerances from a lamp within which nothing casts a shadow."""
WIDEST_PAGE = 1.5
"""The slope of a spot's beam beyond which it takes a cube."""
RESOLUTIONS = (128, 512)
"""The fewest and the most texels to a radian."""
_FACES = [axes_along(vector(ahead)) for ahead in (*np.eye(3), *-np.eye(3))]


class Places(NamedTuple):
    pages: Int64[Tensor, " P"] | None
    """`None` if there is only page 0."""
    x: Float[Tensor, " P"]
    y: Float[Tensor, " P"]
    depth: Float[Tensor, " P"]


def layout_of(light: Light, pixels_per_radian: float, tolerance: float) -> "SunPages | LampPages":
    """The pages of a light. Their texels are about as fine as a camera's pixels, rounded to a power of two."""
    resolution = float(np.clip(2.0 ** round(math.log2(pixels_per_radian)), *RESOLUTIONS))
    if isinstance(light, Directional):
        return SunPages(light, resolution, tolerance)
    return LampPages(light, resolution, tolerance)


@dataclass(frozen=True)
class SunPages:
    """Grids that are fixed in the world, each twice as coarse as the last. A pixel takes the one that fits its own
    size, so the pages fit the view, and a view that has moved on finds most of them rendered."""

    light: Directional
    resolution: float
    tolerance: float

    def texels(self, points: Tensor, depths: Tensor) -> Tensor:
        """The size in metres of the texel that each point takes, given its depth in the camera."""
        levels = (depths / (self.resolution * self.tolerance)).log2_().round_().clamp_(FINEST_LEVEL, COARSEST_LEVEL)
        return levels.exp2_().mul_(self.tolerance)

    def locate(self, points: Tensor, texels: Tensor) -> Places:
        """Where each point lies in the shadow map, at the level that has its size of texel."""
        local = on_device(self._axes, points.device) @ points
        across = local[:2] / texels
        cells = (across / (SUN_PAGE - 2 * BORDER)).floor_()
        x, y = across.sub_(cells, alpha=SUN_PAGE - 2 * BORDER).add_(BORDER)
        column, row = cells.add_(2 ** (PAGE_BITS - 1)).clamp_(0, 2**PAGE_BITS - 1).long()
        level = (texels / self.tolerance).log2_().sub_(FINEST_LEVEL - 0.5).long()
        return Places(column.add_(row.add_(level, alpha=2**PAGE_BITS), alpha=2**PAGE_BITS), x, y, local[2])

    def frustum(self, page: int) -> Frustum:
        """The orthographic view from which a page is rendered."""
        rest, column = divmod(page, 2**PAGE_BITS)
        level, row = divmod(rest, 2**PAGE_BITS)
        axes, texel = self._axes, self.tolerance * 2.0 ** (level + FINEST_LEVEL)
        middle = (np.array([column, row]) - 2 ** (PAGE_BITS - 1) + 0.5) * (SUN_PAGE - 2 * BORDER) * texel
        return Frustum(Pinhole.centred(SUN_PAGE, SUN_PAGE, 1 / texel), vector(middle @ axes[:2]), axes, parallel=True)

    @property
    def _axes(self) -> tuple[Vector, Vector, Vector]:
        return axes_along(vector(np.negative(self.light.towards_light)))


@dataclass(frozen=True)
class LampPages:
    """One page along a spot's beam, or else the six faces of a cube."""

    light: Lamp
    resolution: float
    tolerance: float

    def texels(self, points: Float[Tensor, "3 P"], depths: Float[Tensor, " P"]) -> Float[Tensor, " P"]:
        """The size of a texel at each point, in metres."""
        offsets = offsets_from(self.light.position, points)
        return dot(offsets, offsets).sqrt_() / self.resolution

    def locate(self, points: Float[Tensor, "3 P"], texels: Float[Tensor, " P"]) -> Places:
        """Where each point lies in the shadow map."""
        view, faces = self.frustum(0), None
        if self._narrow_spot:
            x, y, z = view.local_tensor(points)
        else:
            offsets = offsets_from(self.light.position, points)
            z, faces = torch.cat([offsets, -offsets]).max(dim=0)
            axes = on_device(_FACES, points.device)[:, :2].flatten(1).index_select(0, faces)
            x, y = (dot(axis, offsets) for axis in axes.T.split(3))
        nearness = z.clamp(min=1e-6).reciprocal_()
        return Places(faces, *view.lens.project(x * nearness, y * nearness, 1), z)

    def frustum(self, page: int) -> Frustum:
        """The view from which a page is rendered."""
        spot = self._narrow_spot
        ahead, slopes = (spot.ahead, spot.slopes) if spot else (_FACES[page][2], (1.0, 1.0))
        width, height = (2 * (math.ceil(slope * self.resolution) + BORDER) for slope in slopes)
        lens = Pinhole.centred(width, height, self.resolution)
        return Frustum(lens, self.light.position, axes_along(ahead), NEAR * self.tolerance, self.light.range)

    @property
    def _narrow_spot(self) -> Spot | None:
        return self.light if isinstance(self.light, Spot) and max(self.light.slopes) <= WIDEST_PAGE else None
