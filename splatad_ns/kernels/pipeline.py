"""Project, bin and blend: the pipeline that cameras and lidars share, with its gradients.

Only what could send a kernel outside its memory is checked here: lengths, dtypes and devices. `rasterization` and
`lidar_rasterization` check the rest.
"""

import math
from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Bool, Float, Int32
from torch import Tensor
from torch.autograd.function import once_differentiable

from splatad_ns.geometry.motion import MOTION_FLOATS, Motion
from splatad_ns.kernels import checks, ops
from splatad_ns.kernels.arguments import CUTOFF
from splatad_ns.kernels.motion import raised
from splatad_ns.kernels.profiling import profiled
from splatad_ns.kernels.views import View

MAX_CHANNELS = 16
"""Channels blended in one pass."""
CHUNK = 256
"""Gaussians in a run."""


@dataclass(frozen=True)
class Gaussians:
    """Gaussians, each in the frame of the rigid body that carries it."""

    means: Float[Tensor, "N 3"]
    quats: Float[Tensor, "N 4"]
    scales: Float[Tensor, "N 3"]
    opacities: Float[Tensor, " N"]
    features: Float[Tensor, "N D"]
    velocities: Float[Tensor, "N 3"] | None = None
    body_ids: Int32[Tensor, " N"] | None = None
    """Without them, all Gaussians belong to body 0."""
    raw: bool = False
    """Whether scales are logarithms and opacities logits."""
    chunks: Float[Tensor, "chunks 7"] | None = None
    """From `bound_chunks`, for Gaussians that have not changed since and have no velocities of their own."""
    chunks_skip_moving: bool = False
    """Whether each chunk in which a Gaussian has a velocity is marked as unbounded, so that the others still hold."""


@dataclass(frozen=True)
class Bodies:
    """Rigid bodies as the sensor sees them: a point at q in its frame moves at linear + angular × q."""

    motion: Motion
    present: Bool[Tensor, " B"] | None = None


@dataclass(frozen=True)
class Splats:
    """The Gaussians that a view shows, projected. A lidar can show one Gaussian twice."""

    ids: Int32[Tensor, "M 2"]
    """The Gaussian, and the revolution of the lidar."""
    records: Float[Tensor, "M floats"]
    """`arguments.py` names the columns."""
    gaussian_count: int
    """How many Gaussians were projected."""

    @property
    def gaussian_ids(self) -> Int32[Tensor, " M"]:
        return self.ids[:, 0]

    @property
    def drawn(self) -> Bool[Tensor, " M"]:
        return self.records[:, CUTOFF] >= 0


@dataclass(frozen=True)
class Blended:
    """What each ray met. Depth is z for a camera, and range for a fisheye or a lidar."""

    features: Float[Tensor, "R D"]
    alpha: Float[Tensor, " R"]
    expected_depth: Float[Tensor, " R"]
    """Σ wᵢ dᵢ, not divided by alpha."""
    crossing_depth: Float[Tensor, " R"]
    """The depth at which alpha reaches a half; 0 if it never does."""
    line_of_sight: Float[Tensor, " R"]
    """Σ αᵢ over the Gaussians whose centres lie within the ray's clear range."""
    agreement: Float[Tensor, " R"]
    """Σ wᵢ · 0.4 / (0.4 + |dᵢ − the ray's measured range|)"""

    @property
    def mean_depth(self) -> Float[Tensor, " R"]:
        return self.expected_depth / self.alpha.clamp(min=1e-10)

    @property
    def median_depth(self) -> Float[Tensor, " R"]:
        return torch.where(self.crossing_depth != 0, self.crossing_depth, self.mean_depth)


