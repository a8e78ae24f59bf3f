"""A sparse set of cubes."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

_BITS = 21
"""Of a key, for each axis."""


@dataclass(frozen=True, eq=False)
class Voxels:
    side: float
    keys: Int64[Tensor, " N"]
    """Sorted. The last is larger than any cube's."""

    @staticmethod
    def holding(clouds: Iterable[Float[Tensor, "3 P"]], side: float, device: torch.device) -> "Voxels":
        end = torch.tensor([2**63 - 1], device=device)
        return Voxels(side, torch.cat([*(_keys(cloud, side).unique() for cloud in clouds), end]).unique())

    def grown(self) -> "Voxels":
        """By a cube on every side."""
        keys = self.keys[:-1]
        for axis in range(3):
            keys = torch.cat([keys + step * 2 ** (axis * _BITS) for step in (-1, 0, 1)]).unique()
        return Voxels(self.side, torch.cat([keys, self.keys[-1:]]))

    def hold(self, points: Float[Tensor, "3 *P"]) -> Bool[Tensor, " *P"]:
        keys = _keys(points, self.side)
        return self.keys[torch.searchsorted(self.keys, keys)] == keys


def thinned(points: Float[Tensor, "C P"], side: float) -> Float[Tensor, "C Q"]:
    """The mean of those in each cube. Rows after the third are carried along."""
    _, cubes, counts = _keys(points[:3], side).unique(return_inverse=True, return_counts=True)
    return points.new_zeros(len(points), len(counts)).index_add_(1, cubes, points) / counts


def _keys(points: Float[Tensor, "3 *P"], side: float) -> Int64[Tensor, " *P"]:
    half = 2 ** (_BITS - 1)
    x, y, z = (points / side).floor_().nan_to_num_(-half).clamp_(2 - half, half - 3).long().add_(half)
    return z.add(y.add(x, alpha=2**_BITS), alpha=2**_BITS)
