"""How each kind of light divides its shadow map into pages. A page is one view, and is rendered only if a pixel
needs it. kernels/csrc/math/shadow_maps.h finds a point's page, and has the same numbers."""

import enum
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from splatad_ns.lighting.frustum import Frustum, Vector, axes_along, vector
from splatad_ns.lighting.lights import Directional, Lamp, Light, Spot
from splatad_ns.sensors import Pinhole

BORDER = 2
"""Texels around a page, so that a filter never needs the next."""
SUN_PAGE = 256
"""Texels along a side."""
FINEST_LEVEL, COARSEST_LEVEL = -1, 14
"""The sun's texels are 2 to the power of a level, in tolerances."""
WINDOW = 32
"""Pages along each side of a level, around the camera."""
NEAR = 6.0
"""Tolerances from a lamp within which nothing casts a shadow."""
WIDEST_PAGE = 1.5
"""The slope of a spot's beam beyond which it takes a cube."""
RESOLUTIONS = (128, 512)
"""The fewest and the most texels to a radian."""
_FACES = [axes_along(vector(ahead)) for ahead in (*np.eye(3), *-np.eye(3))]


class PageLayout(enum.IntEnum):
    NONE, ONE, CUBE, SUN = range(4)


def layout_of(light: Light, eye: Vector, pixels_per_radian: float, tolerance: float) -> "SunPages | LampPages":
    """The pages of a light. Their texels are about as fine as the pixels of a camera, rounded to a power of two."""
    resolution = min(max(2.0 ** round(math.log2(pixels_per_radian)), RESOLUTIONS[0]), RESOLUTIONS[1])
    if isinstance(light, Directional):
        return SunPages(axes_of(light), eye, resolution, tolerance)
    return LampPages(light, resolution, tolerance)


def axes_of(light: Light) -> tuple[Vector, Vector, Vector]:
    """The x, y and z axes of a view along a light's beam."""
    if isinstance(light, Directional):
        return axes_along(vector(np.negative(light.towards_light)))
    return axes_along(light.ahead) if isinstance(light, Spot) else _FACES[0]


@dataclass(frozen=True)
class SunPages:
    """Grids that are fixed in the world, each twice as coarse as the last. A pixel takes the one that fits its own
    size, so the pages fit the view, and a view that has moved on finds most of them rendered."""

    axes: tuple[Vector, Vector, Vector]
    eye: Vector
    resolution: float
    tolerance: float
    kind = PageLayout.SUN
    count = (COARSEST_LEVEL - FINEST_LEVEL + 1) * WINDOW**2
    shape = (SUN_PAGE, SUN_PAGE)

    def frustum(self, page: int) -> Frustum:
        """The orthographic view of a page, whose number holds its level, and its row and column modulo the window."""
        rest, column = divmod(page, WINDOW)
        level, row = divmod(rest, WINDOW)
        texel = self.tolerance * 2.0 ** (level + FINEST_LEVEL)
        middles = []
        for cell, axis in zip((column + 0.5, row + 0.5), self.axes, strict=False):
            camera = sum(a * b for a, b in zip(axis, self.eye, strict=True)) / ((SUN_PAGE - 2 * BORDER) * texel)
            middles.append(cell + WINDOW * round((camera - cell) / WINDOW))
        return _sun_page(self.axes, texel, *middles)


@lru_cache(1024)
def _sun_page(axes: tuple[Vector, Vector, Vector], texel: float, column: float, row: float) -> Frustum:
    """`column` and `row` are those of its middle, in pages."""
    middle = np.array([column, row]) * (SUN_PAGE - 2 * BORDER) * texel
    return Frustum(Pinhole.centred(SUN_PAGE, SUN_PAGE, 1 / texel), vector(middle @ axes[:2]), axes, parallel=True)


@dataclass(frozen=True)
class LampPages:
    """One page along a spot's beam, or else the six faces of a cube."""

    light: Lamp
    resolution: float
    tolerance: float

    @property
    def kind(self) -> PageLayout:
        return PageLayout.ONE if self._narrow_spot else PageLayout.CUBE

    @property
    def count(self) -> int:
        return 1 if self._narrow_spot else len(_FACES)

    @cached_property
    def shape(self) -> tuple[int, int]:
        slopes = self._narrow_spot.slopes if self._narrow_spot else (1.0, 1.0)
        width, height = (2 * (math.ceil(slope * self.resolution) + BORDER) for slope in slopes)
        return height, width

    def frustum(self, page: int) -> Frustum:
        """The view from which a page is rendered."""
        height, width = self.shape
        lens = Pinhole.centred(width, height, self.resolution)
        axes = axes_of(self.light) if self._narrow_spot else _FACES[page]
        return Frustum(lens, self.light.position, axes, NEAR * self.tolerance, self.light.range)

    @cached_property
    def _narrow_spot(self) -> Spot | None:
        return self.light if isinstance(self.light, Spot) and max(self.light.slopes) <= WIDEST_PAGE else None
