"""How pedestrians and cyclists change shape: a lattice of offsets in each one's box, at each of the actors' knots."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float, Int32, Int64
from torch import Tensor, nn

from splatad_ns.drive.log import Track
from splatad_ns.geometry.splines import locate
from splatad_ns.kernels.penalties import Penalty
from splatad_ns.kernels.pipeline import CHUNK, Gaussians
from splatad_ns.scene.kept import kept
from splatad_ns.scene.part import Part, Regularisers

LATTICE = (6, 3, 4)
"""Nodes along a box's height, width and length."""
NARROWEST_CAR = 1.3
"""Metres."""
CATMULL_ROM = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
"""The weights of four successive knots, by the power of the time since the second."""


def changes_shape(track: Track) -> bool:
    """Whether a moving object deforms. Datasets count riders as rigid, so all that is narrower than a car does."""
    return track.deformable or track.size[1] < NARROWEST_CAR


class Skinning(NamedTuple):
    """The Gaussians that deform, and the lattice of each. Lists, since picking by a mask would wait for the device."""

    rows: Int64[Tensor, " S"]
    lattices: Int64[Tensor, " S"]


class Deformation(Part):
    """Offsets are trilinear in space and a Catmull-Rom spline in time, whose slope is the Gaussians' own velocity."""

    rate = "deformation"
    lattice_of_body: Int64[Tensor, " B"]
    sizes: Float[Tensor, "A 3"]
    rows: Int64[Tensor, " S"]
    lattices: Int64[Tensor, " S"]

    def __init__(self, actors: Sequence[Track], knots: np.ndarray, body_ids: Int32[Tensor, " N"]) -> None:
        super().__init__()
        self.knots = knots
        soft = torch.tensor([False, *map(changes_shape, actors)])
        sizes = torch.tensor([track.size for track in actors if changes_shape(track)], dtype=torch.float32)
        self.register_buffer("lattice_of_body", (soft.cumsum(0) - 1).where(soft, -1), persistent=False)
        self.register_buffer("sizes", sizes, persistent=False)
        self.offsets = nn.Parameter(torch.zeros(len(knots), 3, len(sizes), *LATTICE))
        self.follow(body_ids)

    def follow(self, body_ids: Int32[Tensor, " N"]) -> None:
        """Call when the scene's Gaussians have been added to, removed or reordered."""
        for name, values in self.bind(body_ids)._asdict().items():
            self.register_buffer(name, values, persistent=False)

    def bind(self, body_ids: Int32[Tensor, " N"], originals: Sequence[int] = ()) -> Skinning:
        """Assigns Gaussians to lattices. Each body beyond the scene's own deforms like its entry of `originals`."""
        lattices = torch.cat([self.lattice_of_body, self.lattice_of_body[list(originals)]])[body_ids.long()]
        rows = (lattices >= 0).nonzero()[:, 0]
        return Skinning(rows, lattices[rows])

    def forward(self, gaussians: Gaussians, time: float, skinning: Skinning | None = None) -> Gaussians:
        """The Gaussians in the shapes of that time. Others than the scene's own come with their `skinning`."""
        rows, lattices = skinning or (self.rows, self.lattices)
        means = gaussians.means.detach() if gaussians.means.requires_grad else gaussians.means
        grid = kept(_places, means, rows, lattices, self.sizes)
        volume = self._at(time).flatten(1, 2)
        sampled = nn.functional.grid_sample(volume[None], grid[None, None, None], align_corners=True)
        offsets, velocities = sampled.view(6, -1).T.split(3, dim=1)
        return replace(
            gaussians,
            means=gaussians.means.index_add(0, rows, offsets),
            velocities=torch.zeros_like(gaussians.means).index_add_(0, rows, velocities),
            chunks=None if gaussians.chunks is None else kept(_unbounded, gaussians.chunks, rows),
            chunks_skip_moving=True,
        )

    def penalties(self, sensor: int, time: float) -> Regularisers:
        """The mean square of the offsets, and of their changes from node to node and from knot to knot, in m²."""
        return {"deformation": [Penalty(self.offsets, square=1.0, smooth_along=(0, 3, 4, 5))]}

    def _at(self, time: float) -> Float[Tensor, "6 A Z Y X"]:
        """Offsets, then velocities. Beyond the knots the shape stays as it last was."""
        k, share = (each.item() for each in locate(self.knots, time))
        u = min(max(share, 0.0), 1.0)
        per_second = (u == share) / float(self.knots[k + 1] - self.knots[k])
        weights = np.array([[1, u, u**2, u**3], per_second * np.array([0, 1, 2 * u, 3 * u**2])]) @ CATMULL_ROM
        by_knot = np.zeros((len(self.knots), 2), np.float32)
        np.add.at(by_knot, np.clip(k + np.arange(-1, 3), 0, len(self.knots) - 1), weights.T)
        first = max(k - 1, 0)
        near = self.offsets[first : k + 3]
        weighted = torch.from_numpy(by_knot[first : k + 3].T).to(near, non_blocking=True) @ near.flatten(1)
        return weighted.view(6, *near.shape[2:])


def _places(means: Tensor, rows: Tensor, lattices: Tensor, sizes: Tensor) -> Float[Tensor, "S 3"]:
    """Where Gaussians lie, from -1 to 1, in one volume in which the lattices are stacked in height."""
    per_metre, middles, halves = kept(_stacking, lattices, sizes)
    return middles.addcmul(halves, means.index_select(0, rows).mul_(per_metre).clamp_(-1, 1))


def _stacking(lattices: Int64[Tensor, " S"], sizes: Float[Tensor, "A 3"]) -> tuple[Tensor, Tensor, Tensor]:
    gaps = len(sizes) * LATTICE[0] - 1
    half = (LATTICE[0] - 1) / gaps
    middles = nn.functional.pad((lattices * (2 * LATTICE[0] / gaps) + (half - 1))[:, None], (2, 0))
    halves = torch.tensor([1, 1, half]).to(sizes.device, non_blocking=True)
    return 2 / sizes.index_select(0, lattices), middles, halves


def _unbounded(chunks: Float[Tensor, "chunks 7"], rows: Int64[Tensor, " S"]) -> Float[Tensor, "chunks 7"]:
    """Marks the chunks in which a Gaussian moves."""
    return torch.column_stack([chunks[:, :-1], chunks[:, -1].index_fill(0, rows // CHUNK, -1)])
