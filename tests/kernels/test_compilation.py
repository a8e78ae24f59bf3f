"""NVRTC compiles every kernel for the GPUs in common use, and keeps all its variables in registers."""

import pytest
from kernel_resources import kernel_resources

from splatad_ns.kernels import backend
from splatad_ns.kernels.pipeline import MAX_CHANNELS
from splatad_ns.kernels.rays import GPU_TILE

pytest.importorskip("cuda.bindings.nvrtc")

KERNELS = {
    "project": {"cull", "project_forward", "project_backward"},
    "bin": {"bin"},
    "blend": {"blend_forward", "blend_backward"},
    "ssim": {"ssim_value", "ssim_gradient"},
    "fused_adam": {"adam_step"},
    "motion": {"motion_forward", "motion_backward"},
    "decoder": {"decoder_inputs", "finish_layer", "develop", "develop_backward", "quantise"},
    "terrain": {"trace_terrain"},
}
ARCHITECTURES = (80, 89, 90, 120)
TILES = (("Camera", backend.BLOCK), ("Lidar", GPU_TILE))
# Every number of channels takes too long on every architecture.
PROGRAMS = [
    *(((file,), a) for file in ("ssim", "fused_adam", "motion", "decoder", "terrain") for a in ARCHITECTURES),
    *(((file, sensor), a) for file in ("project", "bin") for sensor, _ in TILES for a in ARCHITECTURES),
    *((("project", "LensCamera"), a) for a in ARCHITECTURES),
    *((("blend", "AbsgradCamera", n), a) for n in (3, MAX_CHANNELS) for a in ARCHITECTURES),
    *((("blend", sensor, n, rays), a) for sensor, rays in TILES for n in (3, MAX_CHANNELS) for a in (80, 89, 120)),
    *((("blend", sensor, n, rays), 90) for sensor, rays in TILES for n in range(1, MAX_CHANNELS + 1)),
    (("blend", "Lidar", MAX_CHANNELS, backend.BLOCK), 90),  # rays that were tiled on the CPU
]


@pytest.mark.parametrize(("program", "architecture"), PROGRAMS, ids=str)
def test_every_kernel_compiles_without_spills(program, architecture):
    resources = kernel_resources(backend.cuda_program(*program), architecture)
    assert set(resources) == KERNELS[program[0]]
    for kernel in resources.values():
        assert kernel.spill_bytes == kernel.stack_bytes == 0
        assert 0 < kernel.registers * backend.BLOCK <= 65536
