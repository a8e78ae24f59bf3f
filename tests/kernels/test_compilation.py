"""NVRTC compiles every kernel for the GPUs in common use, and keeps all its variables in registers."""

import pytest
from kernel_resources import kernel_resources

from splatad_ns.kernels import backend
from splatad_ns.kernels.pipeline import MAX_CHANNELS

pytest.importorskip("cuda.bindings.nvrtc")

KERNELS = {
    "project": {"cull", "project_forward", "project_backward"},
    "bin": {"bin"},
    "blend": {"blend_forward", "blend_backward"},
    "blend_rays": {"find_hits", "blend_rays_forward", "blend_rays_backward"},
    "ssim": {"ssim_value", "ssim_gradient"},
    "fused_adam": {"adam_step"},
    "motion": {"motion_forward", "motion_backward"},
    "decoder": {"decoder_inputs", "finish_layer", "finish_block", "develop", "develop_backward", "quantise"},
    "training": {"image_errors", "image_terms", "image_loss_backward", "range_errors", "sweep_loss", "reward_discs"}
    | {"lay_discs", "free_shares", "aim_rays", "hide_returns"}
    | {"gather_forward", "gather_backward", "penalise", "adam_steps"},
    "terrain": {"trace_terrain"},
    "shadows": {"cast_splats", "pair_splats", "shade_tiles"},
    "lighting": {"firm_splats", "bilateral", "depth_normals", "despeckle", "unproject", "sky_tolls", "mark_pages"}
    | {"test_shadows", "gather_light", "soften", "show_bulbs", "compose"},
}
ARCHITECTURES = (80, 89, 90, 120)
BLENDS = (("blend", "Camera"), ("blend_rays", "Lidar"))
# Every number of channels takes too long on every architecture.
PROGRAMS = [
    *(((file,), a) for file in ("ssim", "fused_adam", "motion", "decoder", "terrain") for a in ARCHITECTURES),
    *(((file,), a) for file in ("shadows", "lighting") for a in ARCHITECTURES),
    *(((file, sensor), a) for file in ("project", "bin") for sensor in ("Camera", "Lidar") for a in ARCHITECTURES),
    *((("training",), a) for a in ARCHITECTURES),
    *((("project", "LensCamera"), a) for a in ARCHITECTURES),
    *((("blend", "AbsgradCamera", n), a) for n in (3, MAX_CHANNELS) for a in ARCHITECTURES),
    *(((*blend, n), a) for blend in BLENDS for n in (3, MAX_CHANNELS) for a in (80, 89, 120)),
    *(((*blend, n), 90) for blend in BLENDS for n in range(1, MAX_CHANNELS + 1)),
]


@pytest.mark.parametrize(("program", "architecture"), PROGRAMS, ids=str)
def test_every_kernel_compiles_without_spills(program, architecture):
    resources = kernel_resources(backend.cuda_program(*program), architecture)
    assert set(resources) == KERNELS[program[0]]
    for kernel in resources.values():
        assert kernel.spill_bytes == kernel.stack_bytes == 0
        assert 0 < kernel.registers * backend.BLOCK <= 65536