def project(gaussians: Gaussians, bodies: Bodies, view: View) -> Splats:
    """Poses the Gaussians, culls those that the view cannot show, and projects the rest to splats."""
    tensors = checks.Tensors()
    tensors.gaussians(gaussians.means, gaussians.quats, gaussians.scales, gaussians.opacities, gaussians.velocities)
    tensors.require("features", gaussians.features, "N", "D")
    tensors.allow("body_ids", gaussians.body_ids, "N", dtype=torch.int32)
    chunks = gaussians.chunks if gaussians.velocities is None or gaussians.chunks_skip_moving else None
    tensors.allow("chunks", chunks, -(-gaussians.means.shape[0] // CHUNK), 7)
    tensors.require("bodies", bodies.motion.table, "B", MOTION_FLOATS)
    tensors.allow("present", bodies.present, "B", dtype=torch.bool)
    for array in view.arrays:
        tensors.place("view", array)

    with profiled("pose"):
        motion = bodies.motion if view.origin_height is None else raised(bodies.motion, view.origin_height)
    named = vars(gaussians) | {"bodies": motion.table, "present": bodies.present}
    arrays = [_contiguous(named[name]) for name in ops.GAUSSIAN_ARRAYS]
    with profiled("cull"), torch.no_grad():
        ids = ops.cull(*view.operands(), arrays, gaussians.raw, gaussians.features.contiguous(), _contiguous(chunks))
    with profiled("project"):
        return Splats(ids, _Project.apply(view, gaussians.raw, ids, *arrays), gaussians.means.shape[0])


@torch.no_grad()
def bound_chunks(
    means: Float[Tensor, "N 3"], log_scales: Float[Tensor, "N 3"], body_ids: Int32[Tensor, " N"]
) -> Float[Tensor, "chunks 7"]:
    """Bounds each run by a `Chunk` of csrc/math/records.h, for opacities up to 1. The bounds hold in any order, but
    save time only if neighbours in memory are neighbours in space. A run that is not finite is never skipped."""
    rows = torch.arange(math.ceil(len(means) / CHUNK) * CHUNK, device=means.device).clamp(max=len(means) - 1)
    points, bodies = means[rows].view(-1, CHUNK, 3), body_ids[rows].view(-1, CHUNK)
    centres = (points.amin(dim=1) + points.amax(dim=1)) / 2
    radii = (points - centres[:, None]).norm(dim=2).amax(dim=1)
    sigmas = log_scales.amax(dim=1)[rows].view(-1, CHUNK).amax(dim=1).exp()
    bounded = (bodies == bodies[:, :1]).all(dim=1) & (radii + sigmas).isfinite()
    reaches = torch.full_like(radii, math.sqrt(2 * math.log(255)))
    return torch.column_stack([centres, radii, sigmas, reaches, bodies[:, 0].where(bounded, -1)])


def blend(
    splats: Splats,
    features: Float[Tensor, "N D"],
    view: View,
    clear_ranges: Float[Tensor, " R"] | None = None,
    measured_ranges: Float[Tensor, " R"] | None = None,
) -> Blended:
    """Bins splats into tiles and alpha-blends them along each ray. `features` has a row for each Gaussian."""
    tensors = checks.Tensors()
    tensors.place("splats", splats.records)
    tensors.require("features", features, splats.gaussian_count, "D")
    tensors.allow("clear_ranges", clear_ranges, view.ray_count)
    tensors.allow("measured_ranges", measured_ranges, view.ray_count)

    records = splats.records.contiguous()
    with profiled("bin"):
        offsets, lists = ops.bin_splats(*view.operands(), records.detach())
    with profiled("blend"):
        shared = splats.ids, offsets, lists, _contiguous(clear_ranges), _contiguous(measured_ranges)
        parts = features.split(MAX_CHANNELS, dim=1) if features.shape[1] > MAX_CHANNELS else (features,)
        channels, sums = zip(*(_Blend.apply(view, records, part.contiguous(), *shared) for part in parts), strict=True)
        blended = channels[0] if len(channels) == 1 else torch.cat(channels, dim=1)
    transmittance, *others = sums[0].unbind(dim=1)
    return Blended(blended, 1 - transmittance, *others)


def _contiguous(array: Tensor | None) -> Tensor | None:
    return None if array is None else array.contiguous()


def _padded(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
    """The gradients of a function's first inputs, and `None` for each of the others."""
    return gradients + (None,) * (len(ctx.needs_input_grad) - len(gradients))


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, view: View, raw: bool, ids: Tensor, *arrays: Any) -> Tensor:
        splats = ops.project_forward(*view.operands(), list(arrays), raw, ids)
        ctx.view, ctx.raw = view, raw
        ctx.save_for_backward(ids, splats, *arrays)
        return splats

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_splats: Tensor) -> tuple[Tensor | None, ...]:
        ids, splats, *arrays = ctx.saved_tensors
        gradients = ops.project_backward(*ctx.view.operands(), arrays, ctx.raw, ids, splats, v_splats.contiguous())
        return _padded(ctx, None, None, None, *gradients)


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, view: View, *inputs: Any) -> tuple[Tensor, Tensor]:
        blended, sums, stops = ops.blend_forward(*view.operands(), list(inputs), view.ray_count)
        ctx.view = view
        ctx.save_for_backward(sums, stops, *inputs)
        return blended, sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, v_blended: Tensor, v_sums: Tensor) -> tuple[Tensor | None, ...]:
        sums, stops, *inputs = ctx.saved_tensors
        outputs = [sums, stops, v_blended.contiguous(), v_sums.contiguous()]
        return _padded(ctx, None, *ops.blend_backward(*ctx.view.operands(), inputs, outputs, ctx.view.absgrad))
