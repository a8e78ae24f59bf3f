"""Any list of lidar rays, arranged in tiles."""

import math
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float, Int32, Int64
from torch import Tensor

from splatad_ns.kernels import backend
from splatad_ns.kernels.arguments import pack
from splatad_ns.kernels.profiling import profiled

GPU_TILE = 64
"""A sweep has few rays for a GPU. Tiles this small give every multiprocessor many blocks, with short lists."""


@dataclass(frozen=True)
class TiledRays:
    """Rows of tiles are bands of elevation with equally many rays, so they follow uneven beams. Each band is cut
    along azimuth into tiles of equally many too, so no tile overflows however the rays crowd."""

    rays: Float[Tensor, "tiles size 4"]
    """Azimuth, elevation, time, and height above `origin_height`. Azimuth runs on with time and does not wrap."""
    ids: Int32[Tensor, "tiles size"]
    """Each ray's place in the caller's list; -1 pads a tile."""
    boxes: Float[Tensor, "boxes 8"]
    """The middles and half sizes of the sweep, of each row and of each tile."""
    phase: Float[Tensor, " 1"]
    """The beams' azimuth at time 0."""
    origin_height: Float[Tensor, ""]
    spin_rate: float
    count: int
    rows: int
    columns: int

    def to(self, device: torch.device | str) -> "TiledRays":
        """The same tiles on another device."""
        return replace(self, **{k: v.to(device) for k, v in vars(self).items() if isinstance(v, Tensor)})  # type: ignore[arg-type]


@torch.no_grad()
@profiled("rays")
def tile_rays(
    azimuths: Float[Tensor, " R"],
    elevations: Float[Tensor, " R"],
    times: Float[Tensor, " R"],
    heights: Float[Tensor, " R"],
    spin_rate: float,
    size: int | None = None,
) -> TiledRays:
    """Arrange a sweep's rays once, for any number of renders. Shapes depend on the count alone: nothing waits
    for the device. A tile's `size` is 64 or 256 rays, by default whichever suits their device."""
    count, device = len(azimuths), azimuths.device
    size = size or (GPU_TILE if backend.uses_cuda(device) else backend.BLOCK)
    if size not in (GPU_TILE, backend.BLOCK):
        raise ValueError(f"size must be {GPU_TILE} or {backend.BLOCK}, not {size!r}")
    rays = torch.stack([azimuths, elevations, times, heights])
    if count == 0:
        zeros, ids = rays.new_zeros(1, 8), rays.new_zeros((0, size), dtype=torch.int32)
        return TiledRays(rays.view(0, size, 4), ids, zeros, zeros[0, :1], zeros[0, 0], spin_rate, 0, 0, 0)
    weights = (rays * 0).sum(dim=0).add_(1).nan_to_num_(0)
    finite = weights.bool()
    # A ray that is not finite pads a tile, as a copy of one that is, so that it moves no bounds.
    rays = torch.where(finite, rays, rays.index_select(1, weights.argmax(dim=0, keepdim=True)).nan_to_num_(0, 0, 0))
    azimuths, elevations, times, heights = rays
    origin_height = (heights * weights).sum() / weights.sum().clamp(min=1)
    heights -= origin_height
    lead = azimuths - spin_rate * times
    phase = torch.atan2((lead.sin() * weights).sum(), (lead.cos() * weights).sum())
    azimuths += math.tau * ((phase - lead) / math.tau).round()

    # A sweep is about twelve times as wide as it is high. A power of two keeps whole beams together.
    rows = 2 ** max(0, round(math.log2(count / size / 12) / 2))
    columns = math.ceil(count / rows / size)
    edges = torch.arange(rows + 1, device=device)[:, None] * count // rows
    ranks = edges[:-1] + torch.arange(columns * size, device=device)
    members = _sorting(elevations, count).index_select(0, torch.minimum(ranks, edges[1:] - 1).flatten())
    ids = torch.where((ranks < edges[1:]).flatten() & finite.index_select(0, members), members, -1).int()
    # After the cut into tiles, two more sorts make neighbours of the rays that share a warp or a vector.
    for keys, group in ((azimuths, columns * size), (elevations, 64), (azimuths, 16)):
        order = _sorting(keys.index_select(0, members), group)
        members, ids = members.index_select(0, order), ids.index_select(0, order)

    tiles = rays.gather(1, members.expand(4, -1)).view(4, -1, size)
    extremes = torch.cat([tiles.amax(dim=2), -tiles.amin(dim=2)])
    by_box = torch.cat([extremes.view(8, n, -1).amax(dim=2) for n in (1, rows, rows * columns)], dim=1)
    high, negated_low = by_box.T.chunk(2, dim=1)
    boxes = (torch.cat([high - negated_low, high + negated_low], dim=1) / 2).contiguous()
    tiles = tiles.permute(1, 2, 0).contiguous()
    return TiledRays(tiles, ids.view(-1, size), boxes, phase[None], origin_height, spin_rate, count, rows, columns)


def _sorting(keys: Float[Tensor, " R"], group: int) -> Int64[Tensor, " R"]:
    """The places of the keys, when each run of `group` is sorted stably."""
    if not keys.is_cpu:
        order = keys.view(-1, group).argsort(dim=1, stable=True)
        return (order + torch.arange(0, len(keys), group, device=keys.device)[:, None]).flatten()
    order = torch.empty_like(keys, dtype=torch.int64)
    backend.run_on_cpu(None, "sort_groups", pack("SortArgs", keys=keys, order=order, count=len(keys), group=group))
    return order
