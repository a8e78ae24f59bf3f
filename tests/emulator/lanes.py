"""Runs a sweep's blending in the emulator, and counts how full and how evenly loaded its warps are."""

from collections import Counter
from dataclasses import dataclass
from unittest import mock

import torch

from emulator.routing import counted, emulated
from splatad_ns.benchmark import work
from splatad_ns.drive.log import DriveLog
from splatad_ns.kernels import ops
from splatad_ns.kernels.pipeline import project
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.scene import Scene


@dataclass(frozen=True)
class KernelCounts:
    """Of one launch."""

    warps: int
    operations: int
    """Shuffles and votes."""
    busiest_over_mean: float
    """Of the warps' operations."""
    rounds: int
    """Times that a warp works out alphas, however few of its lanes have a splat to blend."""
    most_rounds_over_mean: float
    atomics: int

    @staticmethod
    def of(counts: Counter[str]) -> "KernelCounts":
        warps, operations, rounds = counts["warps"], counts["shuffles"] + counts["votes"], counts["rounds"]
        busiest, most_rounds = counts["busiest warp"] * warps, counts["most rounds"] * warps
        return KernelCounts(
            warps, operations, busiest / max(operations, 1), rounds, most_rounds / max(rounds, 1), counts["atomics"]
        )


@dataclass(frozen=True)
class SweepCounts:
    pairs: int
    """Of a splat and a tile."""
    blends: int
    """Splats that reach 1/255 on a ray before it stops, over all rays. PyTorch counts them, not the kernels."""
    kernels: dict[str, KernelCounts]


@torch.no_grad()
def count_sweep(scene: Scene, log: DriveLog) -> SweepCounts:
    """Blends the log's one sweep both ways. Only that is emulated: the CPU's kernels project and bin."""
    (sweep,) = log.sweeps
    with emulated():  # for a GPU's size of tile
        view = scene.lidar_view(LidarRays.of(sweep.sensor, sweep.load(), scene.device))
    _, bodies = scene.pose(scene.rig.viewpoint(sweep.sensor.name, sweep.time), moving=True)
    gaussians = scene.gaussians.tensors()
    splats = project(gaussians, bodies, view)
    with mock.patch.object(work, "SAMPLED_TILES", view.rows * view.columns):
        needed = work.Work.of(splats, view, gaussians.features.shape[1])

    offsets, lists = ops.bin_splats(*view.operands(), splats.records)
    inputs = [splats.records, gaussians.features.detach(), splats.ids, offsets, lists, None, None]
    with emulated():
        with counted() as forward:
            blended, sums, stops = ops.blend_forward(*view.operands(), inputs, view.ray_count)
        with counted() as backward:
            ops.blend_backward(*view.operands(), inputs, [sums, stops, torch.ones_like(blended), torch.ones_like(sums)])
    kernels = {name: KernelCounts.of(counts) for name, counts in (forward | backward).items()}
    return SweepCounts(needed.pairs, round(needed.contributions_per_ray * needed.rays), kernels)
