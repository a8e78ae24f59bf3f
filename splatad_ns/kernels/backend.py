"""Runs a kernel on the device that holds its tensors."""

import ctypes
import functools
import importlib
from pathlib import Path
from types import ModuleType

import torch

from splatad_ns.kernels import driver
from splatad_ns.kernels.arguments import layout_assertions
from splatad_ns.kernels.nvrtc import Program

SOURCES = Path(__file__).parent / "csrc"
BLOCK = 256
"""Threads in a CUDA block, and rays in a tile."""

_ASSERTIONS = layout_assertions()


def uses_cuda(device: torch.device) -> bool:
    return device.type == "cuda"


@functools.cache
def cpu_kernels() -> ModuleType:
    """The build with the widest vectors that this processor has."""
    widest = importlib.import_module("splatad_ns.kernels._cpu_portable").widest_build()
    return importlib.import_module(f"splatad_ns.kernels._cpu_{widest}")


def cuda_program(stage: str, sensor: str, channels: int | None = None) -> Program:
    defines = (("SENSOR", sensor), *([] if channels is None else [("CHANNELS", str(channels))]))
    return Program(SOURCES / "cuda" / f"{stage}.cu", defines, _ASSERTIONS)


def run(program: Program, kernel: str, arguments: ctypes.Structure, items: int, device: torch.device) -> None:
    """Launch a CUDA kernel with a thread for each of `items`, or call its CPU twin of the same name."""
    if uses_cuda(device):
        driver.launch(program, kernel, arguments, blocks=-(-items // BLOCK), threads=BLOCK, device=device)
    else:
        run_on_cpu(dict(program.defines)["SENSOR"], kernel, arguments)


def run_on_cpu(sensor: str, kernel: str, arguments: ctypes.Structure) -> object:
    return getattr(getattr(cpu_kernels(), sensor), kernel)(bytes(arguments), torch.get_num_threads())
