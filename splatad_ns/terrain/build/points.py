"""A scan's points, and their voxel downsampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from jaxtyping import Bool, Float64, Integer, UInt8

from splatad_ns.geometry import voxel_keys


class Role(IntEnum):
    """What a class means for the terrain. Up to `WATER`, the point lies on the land."""

    GROUND = 0
    ROAD = 1
    WATER = 2
    FOLIAGE = 3
    BUILDING = 4
    BRIDGE = 5
    UNKNOWN = 6
    CLUTTER = 7
    POLE = 8
    NOISE = 9


ROLE_OF_CLASS = np.full(256, Role.UNKNOWN, np.uint8)
for _role, _classes in {
    Role.GROUND: (2, 8, 20),
    Role.ROAD: (10, 11),
    Role.WATER: (9,),
    Role.FOLIAGE: (3, 4, 5),
    Role.BUILDING: (6,),
    Role.BRIDGE: (17,),
    Role.NOISE: (7, 18, 22, 65, 66),  # the last two are the artefacts and virtual points of IGN's LiDAR HD
}.items():
    ROLE_OF_CLASS[list(_classes)] = _role

COUNT, SPLIT, INTENSITY, COLOURED, COLOUR = 0, 1, 2, 3, slice(4, 7)
"""Columns of `Points.sums`. A split return is one of several from its pulse."""
_MIDDLE = np.array([0.50013, 0.49971, 0.50037])
"""A little off a cell's own, so that points on a regular grid do not tie."""


@dataclass(frozen=True, eq=False)
class Points:
    positions: Float64[np.ndarray, "N 3"]
    roles: UInt8[np.ndarray, " N"]
    sums: Float64[np.ndarray, "N 7"]
    """Over all the returns for which each point stands. Colours are sRGB from 0 to 65535."""

    def __len__(self) -> int:
        return len(self.roles)

    def __getitem__(self, rows: Bool[np.ndarray, " N"] | Integer[np.ndarray, " M"]) -> "Points":
        return Points(self.positions[rows], self.roles[rows], self.sums[rows])

    @staticmethod
    def joined(parts: Sequence["Points"]) -> "Points":
        """All points of several sets, in their order."""
        return Points(*(np.concatenate(arrays) for arrays in zip(*(vars(p).values() for p in parts), strict=True)))

    def mean(self, column: int) -> Float64[np.ndarray, " N"]:
        """One column of `sums`, averaged over the returns for which each point stands."""
        return self.sums[:, column] / self.sums[:, COUNT]

    def colours(self) -> Float64[np.ndarray, "N 3"]:
        """Each point's mean colour in sRGB from 0 to 1, or NaN if it has none."""
        coloured = self.sums[:, COLOURED, None]
        return self.sums[:, COLOUR] / np.where(coloured > 0, 65535 * coloured, np.nan)

    def downsampled(self, spacing: float) -> "Points":
        """Keeps each role's point nearest to the middle of each voxel, or on the land of each square. Downsampling
        parts and then their union gives the same as downsampling the whole, so tiles leave no trace."""
        if not len(self):
            return self
        scaled = self.positions / spacing
        scaled[self.roles <= Role.WATER, 2] = 0
        keys, off_middle = voxel_keys(scaled, 1), np.square(scaled - np.floor(scaled) - _MIDDLE).sum(axis=1)
        order = np.lexsort((self.positions[:, 2], off_middle, keys, self.roles))
        firsts = np.flatnonzero(np.diff([keys[order], self.roles[order]], prepend=-1).any(axis=0))
        kept = order[firsts]
        return Points(self.positions[kept], self.roles[kept], np.add.reduceat(self.sums[order], firsts))
