"""Shadow maps: what casts shadows, and the atlas of the pages that one picture needs."""

import functools
import itertools
import math
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int32, Int64
from torch import Tensor

from splatad_ns.kernels import backend
from splatad_ns.lighting.frustum import Frustum
from splatad_ns.lighting.shadow_pages import LampPages, SunPages

Caster = Callable[[Sequence[Frustum]], Sequence[Float[Tensor, "H W"] | None]]
"""Anything that can render its depth in some views: z, infinite where a ray passes. `None` stands for an empty view."""

CACHE_BYTES = 2**28
"""The most memory that the depth maps of one `CachedCaster` take."""


def view_by_view(render: Callable[[Frustum], Tensor | None]) -> Caster:
    """The caster of something that renders one view at a time."""
    return functools.partial(_each, render)


def _each(render: Callable[[Frustum], Tensor | None], views: Sequence[Frustum]) -> list[Tensor | None]:
    return [render(view) for view in views]


class CachedCaster:
    """A caster that does not change, and so keeps its depth maps. Those longest unused are forgotten first. Threads may
    share it, and a copy starts empty."""

    def __init__(self, caster: Caster, most_bytes: int = CACHE_BYTES) -> None:
        self._caster, self._most_bytes, self._bytes = caster, most_bytes, 0
        self._depths = OrderedDict[Frustum, Tensor | None]()
        self._lock = threading.Lock()

    def __call__(self, views: Sequence[Frustum]) -> list[Tensor | None]:
        """The caster's depths in some views. Those that are not in the cache are rendered together."""
        with self._lock:
            missing = [view for view in dict.fromkeys(views) if view not in self._depths]
            for view, depth in zip(missing, self._caster(missing) if missing else (), strict=True):
                self._depths[view] = None if depth is None else _on_its_own(depth)
                self._bytes += 4 * math.prod(view.shape)
            for view in views:
                self._depths.move_to_end(view)
            depths = [self._depths[view] for view in views]
            while self._bytes > self._most_bytes:
                oldest, _ = self._depths.popitem(last=False)
                self._bytes -= 4 * math.prod(oldest.shape)
            return depths

    def __reduce__(self) -> tuple[type, tuple[Caster, int]]:
        return CachedCaster, (self._caster, self._most_bytes)


def _on_its_own(depth: Tensor) -> Tensor:
    """A page that stayed a part of its batch would keep all of that alive."""
    return depth.clone() if depth.untyped_storage().nbytes() > depth.nbytes else depth


class Atlas(NamedTuple):
    """The pages of all lights, as `ShadeArgs` of kernels/csrc/lighting_arguments.h takes them."""

    atlas: Float[Tensor, " texels"]
    texel_quads: int
    slots: Int32[Tensor, " pages"]
    starts: Int64[Tensor, " lights"]


def render_atlas(
    layouts: Sequence[SunPages | LampPages | None], needed: Bool[Tensor, " pages"], casters: Sequence[Caster]
) -> Atlas:
    """Renders the pages that are `needed`, which has a flag for each page of each light. It waits for the device."""
    flags, slots = needed.cpu().numpy(), np.full(len(needed), -1, np.int32)
    starts = np.zeros(len(layouts), np.int64)
    views: list[Frustum] = []
    first_page = texels = 0
    for light, layout in enumerate(layouts):
        if layout:
            (pages,) = flags[first_page : first_page + layout.count].nonzero()
            slots[first_page + pages], starts[light] = np.arange(len(pages)), texels
            views += map(layout.frustum, pages.tolist())
            first_page, texels = first_page + layout.count, texels + len(pages) * math.prod(layout.shape)
    tables = (torch.from_numpy(table).to(needed.device, non_blocking=True) for table in (slots, starts))
    return Atlas(_nearest(views, casters, needed.device), texels // 4, *tables)


def _nearest(views: Sequence[Frustum], casters: Sequence[Caster], device: torch.device) -> Float[Tensor, " texels"]:
    """The least of the casters' depths in each view, one view after another."""
    areas = [math.prod(view.shape) for view in views]
    atlas = backend.paged(torch.empty(sum(areas), device=device))
    if not views:
        return atlas
    first, *others = ([None if depth is None else depth.flatten() for depth in caster(views)] for caster in casters)
    blank = torch.full((max(areas),), torch.inf, device=device) if any(depth is None for depth in first) else atlas
    torch.cat([blank[:area] if depth is None else depth for depth, area in zip(first, areas, strict=True)], out=atlas)
    for layer in others:
        if drawn := [depth for depth in layer if depth is not None]:
            pages = itertools.compress(atlas.split(areas), (depth is not None for depth in layer))
            torch._foreach_minimum_(list(pages), drawn)
    return atlas
