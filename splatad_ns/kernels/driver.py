"""Loads compiled programs and launches their kernels in PyTorch's context, on PyTorch's current stream."""

import ctypes
import functools
from types import ModuleType
from typing import Any

import torch

from splatad_ns.kernels import nvrtc
from splatad_ns.kernels.nvrtc import Program

# PyTorch's default stream has the handle 0, which cuda-bindings can be configured to read as a per-thread stream.
_LEGACY_STREAM = 1


class CudaError(RuntimeError):
    """The CUDA driver refused a call."""


def launch(
    program: Program,
    kernel: str,
    arguments: ctypes.Structure,
    *,
    grid: tuple[int, int, int],
    block: tuple[int, int, int],
    device: torch.device,
    shared_bytes: int = 0,
) -> None:
    """Queues `kernel(arguments)`, compiling it on first use. The struct is copied before this returns."""
    cuda = _bindings()
    index = device_index(device)
    stream = current_stream(index) or _LEGACY_STREAM
    # The thread may have another GPU's context, or none, as autograd's has. Pushing and popping serves both, and
    # leaves PyTorch's current device alone.
    _check(cuda.cuCtxPushCurrent(_primary_context(index)), "entering PyTorch's context")
    try:
        function = _function(program, kernel, index)
        parameters = ((arguments,), (None,))  # values and their types; a struct needs no type
        result = cuda.cuLaunchKernel(function, *grid, *block, shared_bytes, stream, parameters, 0)
        if result[0] != 0:
            raise _error(result[0], f"launching {kernel} of {program.source.name} on {grid} blocks of {block} threads")
    finally:
        cuda.cuCtxPopCurrent()


def version() -> str:
    """The newest CUDA that the installed driver serves."""
    number = _check(_bindings().cuDriverGetVersion(), "asking for the driver's version")
    return f"{number // 1000}.{number % 1000 // 10}"


def device_index(device: torch.device) -> int:
    """The GPU's ordinal, which PyTorch and the driver share."""
    if device.type != "cuda":
        raise ValueError(f"device must be a CUDA device, not {device}")
    return torch.cuda.current_device() if device.index is None else device.index


def current_stream(index: int) -> int:
    """The handle of the calling thread's current stream on a GPU."""
    return torch.cuda.current_stream(index).cuda_stream


@functools.cache
def _function(program: Program, kernel: str, index: int) -> Any:
    result = _bindings().cuModuleGetFunction(_module(program, index), kernel.encode())
    return _check(result, f"finding {kernel} in {program.source.name}")


@functools.cache
def _module(program: Program, index: int) -> Any:
    """Loads into the current context, which must be that GPU's."""
    image = nvrtc.compile_program(program, _architecture(index))
    return _check(_bindings().cuModuleLoadData(image), f"loading {program.source.name}")


def _architecture(index: int) -> int:
    cuda = _bindings()
    major, minor = (
        _check(cuda.cuDeviceGetAttribute(attribute, _gpu(index)), "reading the compute capability")
        for attribute in (
            cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    return 10 * major + minor


@functools.cache
def _primary_context(index: int) -> Any:
    """The context that PyTorch uses on this GPU. It is never released, since the loaded modules live in it."""
    return _check(_bindings().cuDevicePrimaryCtxRetain(_gpu(index)), f"opening cuda:{index}")


def _gpu(index: int) -> Any:
    cuda = _bindings()
    _check(cuda.cuInit(0), "starting the driver")
    return _check(cuda.cuDeviceGet(index), f"opening cuda:{index}")


def _check(result: tuple[Any, ...], action: str) -> Any:
    """The value in what cuda-bindings returns: a status, then at most one value."""
    if result[0] != 0:
        raise _error(result[0], action)
    return result[-1]


def _error(status: Any, action: str) -> CudaError:
    _, description = _bindings().cuGetErrorString(status)
    return CudaError(f"{status.name} while {action}: {(description or b'no description').decode(errors='replace')}")


@functools.cache
def _bindings() -> ModuleType:
    return nvrtc.import_bindings("driver")
