"""Counts what a render has to do, and from that the operations and bytes that each stage cannot do without."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from splatad_ns.kernels import ops
from splatad_ns.kernels.arguments import CENTRE, CONIC, OPACITY, SPLAT_FLOATS, VELOCITY, Y_PER_HEIGHT
from splatad_ns.kernels.pipeline import Splats
from splatad_ns.kernels.views import TILE_SIDE, View

SAMPLED_TILES = 100
GAUSSIAN_FLOATS = 11
"""A mean, a quaternion, scales and an opacity."""


class Cost(NamedTuple):
    operations: float
    bytes: float


@dataclass(frozen=True)
class Work:
    gaussians: int
    splats: int
    """Those that the view may show."""
    pairs: int
    """Of a splat and a tile."""
    rays: int
    contributions_per_ray: float
    """Splats that a ray blends before it stops; the mean over a sample of tiles."""
    channels: int
    is_lidar: bool
    decoder_weights: int = 0

    @staticmethod
    @torch.no_grad()
    def of(splats: Splats, view: View, channels: int, decoder_weights: int = 0) -> "Work":
        """Bins the splats, and counts the contributions to the rays of a sample of tiles."""
        offsets, lists = ops.bin_splats(*view.operands(), splats.records)
        tiles = torch.randperm(len(offsets) - 1, generator=torch.Generator().manual_seed(0))[:SAMPLED_TILES].tolist()
        in_tiles = {tile: lists[offsets[tile] : offsets[tile + 1]] for tile in tiles}
        counts = [_contributions(splats.records[rows], _rays(view, tile)) for tile, rows in in_tiles.items()]
        sizes = splats.gaussian_count, len(splats.ids), len(lists), view.ray_count
        return Work(*sizes, float(torch.cat(counts).mean()), channels, view.sensor == "Lidar", decoder_weights)

    def costs(self) -> dict[str, Cost]:
        """By stage: the formulas' operations, roughly, and the bytes of reading and writing each array once."""
        record = 4 * SPLAT_FLOATS["Lidar" if self.is_lidar else "Camera"]
        gaussian, features, projection = 4 * GAUSSIAN_FLOATS, 4 * self.channels, 400 if self.is_lidar else 250
        met, rays, splats = self.contributions_per_ray * self.rays, self.rays, self.splats
        blending = (35 if self.is_lidar else 20) + 2 * self.channels
        blended = splats * (record + features) + 4 * self.pairs + rays * (features + 24)
        parameters = self.gaussians * (GAUSSIAN_FLOATS + self.channels)
        return {
            "rays": Cost(0, 36 * rays),
            "cull": Cost(60 * splats, splats * (gaussian + features + 8)),
            "project": Cost(projection * splats, splats * (gaussian + 8 + record)),
            "bin": Cost(30 * self.pairs, splats * record + 20 * self.pairs),
            "blend": Cost(met * blending, blended),
            "decode": Cost(2 * self.decoder_weights * rays, rays * (features + 12)),
            "loss": Cost(0, 24 * rays) if self.is_lidar else Cost(3 * 210 * rays, 24 * rays),
            "loss backward": Cost(0, 24 * rays) if self.is_lidar else Cost(3 * 140 * rays, 36 * rays),
            "decode backward": Cost(4 * self.decoder_weights * rays, rays * (2 * features + 12)),
            "blend backward": Cost(met * (2 * blending + 15), blended + splats * record + self.gaussians * features),
            "project backward": Cost(3 * projection * splats, splats * (gaussian + record) + self.gaussians * gaussian),
            "optimise": Cost(12 * parameters, 7 * 4 * parameters),
        }


def _rays(view: View, tile: int) -> Tensor:
    """The x, y, time and height of each ray in a tile."""
    if view.sensor == "Lidar":
        rays, ray_ids, *_ = view.arrays
        return rays[tile][ray_ids[tile] >= 0]
    steps, (row, column) = torch.arange(TILE_SIDE, device=view.arrays[0].device) + 0.5, divmod(tile, view.columns)
    x, y = torch.cartesian_prod(steps + column * TILE_SIDE, steps + row * TILE_SIDE).unbind(dim=1)
    times = (x - view.width / 2) * view.seconds_per_x + (y - view.height / 2) * view.seconds_per_y
    return torch.stack([x, y, times, 0 * x], dim=1)[(x < view.width) & (y < view.height)]


def _contributions(records: Tensor, rays: Tensor) -> Tensor:
    """How many of a tile's splats each of its rays blends."""
    x, y, time, height = rays[:, :, None].unbind(dim=1)
    offsets = torch.stack([x, y], dim=2) - records[:, CENTRE] - records[:, VELOCITY] * time[..., None]
    (dx, dy), (xx, xy, yy) = offsets.unbind(dim=2), records[:, CONIC].T
    if records.shape[1] == SPLAT_FLOATS["Lidar"]:
        dy = dy - records[:, Y_PER_HEIGHT] * height
    alpha = (records[:, OPACITY] * (-0.5 * (xx * dx * dx + yy * dy * dy) - xy * dx * dy).exp()).clamp(max=0.999)
    alpha = alpha * (alpha >= 1 / 255)
    return ((alpha > 0) & ((1 - alpha).cumprod(dim=1) > 1e-4)).sum(dim=1).float()
