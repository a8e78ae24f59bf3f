"""Renders the pages of shadow maps in batches: the depth at which Gaussians take away half of a light."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Float64
from torch import Tensor

from splatad_ns.kernels import backend, checks
from splatad_ns.kernels.arguments import pack
from splatad_ns.kernels.pipeline import CHUNK, Gaussians
from splatad_ns.kernels.profiling import profiled
from splatad_ns.kernels.tables import upload_rows
from splatad_ns.kernels.views import TILE_SIDE

MOST_TESTS = 2**28
"""Pages times Gaussians in a batch. A GPU counts them in half a byte each."""
MOST_PAGES, LARGEST_SIDE = 256, 2048
"""In a batch, and of a page in texels. Together they keep an atlas within the reach of an int."""
MOST_PAIRS = 2**23
"""Of a splat and a tile, that a GPU sorts at once unless one page has more. Each takes about 60 bytes."""
_ARRAYS = ("means", "quats", "scales", "opacities", "body_ids", "bodies", "present")


class Page(NamedTuple):
    """A pinhole's view from a light, or an orthographic one whose lens sees every point at z = 1."""

    intrinsics: Float64[np.ndarray, "3 3"]
    width: int
    height: int
    near: float
    far: float
    parallel: bool
    view_from_body: Float64[np.ndarray, "B 4 4"]
    present: Bool[np.ndarray, " B"]


@profiled("shadows")
def render_pages(
    gaussians: Gaussians, pages: Sequence[Page], tolerance: float, sure: float
) -> list[Float[Tensor, "H W"]]:
    """Each page's depths, infinite where the light passes. Those of a batch share their storage, and a GPU is waited
    for once for each batch. csrc/math/caster.h says what `tolerance` and `sure` do to a Gaussian's depth."""
    tensors, count = checks.Tensors(), len(gaussians.means)
    tensors.gaussians(gaussians.means, gaussians.quats, gaussians.scales, gaussians.opacities, None)
    tensors.allow("body_ids", gaussians.body_ids, "N", dtype=torch.int32)
    tensors.allow("chunks", gaussians.chunks, math.ceil(count / CHUNK), 7)
    for page in pages:
        checks.integer("a page's width", page.width, 1, LARGEST_SIDE)
        checks.integer("a page's height", page.height, 1, LARGEST_SIDE)
    size = min(max(MOST_TESTS // max(count, 1), 1), MOST_PAGES)
    batches = (pages[first : first + size] for first in range(0, len(pages), size))
    return [depths for batch in batches for depths in _render_batch(gaussians, batch, tolerance, sure)]


def _render_batch(gaussians: Gaussians, pages: Sequence[Page], tolerance: float, sure: float) -> list[Tensor]:
    device, areas = gaussians.means.device, [page.width * page.height for page in pages]
    starts = itertools.accumulate(areas, initial=0)
    table = upload_rows("ShadowPage", list(map(_row, pages, starts)), device)
    poses, present = np.stack([page.view_from_body for page in pages]), np.stack([page.present for page in pages])
    bodies = np.zeros((*present.shape, 18), np.float32)
    bodies[..., :9], bodies[..., 9:12] = poses[..., :3, :3].reshape(*present.shape, 9), poses[..., :3, 3]
    arrays = [gaussians.means, gaussians.quats, gaussians.scales, gaussians.opacities, gaussians.body_ids]
    arrays += [torch.from_numpy(each).to(device, non_blocking=True) for each in (bodies, present)]
    *arrays, chunks = (None if each is None else each.contiguous() for each in (*arrays, gaussians.chunks))
    tiles = max(math.ceil(page.width / TILE_SIDE) * math.ceil(page.height / TILE_SIDE) for page in pages)
    atlas = _shadow_pages(table, arrays, gaussians.raw, chunks, sum(areas), tiles, tolerance, sure)
    return [part.view(page.height, page.width) for part, page in zip(atlas.split(areas), pages, strict=True)]


def _row(page: Page, start: int) -> dict[str, Any]:
    x, y, z = map(tuple, page.intrinsics.tolist())
    row = {"intrinsics_x": x, "intrinsics_y": y, "intrinsics_z": z, "near_plane": page.near, "far_plane": page.far}
    return row | {"parallel": page.parallel, "width": page.width, "height": page.height, "start": start}


def _new_atlas(pages: Tensor, gaussians: Any, raw: bool, chunks: Any, texels: int, *_: Any) -> Tensor:
    return pages.new_empty(texels, dtype=torch.float32)


@backend.operator("shadow_pages", _new_atlas)
def _shadow_pages(
    pages: Tensor,
    gaussians: list[Tensor | None],
    raw: bool,
    chunks: Tensor | None,
    texels: int,
    page_tiles: int,
    tolerance: float,
    sure: float,
) -> Tensor:
    """Fills an atlas with a table of `ShadowPage`s."""
    named: dict[str, Any] = dict(zip(_ARRAYS, gaussians, strict=True))
    count, atlas = len(named["means"]), backend.paged(_new_atlas(pages, gaussians, raw, chunks, texels))
    packed = pack("Gaussians", **named, count=count, body_count=named["present"].shape[1], raw=raw)
    values: dict[str, Any] = {"gaussians": packed, "chunks": chunks, "pages": pages, "page_count": len(pages)}
    values |= {"atlas": atlas, "page_tiles": page_tiles, "tolerance": tolerance, "sure": sure}
    if not backend.uses_cuda(atlas.device):
        backend.run_on_cpu(None, "shadow_pages", pack("ShadowArgs", **values))
    elif count:
        _render_in_cuda(values, math.ceil(count / CHUNK) * CHUNK)
    else:
        atlas.fill_(torch.inf)
    return atlas


def _render_in_cuda(shared: dict[str, Any], threads: int) -> None:
    """`threads` is the number that cast one page's splats."""
    pages, program = shared["pages"], backend.cuda_program("shadows")

    def run(kernel: str, items: int, **values: Any) -> None:
        backend.run(program, kernel, pack("ShadowArgs", **shared, **values), items, pages.device)

    ends = pages.new_empty((2 * len(pages), threads // backend.WARP), dtype=torch.int64)
    run("cast_splats", len(pages) * threads, ends=ends)
    ends.view(-1).cumsum_(0)
    splat_counts, pair_counts = np.diff(ends[:, -1].tolist(), prepend=0).reshape(2, -1).tolist()
    for first, end in _runs(pair_counts):
        splats, pairs = sum(splat_counts[first:end]), sum(pair_counts[first:end])
        if pairs >= 2**31:
            raise MemoryError(f"the Gaussians cover {pairs} tiles of a shadow map; render fewer or smaller ones")
        drawn: dict[str, Any] = {"first_page": first, "splat_count": splats, "pair_count": pairs}
        if pairs:
            drawn["splats"] = pages.new_empty((splats, 8), dtype=torch.float32)
            drawn["spans"], drawn["members"] = pages.new_zeros((splats, 4)), pages.new_empty(pairs)
            run("cast_splats", (end - first) * threads, ends=ends, **drawn)
            keys = ends.new_empty(pairs)
            run("pair_splats", pairs, keys=keys, **drawn)
            drawn["keys"], drawn["order"] = keys.sort(stable=True)
        run("shade_tiles", (end - first) * shared["page_tiles"] * backend.BLOCK, **drawn)


def _runs(pair_counts: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The first page and the end of each run of pages whose pairs are sorted together."""
    first, total = 0, 0
    for page, pairs in enumerate(pair_counts):
        if total and total + pairs > MOST_PAIRS:
            yield first, page
            first, total = page, 0
        total += pairs
    yield first, len(pair_counts)
