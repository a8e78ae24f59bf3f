"""The time of each stage of the pipeline, read from its ranges in a profile."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from statistics import median

import torch
from torch.autograd import DeviceType
from torch.autograd.profiler_util import FunctionEvent

from splatad_ns.kernels.profiling import PREFIX, now, profiled

OTHER = "other"
BACKWARD = "autograd::engine::evaluate_function"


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
