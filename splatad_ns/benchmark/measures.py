"""Time and memory of a piece of work, whole and by stage, and the machine's own rates to hold them against."""

import ctypes
import gc
import platform
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch
from torch.autograd import DeviceType
from torch.autograd.profiler_util import FunctionEvent

from splatad_ns.kernels import backend
from splatad_ns.kernels.layer import decoder_dtype
from splatad_ns.kernels.profiling import PREFIX, now, profiled

UNIT_SIDE, WARM_UPS = 2048, 2
UNIT_ROUNDS = 4
"""The unit is the least of so many medians. One slow moment would flatter every case."""
COPIED_FLOATS = 2**26
OTHER = "other"
BACKWARD = "autograd::engine::evaluate_function"


def seconds(work: Callable[[], object], device: torch.device, repeats: int, warm_ups: int = WARM_UPS) -> float:
    """The median wall time of a piece of work, after its warm-ups."""
    times = []
    for _ in range(warm_ups + repeats):
        start = now(device)
        work()
        times.append(now(device) - start)
    return median(times[warm_ups:])


def bytes_in_use(device: torch.device) -> int | None:
    """Starts a new peak, and returns the memory in use. On a CPU that is the resident set, which needs Linux."""
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        return torch.cuda.memory_allocated(device)
    if sys.platform != "linux":
        return None
    ctypes.CDLL(None).malloc_trim(0)
    try:
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:  # some containers hide it
        return None
    return peak_bytes(device)


def peak_bytes(device: torch.device) -> int:
    """The most memory in use since `bytes_in_use` was last called."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def device_name(device: torch.device) -> str:
    """The model name of the GPU or the processor."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())


@dataclass(frozen=True)
class Machine:
    device: str
    backend: str
    threads: int
    pytorch: str
    unit_seconds: float
    """Of one product of two 2048×2048 float32 matrices."""
    operations_per_second: float
    decoder_operations_per_second: float
    """In the precision that the camera's decoder has on this device."""
    bytes_per_second: float
    """Read and written by a large copy."""

    @staticmethod
    def measure(device: torch.device, repeats: int, shrink: int = 1) -> "Machine":
        """Times matrix products and a copy, which `shrink` makes smaller."""

        def product_rate(dtype: torch.dtype) -> float:
            side = UNIT_SIDE // shrink
            a, b, product = torch.rand(3, side, side, device=device).to(dtype)
            rounds = (seconds(lambda: torch.matmul(a, b, out=product), device, repeats) for _ in range(UNIT_ROUNDS))
            return 2 * side**3 / min(rounds)

        rates = {dtype: product_rate(dtype) for dtype in {torch.float32, decoder_dtype(device)}}
        source, copy = torch.ones(2, COPIED_FLOATS // shrink**2, device=device)
        return Machine(
            device=device_name(device),
            backend=backend.name(device),
            threads=torch.get_num_threads(),
            pytorch=torch.__version__,
            unit_seconds=2 * UNIT_SIDE**3 / rates[torch.float32],
            operations_per_second=rates[torch.float32],
            decoder_operations_per_second=rates[decoder_dtype(device)],
            bytes_per_second=2 * source.nbytes / seconds(lambda: copy.copy_(source), device, repeats),
        )


def seconds_by_stage(work: Callable[[], object], device: torch.device, repeats: int) -> dict[str, float]:
    """Each stage's median over several profiled calls: the time of its kernels on a GPU, or wall time on a CPU."""
    runs = []
    for _ in range(repeats):
        with torch.profiler.profile() as profile, profiled(OTHER):
            work()
            now(device)
        runs.append(attribute(profile.events(), on_gpu=device.type == "cuda"))
    return {stage: median(run[stage] for run in runs) for stage in runs[0]}


def attribute(events: Iterable[FunctionEvent], on_gpu: bool) -> dict[str, float]:
    """Gives each event's own seconds to the innermost range round it. The events are in the order of their starts.

    The backward pass has no ranges, but each of its nodes has the sequence number of the operator that made it."""
    seconds: dict[str, float] = defaultdict(float)
    stage_of: dict[FunctionEvent | None, str] = {}
    made_in: dict[int, str] = {}
    for event in (each for each in events if each.device_type == DeviceType.CPU):
        stage = stage_of.get(event.cpu_parent, OTHER)
        if event.name.startswith(PREFIX):
            stage = event.name.removeprefix(PREFIX)
        elif event.name.startswith(BACKWARD):
            stage = f"{made_in.get(event.sequence_nr, OTHER)} backward"
        elif event.sequence_nr >= 0 and not stage.endswith("backward"):
            made_in[event.sequence_nr] = stage
        stage_of[event] = stage
        seconds[stage] += (event.self_device_time_total if on_gpu else event.self_cpu_time_total) / 1e6
    return seconds
