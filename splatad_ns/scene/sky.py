"""The sky, as a map of colours by direction."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from splatad_ns.kernels.develop import Surround, develop
from splatad_ns.kernels.lenses import PixelRays
from splatad_ns.scene.kept import kept
from splatad_ns.scene.part import Part

SIDES = (4, 32, 256)
"""Texels across the maps that are summed. The coarse ones carry what was seen into directions that were not."""
FIRST_COLOUR = (0.6, 0.7, 0.8)


class Sky(Part):
    """csrc/math/develop.h says where each direction lies on it."""

    rate = "sky"

    def __init__(self) -> None:
        super().__init__()
        self.maps = nn.ParameterList(torch.zeros(1, 3, side, side) for side in SIDES)
        self.maps[0].data += torch.tensor(FIRST_COLOUR)[:, None, None]

    def forward(self) -> Float[Tensor, "3 side side"]:
        """The sum of the maps."""
        return kept(_summed, *self.maps)

    def colours(self, directions: Float[Tensor, "P 3"]) -> Float[Tensor, "P 3"]:
        """What a camera with nothing before it shows in these directions, before its decoder."""
        nothing, rotation = directions.new_zeros(1, len(directions), 6), torch.eye(3, device=directions.device)
        surround = Surround(PixelRays(directions[None]), rotation, nothing[0, 0, :3], self())
        return develop(nothing[..., :3], nothing[..., 0], nothing, surround)[1][0]


def _summed(texture: Tensor, *finer_maps: Tensor) -> Tensor:
    for finer in finer_maps:
        texture = finer + nn.functional.interpolate(texture, finer.shape[2:], mode="bilinear")
    return texture.squeeze(0)
