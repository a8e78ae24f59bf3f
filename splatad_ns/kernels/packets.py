"""Terrain as its kernel reads it: packets, their bounding spheres, and a tree of boxes around chunks of them."""

from dataclasses import dataclass, replace
from enum import IntEnum

import torch
from jaxtyping import Float, Int32
from torch import Tensor

from splatad_ns.kernels import checks

NEIGHBOURS, CHUNK = 8, 8
FIELDS = 16
POSITION, KIND, ALBEDO, OPENNESS, RADIUS, SEED = slice(0, 3), 3, slice(4, 7), 7, 8, 9
FIRST, SECOND = slice(10, 13), slice(13, 16)
"""A record's columns, as in `csrc/math/terrain_packet.h`."""

SHEET_THICKNESS, GRASS_HEIGHT = 0.3, 0.14
BLEND, FOLIAGE_SPOKE, SWAY, LEAF_CELL = 0.35, 0.5, 0.12, 0.13
"""As in `terrain_sheet.h` and `terrain_star.h`."""
MARGIN = 0.02
"""Metres around every bound, for rounding."""
_BATCH = 2**18


class Template(IntEnum):
    """The kinds of packet. Up to `ROOF` they are sheets, and from `BUSH` to `POLE`, stars of capsules."""

    GROUND = 0
    GRASS = 1
    ROAD = 2
    WATER = 3
    DECK = 4
    ROOF = 5
    WALL = 6
    BUSH = 7
    TREE = 8
    WOOD = 9
    POLE = 10
    CAR = 11


@dataclass(frozen=True, eq=False)
class Packets:
    records: Float[Tensor, "N 16"]
    neighbours: Int32[Tensor, "N 8"]
    """Rows of `records`, or −1."""
    spheres: Float[Tensor, "D 4"]
    """Of the first D, which are drawn. The others are only neighbours."""
    boxes: Float[Tensor, "B 6"]
    """Box 1 holds all, box i holds 2i and 2i + 1, and each of the last half holds a chunk of `CHUNK` packets."""

    @staticmethod
    def bounded(records: Float[Tensor, "N 16"], neighbours: Int32[Tensor, "N 8"], drawn: int) -> "Packets":
        """Builds the packets' bounds. Any order gives the same picture, soonest if runs of 2ᵏ chunks are compact."""
        tensors = checks.Tensors()
        tensors.require("records", records, "N", FIELDS)
        tensors.require("neighbours", neighbours, "N", NEIGHBOURS, dtype=torch.int32)
        checks.integer("drawn", drawn, 0, len(records))
        chunks = 1 << (max(-(-drawn // CHUNK), 1) - 1).bit_length()
        spheres, lows = records.new_empty(drawn, 4), records.new_full((chunks * CHUNK, 3), 1e30)
        highs = -lows
        for first in range(0, drawn, _BATCH):
            rows = slice(first, min(first + _BATCH, drawn))
            spheres[rows], lows[rows], highs[rows] = _bounds(records, neighbours, rows)
        levels, branching = list[Tensor](), CHUNK
        while len(lows) > 1:
            lows, highs = lows.view(-1, branching, 3).amin(dim=1), highs.view(-1, branching, 3).amax(dim=1)
            levels, branching = [torch.cat([lows, highs], dim=1), *levels], 2
        return Packets(records.contiguous(), neighbours.contiguous(), spheres, torch.cat([levels[0], *levels]))

    def without(self, hidden: Tensor) -> "Packets":
        """A copy in which the drawn packets that `hidden` marks are never hit."""
        spheres = self.spheres.clone()
        spheres[:, 3].masked_fill_(hidden, 0)
        return replace(self, spheres=spheres)

    def to(self, device: torch.device | str) -> "Packets":
        """A copy on another device."""
        return Packets(*(tensor.to(device) for tensor in vars(self).values()))


def _car_reach(records: Tensor) -> Tensor:
    (length, width, height), (x, y, _) = records[:, FIRST].T, records[:, SECOND].abs().T
    return torch.stack([length * x + width * y, length * y + width * x, height], dim=1) + MARGIN


def _bounds(records: Tensor, neighbours: Tensor, rows: slice) -> tuple[Tensor, Tensor, Tensor]:
    """Each packet's sphere, and the corners of its box."""
    own, links = records[rows], neighbours[rows].long()
    linked = (links >= 0) & (links < len(records))
    links = links.where(linked, torch.arange(rows.start, rows.stop, device=links.device)[:, None])
    kinds, positions, radii = own[:, KIND, None], own[:, POSITION], own[:, RADIUS, None]
    spokes = records[:, POSITION][links] - positions[:, None]
    low, high = spokes.amin(dim=1).clamp_(max=0), spokes.amax(dim=1).clamp_(min=0)

    sheet_low = torch.cat([-radii, -radii, low[:, 2:] - SHEET_THICKNESS], dim=1)
    sheet_high = torch.cat([radii, radii, high[:, 2:] + GRASS_HEIGHT], dim=1)
    wall_low = torch.cat([low[:, :2], own[:, FIRST][:, :1] - positions[:, 2:]], dim=1)
    leafy = kinds <= Template.TREE
    reach = torch.where(leafy, FOLIAGE_SPOKE, 1.0)
    thickest = (records[:, RADIUS][links].amax(dim=1, keepdim=True) - radii).clamp_(min=0) * ~leafy + radii
    skin = thickest + BLEND * radii + leafy * (SWAY * own[:, SECOND][:, :1].abs() + LEAF_CELL / 2)
    is_sheet, is_star = kinds <= Template.ROOF, (kinds > Template.WALL) & (kinds < Template.CAR)
    wall_low = wall_low.where(kinds != Template.CAR, -(car := _car_reach(own)))
    high = high.where(kinds != Template.CAR, car)
    low = torch.where(is_sheet, sheet_low, torch.where(is_star, low * reach - skin, wall_low))
    high = torch.where(is_sheet, sheet_high, torch.where(is_star, high * reach + skin, high))

    centres = (low + high) / 2
    tips = torch.cat([spokes * reach[:, None], 0 * spokes[:, :1]], dim=1) - centres[:, None]
    star_radius = tips.norm(dim=2).amax(dim=1, keepdim=True) + skin
    radius = torch.where(is_star, star_radius, (high - centres).norm(dim=1)[:, None])
    # A coarse leaf may overhang its star, and is cut off by the sphere alone. So the box must hold all of that.
    low, high = (torch.where(is_star & leafy, centres + sign * radius, box) for sign, box in ((-1, low), (1, high)))
    spheres = torch.cat([positions + centres, radius + MARGIN], dim=1)
    return spheres, positions + low - 2 * MARGIN, positions + high + 2 * MARGIN
