"""Decodes captures ahead of their use, and keeps as many as a budget allows."""

import functools
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import is_dataclass, replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture
from splatad_ns.training.targets import SweepTarget

MOST_AHEAD = 8
RAY_BYTES = 26
"""Of a `Sweep`."""

Capture = ImageCapture | SweepCapture


class CaptureCache:
    """What fits stays on the device for good, and the rest is decoded again for each use.

    An epoch takes every capture once, so evicting one to keep another would gain nothing.
    """

    def __init__(self, captures: Sequence[Capture], budget: float) -> None:
        """`budget` is in bytes. It covers what is kept and what is decoded ahead, but not the capture in use."""
        self.budget = budget
        largest = max(map(_decoded_size, captures), default=1)
        self._ahead = int(min(budget // largest, MOST_AHEAD))
        self._room, self._total = budget - self._ahead * largest, len(captures)
        self._kept: dict[Capture, Any] = {}
        self._coming: dict[Capture, Future[Any]] = {}
        self._workers = ThreadPoolExecutor(max(1, min(torch.get_num_threads() // 2, 4)), "splatad-decoding")

    def expect(self, upcoming: Iterable[Capture]) -> None:
        """Starts to decode the first few of the captures that will be asked for next."""
        if len(self._kept) == self._total:
            return
        wanted = dict.fromkeys(capture for capture in islice(upcoming, self._ahead) if capture not in self._kept)
        for stale in self._coming.keys() - wanted:
            self._coming.pop(stale).cancel()
        self._coming |= {c: self._workers.submit(c.load) for c in wanted if c not in self._coming}

    def get(self, capture: Capture, device: torch.device) -> Any:
        """An image's pixels as a tensor, or a sweep's `SweepTarget`."""
        if capture in self._kept:
            return self._kept[capture]
        decoded = self._coming.pop(capture).result() if capture in self._coming else capture.load()
        if isinstance(capture, ImageCapture):
            target: Tensor | SweepTarget = torch.tensor(decoded).to(device, non_blocking=True)
        else:
            target = SweepTarget.of(capture.sensor, decoded, device)  # type: ignore[arg-type]
        if (size := _size(target)) <= self._room:
            self._kept[capture], self._room = target, self._room - size
        return target


def decoded_once(log: DriveLog, budget: float) -> DriveLog:
    """The log with captures that keep what they decode on the host, as far as `budget` bytes go. Sweeps come first:
    seeding asks for each about ten times. What they give is shared, so leave it as it is."""

    def keeping(capture: Any) -> Any:
        nonlocal budget
        budget -= _decoded_size(capture)
        return replace(capture, load=functools.cache(capture.load)) if budget >= 0 else capture

    return replace(log, sweeps=tuple(map(keeping, log.sweeps)), images=tuple(map(keeping, log.images)))


def _decoded_size(capture: Capture) -> int:
    if isinstance(capture, ImageCapture):
        return 3 * capture.sensor.width * capture.sensor.height
    return RAY_BYTES * capture.sensor.ray_count


def _size(value: Any) -> int:
    if isinstance(value, Tensor):
        return value.numel() * value.element_size()
    return sum(map(_size, vars(value).values())) if is_dataclass(value) else 0
