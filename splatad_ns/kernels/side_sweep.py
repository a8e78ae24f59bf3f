"""A recorded sweep's returns from beside the lidar. csrc/math/side_sweep.h says which are in the way or hidden."""

from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels.pixels import PixelKernel

ROWS, COLUMNS = 361, 720
"""Of the range image that finds the hidden returns. It spans all directions."""

_FREE_SHARES = PixelKernel("training", "free_shares", "SideSweepArgs")
_AIM = PixelKernel("training", "aim_rays", "SideSweepArgs")
_HIDE = PixelKernel("training", "hide_returns", "SideSweepArgs")


class Returns(NamedTuple):
    directions: Float[Tensor, "R 3"]
    ranges: Float[Tensor, " R"]
    """0 for a dropped ray."""
    heights: Float[Tensor, " R"]


class Aimed(NamedTuple):
    directions: Float[Tensor, "R 3"]
    azimuths: Float[Tensor, " R"]
    elevations: Float[Tensor, " R"]
    """Brought within the lidar's beams."""
    ranges: Float[Tensor, " R"]
    """0 for a ray that was dropped, whose return is hidden, or that lies beyond the beams."""


def free_share(returns: Returns, arm: Float[Tensor, " 3"]) -> Float[Tensor, ""]:
    """How much of the arm lies before the first return in a tube around it."""
    shares = arm.new_ones(len(returns.ranges) + 1)  # one more, for a sweep without rays
    _FREE_SHARES(1, len(returns.ranges), shares=shares[None, 1:], arm=arm, **_as_row(returns))
    return shares.amin()


def aimed(
    returns: Returns, arm: Float[Tensor, " 3"], upright: Float[Tensor, "3 3"], beams: tuple[float, float]
) -> Aimed:
    """Rays from the end of the arm to the returns. `upright` turns the lidar's frame into one whose z is up, and
    `beams` are its lowest and highest elevation."""
    count, size = len(returns.ranges), {"rows": ROWS, "columns": COLUMNS}
    azimuths, elevations, ranges, nearness = (arm.new_empty(1, count) for _ in range(4))
    directions, cells = arm.new_empty(1, count, 3), arm.new_empty(1, count, dtype=torch.int64)
    given = {"arm": arm, "upright": upright, "lowest": beams[0], "highest": beams[1], **_as_row(returns)}
    found = {"new_directions": directions, "azimuths": azimuths, "elevations": elevations, "nearness": nearness}
    _AIM(1, count, new_ranges=ranges, cells=cells, **given, **found, **size)
    image = arm.new_zeros(ROWS * COLUMNS).scatter_reduce_(0, cells[0], nearness[0], "amax")
    _HIDE(1, count, new_ranges=ranges, cells=cells, range_image=image.view(ROWS, COLUMNS), **size)
    return Aimed(directions[0], azimuths[0], elevations[0], ranges[0])


def _as_row(returns: Returns) -> dict[str, Tensor]:
    return {name: array[None] for name, array in returns._asdict().items()}
