"""What ptxas allots to each CUDA kernel, for the tests and the benchmarks."""

import re
from dataclasses import dataclass

from splatad_ns.kernels import nvrtc


@dataclass(frozen=True)
class Resources:
    """What ptxas allots to one kernel."""

    registers: int
    """Per thread."""
    spill_bytes: int
    """Per thread: stores to local memory for want of registers."""
    stack_bytes: int
    """Per thread: all local memory, including arrays indexed at run time."""
    shared_bytes: int
    """Per block."""


def kernel_resources(program: nvrtc.Program, architecture: int) -> dict[str, Resources]:
    """Compile afresh and return ptxas' report on each kernel, by name. Needs no GPU."""
    options = [*nvrtc._OPTIONS, f"--gpu-architecture=sm_{architecture}", "--ptxas-options=--verbose"]
    if nvrtc._call("nvrtcVersion") >= [12, 9]:
        options.append("--no-cache")  # ptxas does not run when NVRTC's own cache has the answer
    _, log = nvrtc._compile(program, options)

    def number(pattern: str, report: str) -> int:
        match = re.search(pattern, report)
        return int(match[1]) if match else 0  # ptxas leaves out what a kernel does not use

    sections = re.split(r"Compiling entry function '(\w+)'", log)[1:]
    return {
        kernel: Resources(
            registers=number(r"Used (\d+) registers", report),
            spill_bytes=number(r"(\d+) bytes spill stores", report),
            stack_bytes=number(r"(\d+) bytes stack frame", report),
            shared_bytes=number(r"(\d+) bytes smem", report),
        )
        for kernel, report in zip(sections[::2], sections[1::2], strict=True)
    }
