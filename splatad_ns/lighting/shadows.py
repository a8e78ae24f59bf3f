"""Shadow maps: depth rendered from a light, and how much of that light reaches a point."""

import functools
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.lighting.frustum import Frustum
from splatad_ns.lighting.lights import Light
from splatad_ns.lighting.shadow_pages import Places, layout_of

Caster = Callable[[Frustum], Float[Tensor, "H W"] | None]
"""Anything that can render its depth in a view: z, infinite where a ray passes. `None` stands for an empty view."""

CACHE_BYTES = 2**28
"""The most memory that the depth maps of one `CachedCaster` take."""
LIFT_TEXELS, LIFT_GRAZING = 0.4, 2.0
"""A point is tested this far off its surface, so that the surface does not shade itself: in texels, and in as many
texels and tolerances more where the light grazes it."""
SLACK, SLACK_TEXELS = 2.0, 2.0
"""A caster must be nearer to the light by so many tolerances and so many texels."""


class CachedCaster:
    """A caster that does not change, and so keeps its depth maps. Those longest unused are forgotten first. Threads may
    share it, and a copy starts empty."""

    def __init__(self, caster: Caster, most_bytes: int = CACHE_BYTES) -> None:
        self._caster, self._most_bytes, self._bytes = caster, most_bytes, 0
        self._depths = OrderedDict[Frustum, Tensor | None]()
        self._lock = threading.Lock()

    def __call__(self, view: Frustum) -> Tensor | None:
        """The caster's depth in a view, which is rendered only if it is not in the cache."""
        with self._lock:
            if view not in self._depths:
                self._depths[view] = self._caster(view)
                self._bytes += 4 * math.prod(view.shape)
            self._depths.move_to_end(view)
            depth = self._depths[view]
            while self._bytes > self._most_bytes:
                oldest, _ = self._depths.popitem(last=False)
                self._bytes -= 4 * math.prod(oldest.shape)
            return depth

    def __reduce__(self) -> tuple[type, tuple[Caster, int]]:
        return CachedCaster, (self._caster, self._most_bytes)


class ShadowMap:
    """The shadows of one light in one picture. Its pages are rendered as points need them."""

    def __init__(self, light: Light, pixels_per_radian: float, tolerance: float, casters: Sequence[Caster]) -> None:
        self._layout = layout_of(light, pixels_per_radian, tolerance)
        self._tolerance, self._casters = tolerance, casters
        self._pages: dict[int, Tensor] = {}

    def visibility(
        self,
        points: Float[Tensor, "3 P"],
        normals: Float[Tensor, "3 P"],
        depths: Float[Tensor, " P"],
        facing: Float[Tensor, " P"],
    ) -> Float[Tensor, " P"]:
        """How much of the light reaches one or more points, from 0 in shadow to 1. `depths` are the points' own in
        the camera, and `facing` the cosines between their normals and the light."""
        texels = self._layout.texels(points, depths)
        lift = (1 - facing.abs()).square_().square_().mul_(texels.add(self._tolerance).mul_(LIFT_GRAZING))
        places = self._layout.locate(points.addcmul(normals, lift.add_(texels, alpha=LIFT_TEXELS)), texels)
        limit = places.depth - (texels * SLACK_TEXELS + SLACK * self._tolerance)
        if places.pages is None:
            return _filtered(self._page(0, points.device)[None], None, places, limit)
        runs, run_of = places.pages.unique_consecutive(return_inverse=True)  # far fewer to sort than the points
        pages, slot_of = runs.unique(return_inverse=True)
        atlas = torch.stack([self._page(page, points.device) for page in pages.tolist()])
        return _filtered(atlas, slot_of.int().index_select(0, run_of), places, limit)

    def _page(self, page: int, device: torch.device) -> Tensor:
        if page not in self._pages:
            view = self._layout.frustum(page)
            layers = [depth for caster in self._casters if (depth := caster(view)) is not None]
            layers = layers or [torch.full(view.shape, torch.inf, device=device)]
            self._pages[page] = functools.reduce(torch.minimum, layers)
        return self._pages[page]


def _filtered(atlas: Float[Tensor, "pages H W"], slots: Tensor | None, places: Places, limit: Tensor) -> Tensor:
    """Tests 3 × 3 texels and weighs them by a quadratic B-spline, which gives a soft edge without steps."""
    _, height, width = atlas.shape
    (column, across), (row, down) = _taps(places.x, width), _taps(places.y, height)
    first = column.add_(row if slots is None else row.add_(slots, alpha=height), alpha=width)
    flat, total = atlas.flatten(), torch.zeros_like(limit)
    for j, row_weight in enumerate(down):
        a, b, c = (flat[j * width + i :].index_select(0, first).gt_(limit) for i in range(3))
        total.addcmul_(a.mul_(across[0]).addcmul_(b, across[1]).addcmul_(c, across[2]), row_weight)
    return total


def _taps(place: Tensor, size: int) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
    """The first of three texels, and their weights."""
    place = place.nan_to_num().clamp_(1, size - 1.001)
    middle = place.floor()
    after = place.sub_(middle)
    low, high = (1 - after).square_().mul_(0.5), after.square_().mul_(0.5)
    return middle.int().sub_(1), (low, (1 - low).sub_(high), high)
