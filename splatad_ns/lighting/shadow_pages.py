"""How each kind of light divides its shadow map into pages. A page is one view, and is rendered only if a pixel
needs it."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from jaxtyping import Float, Int64
from torch import Tensor

from splatad_ns.lighting.frustum import Frustum, axes_along, dot, on_device, vector
from splatad_ns.lighting.lights import Directional, Lamp, Light, Spot

BORDER = 2
"""Texels around a page, so that a filter never needs the next."""
SUN_PAGE = 256
"""Texels along a side."""
FINEST_LEVEL, COARSEST_LEVEL = -1, 14
"""The sun's texels are 2 to the power of a level, in grains."""
PAGE_BITS = 24
"""The number of a sun's page holds its level, and then its row and its column in so many bits each."""
NEAR = 6.0
"""Grains from a lamp within which nothing casts a shadow."""
WIDEST_PAGE = 1.5
"""The slope of a spot's beam beyond which it takes a cube."""
FOCAL_RANGE = (128, 512)
"""Of a shadow map, in texels."""


class Places(NamedTuple):
    pages: Int64[Tensor, " P"] | None
    """`None` if there is only page 0."""
    x: Float[Tensor, " P"]
    y: Float[Tensor, " P"]
    depth: Float[Tensor, " P"]


class Layout(Protocol):
    def texels(self, points: Float[Tensor, "3 P"], depths: Float[Tensor, " P"]) -> Float[Tensor, " P"]:
        """Their size in metres, at points that have these depths in the camera."""

    def locate(self, points: Float[Tensor, "3 P"], texels: Float[Tensor, " P"]) -> Places: ...

    def frustum(self, page: int) -> Frustum: ...


def layout_of(light: Light, camera: Frustum, grain: float) -> Layout:
    """Its texels are about as fine as the camera's pixels, and change only when the focal length doubles."""
    focal = float(np.clip(2.0 ** round(math.log2(camera.fx)), *FOCAL_RANGE))
    if isinstance(light, Directional):
        return SunPages(light, focal, grain)
    if isinstance(light, Spot) and max(light.slopes) <= WIDEST_PAGE:
        return SpotPage(light, focal, grain)
    return CubePages(light, focal, grain)


@dataclass(frozen=True)
class SunPages:
    """Grids that are fixed in the world, each twice as coarse as the last. A pixel takes the one that fits its own
    size, so the pages fit the view, and a view that has moved on finds most of them rendered."""

    light: Directional
    focal: float
    grain: float

    def texels(self, points: Tensor, depths: Tensor) -> Tensor:
        levels = (depths / (self.focal * self.grain)).log2_().round_().clamp_(FINEST_LEVEL, COARSEST_LEVEL)
        return levels.exp2_().mul_(self.grain)

    def locate(self, points: Tensor, texels: Tensor) -> Places:
        local = on_device(axes_along(np.negative(self.light.towards_light)), points.device) @ points
        across = local[:2] / texels
        cells = (across / (SUN_PAGE - 2 * BORDER)).floor_()
        x, y = across.sub_(cells, alpha=SUN_PAGE - 2 * BORDER).add_(BORDER)
        column, row = cells.add_(2 ** (PAGE_BITS - 1)).clamp_(0, 2**PAGE_BITS - 1).long()
        level = (texels / self.grain).log2_().sub_(FINEST_LEVEL - 0.5).long()
        return Places(column.add_(row.add_(level, alpha=2**PAGE_BITS), alpha=2**PAGE_BITS), x, y, local[2])

    def frustum(self, page: int) -> Frustum:
        (level, row), column = divmod(page >> PAGE_BITS, 2**PAGE_BITS), page % 2**PAGE_BITS
        axes, texel = axes_along(np.negative(self.light.towards_light)), self.grain * 2.0 ** (level + FINEST_LEVEL)
        middle = (np.array([column, row]) - 2 ** (PAGE_BITS - 1) + 0.5) * (SUN_PAGE - 2 * BORDER) * texel
        lens = 1 / texel, 1 / texel, SUN_PAGE / 2, SUN_PAGE / 2
        return Frustum(vector(middle @ axes[:2]), axes, SUN_PAGE, SUN_PAGE, *lens, parallel=True)


@dataclass(frozen=True)
class SpotPage:
    light: Spot
    focal: float
    grain: float

    def texels(self, points: Tensor, depths: Tensor) -> Tensor:
        return _distances(points, self.light) / self.focal

    def locate(self, points: Tensor, texels: Tensor) -> Places:
        view, device = self.frustum(0), points.device
        x, y, z = on_device(view.axes, device) @ (points - on_device(view.position, device)[:, None])
        scale = self.focal / z.clamp(min=1e-6)
        return Places(None, x.mul_(scale).add_(view.cx), y.mul_(scale).add_(view.cy), z)

    def frustum(self, page: int) -> Frustum:
        return _lamp_view(self.light, self.light.ahead, self.light.slopes, self.focal, self.grain)


@dataclass(frozen=True)
class CubePages:
    light: Lamp
    focal: float
    grain: float

    def texels(self, points: Tensor, depths: Tensor) -> Tensor:
        return _distances(points, self.light) / self.focal

    def locate(self, points: Tensor, texels: Tensor) -> Places:
        offsets = points - on_device(self.light.position, points.device)[:, None]
        z, faces = torch.cat([offsets, -offsets]).max(dim=0)
        scale, axes = self.focal / z.clamp(min=1e-6), on_device(_FACES, points.device)[:, :2].flatten(1)
        x, y = (dot(axis, offsets) * scale for axis in axes.index_select(0, faces).T.split(3))
        return Places(faces, x.add_(self.focal + BORDER), y.add_(self.focal + BORDER), z)

    def frustum(self, page: int) -> Frustum:
        return _lamp_view(self.light, _FACES[page][2], (1.0, 1.0), self.focal, self.grain)


_FACES = [axes_along(ahead) for ahead in (*np.eye(3), *-np.eye(3))]


def _lamp_view(
    light: Lamp, ahead: tuple[float, ...], slopes: tuple[float, float], focal: float, grain: float
) -> Frustum:
    cx, cy = (math.ceil(slope * focal) + BORDER for slope in slopes)
    return Frustum(light.position, axes_along(ahead), 2 * cx, 2 * cy, focal, focal, cx, cy, NEAR * grain, light.range)


def _distances(points: Tensor, light: Lamp) -> Tensor:
    offsets = points - on_device(light.position, points.device)[:, None]
    return dot(offsets, offsets).sqrt_()
