"""Routes the product's CUDA launches to the stand-in driver."""

import contextlib
import ctypes
import functools
import importlib.util
import shutil
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest import mock

import torch

from emulator import toolchain
from splatad_ns.kernels import driver, nvrtc

ORDERS = ("forward", "reversed", "shuffled")
COUNTS = ("atomics", "shuffles", "votes", "barriers", "warps", "rounds", "busiest warp", "most rounds")

_active_orders = ["forward"]


@functools.cache
def available():
    """Whether kernels can be emulated here. A process has one `libcuda.so.1`, so a real driver rules it out."""
    # Asking PyTorch first also fixes its answer, before there is a stand-in for it to find.
    if torch.cuda.is_available() or sys.platform != "linux" or shutil.which("g++") is None:
        return False
    if importlib.util.find_spec("cuda") is None or importlib.util.find_spec("cuda.bindings") is None:
        return False
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return True
    return False


@functools.cache
def stand_in():
    """The stand-in driver. Once it is loaded, cuda-bindings finds it by name."""
    if not available():
        raise RuntimeError("The emulator needs Linux, g++, cuda-bindings and no NVIDIA driver; see available()")
    library = ctypes.CDLL(str(toolchain.driver_library()))
    library.emulator_last_stream.restype = ctypes.c_void_p
    return library


@contextlib.contextmanager
def emulated(order="forward"):
    """Run CUDA kernels on CPU tensors, taking blocks, warps and lanes in this order."""
    if order not in ORDERS:
        raise ValueError(f"order must be one of {ORDERS}, not {order!r}")
    library = stand_in()
    library.emulator_set_order(ORDERS.index(order))
    _active_orders.append(order)
    try:
        with (
            mock.patch.object(nvrtc, "compile_program", toolchain.compile_program),
            mock.patch.object(driver, "device_index", lambda device: device.index or 0),
            mock.patch.object(driver, "current_stream", lambda index: 0),
            mock.patch("splatad_ns.kernels.backend.uses_cuda", lambda device: True),
        ):
            yield
    finally:
        _active_orders.pop()
        library.emulator_set_order(ORDERS.index(_active_orders[-1]))


@contextlib.contextmanager
def counted():
    """Inside `emulated`: a dict that fills with each kernel's `COUNTS` (see csrc/runtime.h), over all its launches."""
    totals, launch, taken = {}, driver.launch, (ctypes.c_long * len(COUNTS))()

    def counting_launch(program, kernel, *arguments, **options):
        stand_in().emulator_take_counts(taken)
        launch(program, kernel, *arguments, **options)
        stand_in().emulator_take_counts(taken)
        totals.setdefault(kernel, Counter()).update(dict(zip(COUNTS, taken, strict=True)))

    with mock.patch.object(driver, "launch", counting_launch):
        yield totals


@contextlib.contextmanager
def mutated(file, old, new="", *, occurrence=0):
    """Point `backend.SOURCES` at a copy in which one occurrence of `old` in `file` (relative to it) reads `new`."""
    backend = importlib.import_module("splatad_ns.kernels.backend")
    with tempfile.TemporaryDirectory() as folder:
        sources = Path(shutil.copytree(backend.SOURCES, Path(folder) / "csrc"))
        parts = (sources / file).read_text(encoding="utf-8").split(old)
        if not 0 <= occurrence < len(parts) - 1:
            raise ValueError(f"{file} has {len(parts) - 1} occurrences of {old!r}, so none with index {occurrence}")
        before, after = old.join(parts[: occurrence + 1]), old.join(parts[occurrence + 1 :])
        (sources / file).write_text(before + new + after, encoding="utf-8")
        with mock.patch.object(backend, "SOURCES", sources):
            yield sources
