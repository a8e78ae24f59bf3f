"""The shapes of the Gaussians that a view shows, and the normals that they or the depth give."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from jaxtyping import Float, Int32
from torch import Tensor
from torch.nn.functional import interpolate, pad

from splatad_ns.kernels.pipeline import Gaussians
from splatad_ns.lighting.frustum import Frustum, dot, unit
from splatad_ns.sensors import Pinhole

FINEST = 400
"""Pixels to a radian, beyond which a smaller image is filtered."""
REACH = 0.03
"""Radians of the view to each side over which the filter smooths."""
BUMP, STEEPEST = 4.0, 0.12
"""A step is an edge if it is so many tolerances high, across the surface, or this share of the depth."""
NOISE = 0.01
"""A step below this share of the depth is never one."""


def filtered_normals(nearness: Float[Tensor, "H W"], camera: Frustum, tolerance: float) -> Float[Tensor, "3 H W"]:
    """The normals of a smoothed image of 1/depth, in the camera's frame. They are not quite of unit length."""
    if (factor := math.ceil(camera.lens.pixels_per_radian / FINEST)) == 1:
        return _filtered(nearness, camera, tolerance)
    small = camera.shrunk(factor)
    fewer = interpolate(nearness[None, None], small.shape, mode="nearest-exact")[0, 0]
    return interpolate(_filtered(fewer, small, tolerance)[None], nearness.shape, mode="bilinear")[0]


def bilateral(nearness: Float[Tensor, "H W"], camera: Frustum, tolerance: float) -> Float[Tensor, "H W"]:
    """An à-trous bilateral filter, from coarse to fine. Opposite neighbours are weighed together, by how far their
    mean lies from the middle pixel, so a plane stays just as it is and nothing is smoothed across an edge."""
    smooth = nearness.clone()
    for level in reversed(range(max(round(math.log2(max(REACH * camera.lens.pixels_per_radian, 1))), 1) + 1)):
        step = 2**level
        if level:  # the finest level makes do with that of the one before
            threshold = _edge_threshold(smooth, camera, tolerance, max(step, 4))
        for (before, middle, after), (_, edge, _) in zip(triples(smooth, step), triples(threshold, step), strict=True):
            pull = (before + after).mul_(0.5).sub_(middle)
            weight = pull.div(edge).square_().neg_().add_(1).clamp_(min=0)
            middle.addcmul_(pull, weight.square_(), value=0.6)
    return smooth


def from_depth(nearness: Float[Tensor, "H W"], camera: Frustum) -> Float[Tensor, "3 H W"]:
    """The normals in the camera's frame. On the plane n·p = −1, nearness is −n·ray, so it and its two slopes give n."""
    (x, y, z), per_column, per_row = camera.grid(nearness.device), _slope(nearness, 1), _slope(nearness, 0)
    if isinstance(camera.lens, Pinhole):
        across, down = camera.lens.ray_gradient(per_column, per_row)
        ahead = (nearness + 1e-12).addcmul_(across, x, value=-1).addcmul_(down, y, value=-1)
        return unit(torch.stack([across, down, ahead])).neg_()
    rays = torch.stack([x, y, z])
    right, below = _slope(rays, 2), _slope(rays, 1)
    normals = _cross(below, rays).mul_(per_column).addcmul_(_cross(rays, right), per_row)
    return unit(normals.addcmul_(_cross(right, below), nearness + 1e-6)).neg_()


def triples(image: Tensor, step: int, axes: tuple[int, int] = (-2, -1)) -> Iterator[list[Tensor]]:
    """For each axis that is long enough, views of the pixels `step` before, at and `step` after each inner one."""
    for axis in axes:
        if (length := image.shape[axis] - 2 * step) > 0:
            yield [image.narrow(axis, k * step, length) for k in range(3)]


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
    normals = from_depth(bilateral(nearness, camera, tolerance), camera)
    for before, middle, after in triples(normals, 1, axes=(-1, -2)):  # a median of three takes out speckles
        middle.clamp_(before.minimum(after), before.maximum(after))
    height, width = nearness.shape
    rim = min(math.ceil(REACH * camera.lens.pixels_per_radian / 2), (min(height, width) - 1) // 2)
    return pad(normals[:, rim : height - rim, rim : width - rim], (rim,) * 4, mode="replicate")


def _edge_threshold(nearness: Tensor, camera: Frustum, tolerance: float, step: int) -> Tensor:
    """A bump of height h on a plane at distance d changes nearness by the share h / d, and 1 / d is about the sum of
    nearness and its slopes."""
    wide, (height, width) = pad(nearness[None], (step,) * 4, mode="replicate")[0], nearness.shape
    across = (wide[step : step + height, 2 * step :] - wide[step : step + height, :width]).abs_()
    down = (wide[2 * step :, step : step + width] - wide[:height, step : step + width]).abs_()
    slopes = across.add_(down).mul_(camera.lens.pixels_per_radian / (2 * step))
    share = slopes.add_(nearness).mul_(BUMP * tolerance).add_(NOISE)
    return share.clamp_(max=STEEPEST).mul_(nearness).add_(1e-20)


def _slope(image: Tensor, axis: int) -> Tensor:
    """Towards the neighbour that differs less, since the other may lie across an edge."""
    if image.shape[axis] < 2:
        return torch.zeros_like(image)
    steps = image.diff(dim=axis)
    steps = torch.cat([steps.narrow(axis, 0, 1), steps, steps.narrow(axis, -1, 1)], dim=axis)
    before, after = (steps.narrow(axis, k, image.shape[axis]) for k in range(2))
    return before.lerp(after, before.abs().gt_(after.abs()))


def _rotated(vectors: Tensor, w: Tensor, axis: Tensor) -> Tensor:
    """v + 2 w (a × v) + 2 a × (a × v)"""
    twist = _cross(axis, vectors)
    return _cross(axis, twist).addcmul_(twist, w).mul_(2).add_(vectors)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return torch.stack([(a[i] * b[j]).addcmul_(a[j], b[i], value=-1) for i, j in ((1, 2), (2, 0), (0, 1))])
