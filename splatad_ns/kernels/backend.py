"""Runs a kernel on the device that holds its tensors."""

import ctypes
import functools
import importlib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from splatad_ns.kernels import driver
from splatad_ns.kernels.arguments import layout_assertions
from splatad_ns.kernels.nvrtc import Program

SOURCES = Path(__file__).parent / "csrc"
BLOCK = 256
"""Threads in a CUDA block, and the most rays in a tile."""
WARP = 32
HUGE_PAGE = 2**21

_ASSERTIONS = layout_assertions()


def uses_cuda(device: torch.device) -> bool:
    """Whether tensors on this device go to the CUDA kernels. The tests' emulator replaces it."""
    return device.type == "cuda"


_chosen_builds: list[str] = []


def cpu_kernels() -> ModuleType:
    """The build with the widest vectors that this processor has, outside `cpu_build`."""
    return _build(_chosen_builds[-1] if _chosen_builds else _widest_build())


@contextmanager
def cpu_build(name: str) -> Iterator[None]:
    """Runs the CPU kernels inside it in a narrower build: `scalar`, `portable` or `avx2`."""
    _chosen_builds.append(name)
    try:
        yield
    finally:
        _chosen_builds.pop()


def name(device: torch.device) -> str:
    """The name of the build that runs on a device, such as `cuda` or `avx2`."""
    return "cuda" if uses_cuda(device) else cpu_kernels().__name__.rpartition("_")[2]


@functools.cache
def _build(name: str) -> ModuleType:
    return importlib.import_module(f"splatad_ns.kernels._cpu_{name}")


@functools.cache
def _widest_build() -> str:
    return _build("portable").widest_build()


def paged(fresh: Tensor) -> Tensor:
    """Asks for huge pages behind a large CPU tensor that has not been written yet."""
    if fresh.is_cpu and fresh.nbytes > HUGE_PAGE:
        _build("portable").prefer_huge_pages(fresh.data_ptr(), fresh.nbytes)
    return fresh


def aligned(array: Tensor) -> Tensor:
    """Copies an array unless it starts on a multiple of 16 bytes, as the CUDA kernels' wide reads need."""
    return array.clone() if array.data_ptr() % 16 else array


def operator(name: str, fake: Callable[..., Any], mutates: Collection[str] = ()) -> Callable[[Callable[..., Any]], Any]:
    """Registers a function as `torch.ops.splatad.name`, with no gradient of its own. `torch.library.custom_op` does
    the same, but its checks take longer at each call than many of our kernels do on a GPU."""

    def register(function: Callable[..., Any]) -> Any:
        torch.library.define(f"splatad::{name}", torch.library.infer_schema(function, mutates_args=mutates))
        torch.library.impl(f"splatad::{name}", ("cpu", "cuda"), function)
        torch.library.register_fake(f"splatad::{name}", fake)
        return getattr(torch.ops.splatad, name).default

    return register


def cuda_program(file: str, sensor: str | None = None, channels: int | None = None) -> Program:
    """The program of csrc/cuda/`file`.cu. Only blending is compiled for its channels."""
    return _program(SOURCES, file, SENSOR=sensor, CHANNELS=channels)


@functools.cache
def _program(sources: Path, file: str, **defines: object) -> Program:
    given = tuple((name, str(value)) for name, value in defines.items() if value is not None)
    return Program(sources / "cuda" / f"{file}.cu", given, _ASSERTIONS)


def run(
    program: Program, kernel: str, arguments: ctypes.Structure, items: int, device: torch.device, block: int = BLOCK
) -> None:
    """Launch a CUDA kernel with a thread for each of `items`, or call its CPU twin of the same name."""
    if not uses_cuda(device):
        run_on_cpu(dict(program.defines).get("SENSOR"), kernel, arguments)
    elif items:  # the driver refuses an empty grid
        blocks = -(-items // block)
        driver.launch(program, kernel, arguments, grid=(blocks, 1, 1), block=(block, 1, 1), device=device)


def run_on_cpu(sensor: str | None, kernel: str, arguments: ctypes.Structure) -> object:
    """Calls a CPU kernel on as many threads as PyTorch uses, and returns what it allocated, if anything."""
    kernels = getattr(cpu_kernels(), sensor) if sensor else cpu_kernels()
    return getattr(kernels, kernel)(bytes(arguments), torch.get_num_threads())
