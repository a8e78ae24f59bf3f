"""The small programs that the emulator and the compiler are tested on."""

import ctypes
from pathlib import Path

from splatad_ns.kernels import driver
from splatad_ns.kernels.nvrtc import Program

TOYS = Path(__file__).parent / "toys"
COLLECTIVES = Program(TOYS / "collectives.cu")
OVERSIZED = Program(TOYS / "collectives.cu", (("OVERSIZED", "1"),))
PROJECTION = Program(TOYS / "projection.cu")


class Arguments(ctypes.Structure):
    _fields_ = (("input", ctypes.c_void_p), ("output", ctypes.c_void_p), ("count", ctypes.c_int))


def run(kernel, values, *, blocks=1, threads=None, count=None, output=None, program=COLLECTIVES, device=None):
    """Launch a kernel of collectives.cu, by default as one block with a thread for each value."""
    output = values.new_zeros(values.shape) if output is None else output
    arguments = Arguments(values.data_ptr(), output.data_ptr(), len(values) if count is None else count)
    threads = len(values) // blocks if threads is None else threads
    driver.launch(
        program, kernel, arguments, grid=(blocks, 1, 1), block=(threads, 1, 1), device=device or values.device
    )
    return output
