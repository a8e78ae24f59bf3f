"""Writes just past the end of a tensor, from a kernel that is named, compiled and launched as ours are."""

import ctypes
import tempfile
from pathlib import Path

import torch

from splatad_ns.kernels import driver
from splatad_ns.kernels.nvrtc import Program

COUNT = 1024
SOURCE = """
struct Arguments { float* values; };
extern "C" __global__ void blend_forward(const Arguments arguments) { arguments.values[threadIdx.x + 1] = 1; }
"""


class Arguments(ctypes.Structure):
    _fields_ = (("values", ctypes.c_void_p),)


def write_ones_after_the_first(values: torch.Tensor) -> None:
    """Writes 1,024 ones from the second element on, which overruns a tensor of that length."""
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder) / "overrun.cu").write_text(SOURCE)
        arguments = Arguments(values.data_ptr())
        driver.launch(
            Program(source), "blend_forward", arguments, grid=(1, 1, 1), block=(COUNT, 1, 1), device=values.device
        )


if __name__ == "__main__":
    write_ones_after_the_first(torch.zeros(COUNT, device="cuda"))
    torch.cuda.synchronize()
