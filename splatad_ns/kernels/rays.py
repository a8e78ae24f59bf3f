"""Any list of lidar rays, arranged in tiles."""

import math
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float, Int32
from torch import Tensor

from splatad_ns.kernels.backend import BLOCK


@dataclass(frozen=True)
class TiledRays:
    """Rows of tiles are bands of elevation with equally many rays, so they follow uneven beams. Each band is cut
    along azimuth into tiles of 256 rays, so no tile overflows however the rays crowd."""

    rays: Float[Tensor, "tiles 256 4"]
    """Azimuth, elevation, time, and height above `origin_height`. Azimuth runs on with time and does not wrap."""
    ids: Int32[Tensor, "tiles 256"]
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
        return replace(self, **{k: v.to(device) for k, v in vars(self).items() if isinstance(v, Tensor)})  # type: ignore[arg-type]


@torch.no_grad()
def tile_rays(
    azimuths: Float[Tensor, " R"],
    elevations: Float[Tensor, " R"],
    times: Float[Tensor, " R"],
    heights: Float[Tensor, " R"],
    spin_rate: float,
) -> TiledRays:
    """Arrange a sweep's rays once, for any number of renders. Shapes depend on the count alone: nothing waits
    for the device."""
    count, device = len(azimuths), azimuths.device
    rays = torch.stack([azimuths, elevations, times, heights], dim=1)
    if count == 0:
        zeros, ids = rays.new_zeros(1, 8), rays.new_zeros((0, BLOCK), dtype=torch.int32)
        return TiledRays(rays.view(0, BLOCK, 4), ids, zeros, zeros[0, :1], zeros[0, 0], spin_rate, 0, 0, 0)
    finite = rays.isfinite().all(dim=1)
    # A ray that is not finite pads a tile, as a copy of one that is, so that it moves no bounds.
    rays = torch.where(finite[:, None], rays, rays[finite.int().argmax(dim=0, keepdim=True)].nan_to_num(0, 0, 0))
    origin_height = (rays[:, 3] * finite).sum() / finite.sum().clamp(min=1)
    rays[:, 3] -= origin_height
    lead = rays[:, 0] - spin_rate * rays[:, 2]
    phase = torch.atan2((lead.sin() * finite).sum(), (lead.cos() * finite).sum())
    rays[:, 0] += math.tau * ((phase - lead) / math.tau).round()

    # A sweep is about twelve times as wide as it is high. A power of two keeps whole beams together.
    rows = 2 ** max(0, round(math.log2(count / BLOCK / 12) / 2))
    columns = math.ceil(count / rows / BLOCK)
    edges = torch.arange(rows + 1, device=device)[:, None] * count // rows
    ranks = edges[:-1] + torch.arange(columns * BLOCK, device=device)
    members = rays[:, 1].argsort(stable=True)[torch.minimum(ranks, edges[1:] - 1)].flatten()
    ids = torch.where((ranks < edges[1:]).flatten() & finite[members], members, -1)
    rays = rays[members]
    # After the cut into tiles, two more sorts make neighbours of the rays that share a warp or a vector.
    for group, axis in ((columns * BLOCK, 0), (64, 1), (16, 0)):
        order = rays[:, axis].reshape(-1, group).argsort(dim=1, stable=True)
        order = (order + torch.arange(0, len(rays), group, device=device)[:, None]).flatten()
        rays, ids = rays[order], ids[order]

    tiles = rays.view(-1, BLOCK, 4)
    low, high = tiles.amin(dim=1), tiles.amax(dim=1)
    groups = (1, rows, rows * columns)
    low = torch.cat([low.view(n, -1, 4).amin(dim=1) for n in groups])
    high = torch.cat([high.view(n, -1, 4).amax(dim=1) for n in groups])
    boxes = torch.cat([high + low, high - low], dim=1) / 2
    return TiledRays(
        tiles, ids.view(-1, BLOCK).int(), boxes, phase[None], origin_height, spin_rate, count, rows, columns
    )
