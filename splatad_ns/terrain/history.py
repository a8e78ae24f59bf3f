"""Guesses at a frame's depths from the frame before, for culling."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import max_pool2d

from splatad_ns.lighting.frustum import Frustum, PixelRays, dot

STRIDE, TILE = 2, 4
"""Rays between the points that are kept, and along the side of a square that shares a guess."""
SLACK, SLACK_METRES = 1.02, 0.3
"""A guess is so many times the remembered distance, and so much more."""
SKY = 1e6
"""Metres at which a ray that met nothing is remembered."""


@dataclass
class History:
    """What the last frame of a sequence hit. A wrong guess from it costs time and changes nothing."""

    points: Float[Tensor, "3 P"] | None = None

    def remember(self, rays: PixelRays, distances: Float[Tensor, "H W"]) -> None:
        """Keeps the points that a frame's rays met, for the next frame."""
        reach = max_pool2d(distances.where(distances > 0, SKY)[None], STRIDE, ceil_mode=True)
        self.points = (rays.origins[:, ::STRIDE, ::STRIDE] + rays.directions[:, ::STRIDE, ::STRIDE] * reach).flatten(1)

    def guesses(self, camera: Frustum) -> Float[Tensor, "H W"] | None:
        """A distance for each pixel: that of the farthest remembered point near it, or infinity if there is none."""
        if self.points is None:
            return None
        rows, columns = (math.ceil(side / TILE) for side in camera.shape)
        local = camera.local_tensor(self.points)
        x, y, z = local
        column, row = camera.lens.project(x, y, z.clamp(min=1e-3))
        # What falls outside is gathered in a border, which is then cut off.
        column = column.div_(TILE).add_(1).clamp_(0, columns + 1).long()
        row = row.div_(TILE).add_(1).clamp_(0, rows + 1).long()
        places = row.mul_(columns + 2).add_(column).mul_(z > 1e-3)
        farthest = z.new_zeros(rows + 2, columns + 2)
        farthest.view(-1).scatter_reduce_(0, places, dot(local, local).sqrt_(), "amax")
        farthest = farthest[1:-1, 1:-1]
        tiles = max_pool2d(farthest.where(farthest > 0, torch.inf)[None], 3, 1, 1)[0].mul_(SLACK).add_(SLACK_METRES)
        return tiles.repeat_interleave(TILE, 0).repeat_interleave(TILE, 1)[: camera.lens.height, : camera.lens.width]
