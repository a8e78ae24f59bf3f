"""The sky, as a map of colours by direction."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

from splatad_ns.scene.part import Part

SIDES = (4, 32, 256)
"""Texels across the maps that are summed. The coarse ones carry what was seen into directions that were not."""
FIRST_COLOUR = (0.6, 0.7, 0.8)
HORIZON = -0.05
"""The sine of the lowest elevation that shows sky."""


class Sky(Part):
    """A stereographic projection from straight down, which spends its texels near the horizon, as cameras do."""

    rate = "sky"

    def __init__(self) -> None:
        super().__init__()
        self.maps = nn.ParameterList(torch.zeros(1, 3, side, side) for side in SIDES)
        self.maps[0].data += torch.tensor(FIRST_COLOUR)[:, None, None]

    def forward(self, directions: Float[Tensor, "H W 3"]) -> tuple[Float[Tensor, "H W 3"], Float[Tensor, "H W 1"]]:
        """The colours in these directions, and 1 where there is sky and 0 where there should be ground."""
        texture = self.maps[0]
        for finer in self.maps[1:]:
            texture = finer + nn.functional.interpolate(texture, finer.shape[2:], mode="bilinear")
        level, up = directions.split([2, 1], dim=-1)
        grid = level * (0.9 / (1 + up.clamp(min=HORIZON)))
        colours = nn.functional.grid_sample(texture, grid[None], padding_mode="border", align_corners=False)
        return colours[0].permute(1, 2, 0), (up > HORIZON).to(up.dtype)
