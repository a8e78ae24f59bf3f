"""Profiler ranges round the stages of the pipeline, and a clock that waits for the GPU."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

PREFIX = "splatad/"


@contextmanager
def profiled(stage: str) -> Iterator[None]:
    """Shows a block, or a function that it decorates, as the range `splatad/STAGE` in `torch.profiler`."""
    # With no profiler running, `record_function` would still cost as much as launching a kernel.
    with torch.profiler.record_function(PREFIX + stage) if torch.autograd._profiler_enabled() else nullcontext():
        yield


def now(device: torch.device) -> float:
    """Seconds on a clock, read once the device has done all that it was given."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()
