"""NVRTC compiles every kernel for the cards in common use, and keeps all its variables in registers."""

import pytest

from splatad_ns.kernels import backend, nvrtc
from splatad_ns.kernels.pipeline import MAX_CHANNELS

pytest.importorskip("cuda.bindings.nvrtc")

KERNELS = {
    "project": {"cull", "project_forward", "project_backward"},
    "bin": {"bin"},
    "blend": {"blend_forward", "blend_backward"},
}
# Every number of channels takes too long on every architecture.
PROGRAMS = [
    *((stage, None, architecture) for stage in ("project", "bin") for architecture in (80, 89, 90, 120)),
    *(("blend", channels, architecture) for channels in (3, MAX_CHANNELS) for architecture in (80, 89, 120)),
    *(("blend", channels, 90) for channels in range(1, MAX_CHANNELS + 1)),
]


@pytest.mark.parametrize("sensor", ["Camera", "Lidar"])
@pytest.mark.parametrize(("stage", "channels", "architecture"), PROGRAMS)
def test_every_kernel_compiles_without_spills(stage, channels, sensor, architecture):
    resources = nvrtc.kernel_resources(backend.cuda_program(stage, sensor, channels), architecture)
    assert set(resources) == KERNELS[stage]
    for kernel in resources.values():
        assert kernel.spill_bytes == kernel.stack_bytes == 0
        assert 0 < kernel.registers * backend.BLOCK <= 65536
