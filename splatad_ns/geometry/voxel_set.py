"""The voxel grid on any device. Points have their coordinates first."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int64
from torch import Tensor

from splatad_ns.geometry.voxels import BITS, REACH, pack_keys


@dataclass(frozen=True, eq=False)
class Voxels:
    """A sparse set of voxels."""

    side: float
    keys: Int64[Tensor, " N"]
    """Sorted. The last is larger than any voxel's."""

    @staticmethod
    def of(clouds: Iterable[Float[Tensor, "3 P"]], side: float, device: torch.device) -> "Voxels":
        """The voxels in which any point of these clouds lies."""
        end = torch.tensor([2**63 - 1], device=device)
        return Voxels(side, torch.cat([*(_keys(cloud, side).unique() for cloud in clouds), end]).unique())

    def dilated(self) -> "Voxels":
        """The set with one more voxel on every side."""
        keys = self.keys[:-1]
        for axis in range(3):
            keys = torch.cat([keys + step * 2 ** (axis * BITS) for step in (-1, 0, 1)]).unique()
        return Voxels(self.side, torch.cat([keys, self.keys[-1:]]))

    def contains(self, points: Float[Tensor, "3 *P"]) -> Bool[Tensor, " *P"]:
        """Which points lie in a voxel of the set."""
        keys = _keys(points, self.side)
        return self.keys[torch.searchsorted(self.keys, keys)] == keys


def voxel_means(points: Float[Tensor, "C P"], side: float) -> Float[Tensor, "C Q"]:
    """The mean of the points in each voxel. Rows after the third are averaged along."""
    _, voxels, counts = _keys(points[:3], side).unique(return_inverse=True, return_counts=True)
    return points.new_zeros(len(points), len(counts)).index_add_(1, voxels, points) / counts


def _keys(points: Float[Tensor, "3 *P"], side: float) -> Int64[Tensor, " *P"]:
    return pack_keys(*(points / side).floor_().nan_to_num_(-REACH).clamp_(-REACH, REACH).long())
