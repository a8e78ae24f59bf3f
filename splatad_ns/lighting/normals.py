"""The shapes of the Gaussians that a view shows, and the normals that they or the depth give."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int32
from torch import Tensor
from torch.nn.functional import interpolate, pad

from splatad_ns.kernels.lenses import PixelRays
from splatad_ns.kernels.pipeline import Gaussians
from splatad_ns.kernels.pixels import PixelKernel
from splatad_ns.lighting.frustum import Frustum, dot

FINEST = 400
"""Pixels to a radian, beyond which a smaller image is filtered."""
REACH = 0.03
"""Radians of the view to each side over which the filter smooths."""

_BILATERAL = PixelKernel("lighting", "bilateral", "BilateralArgs")
_DEPTH_NORMALS = PixelKernel("lighting", "depth_normals", "NormalsArgs")
_DESPECKLE = PixelKernel("lighting", "despeckle", "DespeckleArgs")


def filtered_normals(nearness: Float[Tensor, "H W"], camera: Frustum, tolerance: float) -> Float[Tensor, "3 H W"]:
    """The normals of a smoothed image of 1/depth, in the camera's frame. They are not quite of unit length."""
    if (factor := math.ceil(camera.lens.pixels_per_radian / FINEST)) == 1:
        return _filtered(nearness, camera, tolerance)
    small = camera.shrunk(factor)
    fewer = interpolate(nearness[None, None], small.shape, mode="nearest-exact")[0, 0]
    return interpolate(_filtered(fewer, small, tolerance)[None], nearness.shape, mode="bilinear")[0]


def bilateral(nearness: Float[Tensor, "H W"], camera: Frustum, tolerance: float) -> Float[Tensor, "H W"]:
    """An à-trous bilateral filter, from coarse to fine. It leaves a plane as it is, and smooths across no edge."""
    between, smooth, thresholds = nearness.new_empty(3, *nearness.shape).unbind()
    shared = {"thresholds": thresholds, "pixels_per_radian": camera.lens.pixels_per_radian, "tolerance": tolerance}
    for level in reversed(range(max(round(math.log2(max(REACH * camera.lens.pixels_per_radian, 1))), 1) + 1)):
        step = 2**level
        threshold_step = max(step, 4) if level else 0  # the finest level makes do with those of the one before
        _BILATERAL(*smooth.shape, source=nearness, target=between, down=step, threshold_step=threshold_step, **shared)
        _BILATERAL(*smooth.shape, source=between, target=smooth, right=step, **shared)
        nearness = smooth
    return smooth


def from_depth(nearness: Float[Tensor, "H W"], camera: Frustum) -> Float[Tensor, "3 H W"]:
    """The normals of an image of 1/depth, in the camera's frame."""
    normals = nearness.new_empty(3, *camera.shape)
    _DEPTH_NORMALS(*camera.shape, rays=PixelRays.of(camera.lens, nearness.device), nearness=nearness, normals=normals)
    return normals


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
        unit_quats = quats.mul_(quats.square().sum(dim=0).rsqrt_())
        return Ellipsoids(unit_quats, scales.exp_() if gaussians.raw else scales, bodies)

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


def _filtered(nearness: Tensor, camera: Frustum, tolerance: float) -> Tensor:
    """The filter needs neighbours on both sides, so the image's rim takes its normals from further in."""
    speckled = from_depth(bilateral(nearness, camera, tolerance), camera)
    normals = torch.empty_like(speckled)
    _DESPECKLE(*camera.shape, source=speckled, target=normals)
    height, width = nearness.shape
    rim = min(math.ceil(REACH * camera.lens.pixels_per_radian / 2), (min(height, width) - 1) // 2)
    return pad(normals[:, rim : height - rim, rim : width - rim], (rim,) * 4, mode="replicate")


def _rotated(vectors: Tensor, w: Tensor, axis: Tensor) -> Tensor:
    """v + 2 w (a × v) + 2 a × (a × v)"""
    twist = _cross(axis, vectors)
    return _cross(axis, twist).addcmul_(twist, w).mul_(2).add_(vectors)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return torch.stack([(a[i] * b[j]).addcmul_(a[j], b[i], value=-1) for i, j in ((1, 2), (2, 0), (0, 1))])
