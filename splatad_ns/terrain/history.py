"""Guesses at a frame's depths from the frame before, for culling."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import max_pool2d

from splatad_ns.lighting.frustum import Frustum, dot, on_device

STRIDE, TILE = 2, 4
"""Rays between the points that are kept, and along the side of a square that shares a guess."""
SLACK, SLACK_METRES = 1.02, 0.3
"""A guess is so many times the remembered distance, and so much more."""
SKY = 1e6
"""Metres at which a ray that met nothing is remembered."""


@dataclass
class History:
    """Give the same one to every frame of a sequence. A wrong guess costs time and changes nothing."""

    points: Float[Tensor, "3 P"] | None = None

    def remember(
        self, origins: Float[Tensor, "3 #H #W"], directions: Float[Tensor, "3 H W"], distances: Tensor
    ) -> None:
        reach = max_pool2d(distances.where(distances > 0, SKY)[None], STRIDE, ceil_mode=True)
        self.points = (origins[:, ::STRIDE, ::STRIDE] + directions[:, ::STRIDE, ::STRIDE] * reach).flatten(1)

    def guesses(self, camera: Frustum) -> Float[Tensor, "H W"] | None:
        """The farthest of the points that fall near each pixel; infinite where none does."""
        if self.points is None:
            return None
        device, (rows, columns) = self.points.device, (-(-side // TILE) for side in (camera.height, camera.width))
        offsets = self.points - on_device(camera.position, device)[:, None]
        x, y, z = on_device(camera.axes, device) @ offsets
        scale = z.clamp(min=1e-3).reciprocal_().div_(TILE)
        # What falls outside is gathered in a border, which is then cut off.
        column = (x * scale).mul_(camera.fx).add_(camera.cx / TILE + 1).clamp_(0, columns + 1).long()
        row = (y * scale).mul_(camera.fy).add_(camera.cy / TILE + 1).clamp_(0, rows + 1).long()
        places = row.mul_(columns + 2).add_(column).mul_(z > 1e-3)
        farthest = z.new_zeros((rows + 2) * (columns + 2)).scatter_reduce_(
            0, places, dot(offsets, offsets).sqrt_(), "amax"
        )
        farthest = farthest.view(rows + 2, columns + 2)[1:-1, 1:-1]
        tiles = max_pool2d(farthest.where(farthest > 0, torch.inf)[None], 3, 1, 1)[0].mul_(SLACK).add_(SLACK_METRES)
        return tiles.repeat_interleave(TILE, 0).repeat_interleave(TILE, 1)[: camera.height, : camera.width]
