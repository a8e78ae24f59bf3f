"""The shapes of the Gaussians that a view shows, with the components first."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, Int32
from torch import Tensor

from splatad_ns.kernels.pipeline import Gaussians
from splatad_ns.lighting.frustum import dot


@dataclass(frozen=True)
class Ellipsoids:
    """The rotations and the scales of some Gaussians, each in the frame of its own body."""

    quats: Float[Tensor, "4 M"]
    """Of unit length."""
    scales: Float[Tensor, "3 M"]
    bodies: Int32[Tensor, " M"] | None

    @staticmethod
    def of(gaussians: Gaussians, rows: Int32[Tensor, " M"]) -> "Ellipsoids":
        """Gathers these rows of the Gaussians, with their activations applied."""
        quats, scales = columns(gaussians.quats, rows), columns(gaussians.scales, rows)
        bodies = None if gaussians.body_ids is None else gaussians.body_ids.index_select(0, rows)
        return Ellipsoids(
            quats.mul_(quats.square().sum(dim=0).rsqrt_()), scales.exp_() if gaussians.raw else scales, bodies
        )

    def per_body(self, table: Float[Tensor, "B C"]) -> Float[Tensor, "C M"]:
        """Looks up each Gaussian's body in a table. Without bodies, the first row serves for all."""
        return table[0, :, None] if self.bodies is None else columns(table, self.bodies)

    def to_own_axes(self, vectors: Float[Tensor, "3 M"]) -> Float[Tensor, "3 M"]:
        """Rotates one vector for each Gaussian from its body's frame to its principal axes."""
        return _rotated(vectors, -self.quats[0], self.quats[1:])

    def from_own_axes(self, vectors: Float[Tensor, "3 M"]) -> Float[Tensor, "3 M"]:
        """Rotates one vector for each Gaussian from its principal axes to its body's frame."""
        return _rotated(vectors, self.quats[0], self.quats[1:])


def columns(table: Float[Tensor, "N C"], rows: Int32[Tensor, " M"]) -> Float[Tensor, "C M"]:
    """Gathers rows of a table, and puts their components first."""
    return table.index_select(0, rows).T.contiguous()


def times(matrices: Float[Tensor, "9 M"], vectors: Float[Tensor, "3 M"]) -> Float[Tensor, "3 M"]:
    """Multiplies each vector by its own 3×3 matrix, which is flattened row by row."""
    return torch.stack([dot(row, vectors) for row in matrices.split(3)])


def _rotated(vectors: Tensor, w: Tensor, axis: Tensor) -> Tensor:
    """v + 2 w (a × v) + 2 a × (a × v)"""
    twist = _cross(axis, vectors)
    return _cross(axis, twist).addcmul_(twist, w).mul_(2).add_(vectors)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return torch.stack([(a[i] * b[j]).addcmul_(a[j], b[i], value=-1) for i, j in ((1, 2), (2, 0), (0, 1))])
