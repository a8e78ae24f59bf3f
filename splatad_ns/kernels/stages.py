"""Marks where a render's stages end, so that a benchmark can time them. Outside `recording`, a mark does nothing."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor


def now(device: torch.device) -> float:
    """Seconds on a clock, once the device has done all that it was given."""
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter()


class _Stopwatch:
    def __init__(self, device: torch.device) -> None:
        self.device, self.seconds, self.last = device, defaultdict[str, float](float), now(device)
        self.undoing: str | None = None

    def lap(self, stage: str, undoing: str | None = None) -> None:
        """The time since the last lap goes to the backward stage that is under way, or else to `stage`."""
        start, self.last = self.last, now(self.device)
        self.seconds[self.undoing or stage] += self.last - start
        self.undoing = undoing


_running: list[_Stopwatch] = []  # not a context variable, since CUDA's backward pass has a thread of its own


def lap(stage: str, result: Tensor | None = None) -> None:
    """Ends a stage. Its backward pass begins when the gradient of `result` is known."""
    for watch in _running:
        watch.lap(stage)
        if result is not None and result.requires_grad:
            result.register_hook(lambda _, watch=watch: watch.lap("other", f"{stage} backward"))


@contextmanager
def recording(device: torch.device) -> Iterator[dict[str, float]]:
    """Yields the seconds by stage. Each mark waits for the device, so they add up to more than an unwatched run."""
    _running.append(watch := _Stopwatch(device))
    try:
        yield watch.seconds
        watch.lap("other")
    finally:
        _running.remove(watch)
