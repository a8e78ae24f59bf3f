"""Loads a drive's segments when they are needed, and lets go of those that were used longest ago."""

import math
import os
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from splatad_ns.errors import InputError
from splatad_ns.scene.file import SceneFileError, load_scene
from splatad_ns.simulation.segments.loaded import Loaded
from splatad_ns.simulation.segments.outline import Outline

BUDGET = "SPLATAD_SEGMENTS_GB"
"""The variable with the gigabytes that loaded segments may take."""
USUAL_COUNT = 3
"""Without it: the two that are blended, and the next."""
COPIES = 4
"""A loaded segment takes up to so many times its file: with what renders keep, and with a copy for edits."""


class Store:
    """Threads may share it. It is pickled without the segments."""

    def __init__(self, outline: Outline, folder: Path, device: torch.device) -> None:
        self.outline, self.folder, self.device = outline, folder.absolute(), device
        if missing := [each.file for each in outline.segments if not (folder / each.file).is_file()]:
            raise SceneFileError(f"{folder} lacks the segment {missing[0]}. Copy the whole folder.")
        self.capacity = _capacity(COPIES * max(each.bytes for each in outline.segments), len(outline.segments))
        self._held: dict[int, Future[Loaded]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self.outline, self.folder, self.device)

    @property
    def held(self) -> list[int]:
        """The numbers of the segments that are in memory."""
        return sorted(self._held)

    def get(self, number: int) -> Loaded:
        """A segment, which is loaded unless it is held."""
        with self._lock:
            is_new = number not in self._held
            future = self._held[number] = Future() if is_new else self._held.pop(number)
            while len(self._held) > self.capacity:
                del self._held[next(iter(self._held))]
        if is_new:
            try:
                future.set_result(self._load(number))
            except BaseException as error:
                with self._lock:
                    self._held.pop(number, None)
                future.set_exception(error)
        return future.result()

    def expect(self, number: int) -> None:
        """Begins to load a segment, if there is room for it beside two others."""

        def load() -> None:
            with suppress(InputError):  # the render that needs it will say so
                self.get(number)

        if self.capacity >= USUAL_COUNT and number not in self._held:
            threading.Thread(target=load, name="splatad-segments").start()

    def _load(self, number: int) -> Loaded:
        segment = self.outline.segments[number]
        scene = load_scene(path := self.folder / segment.file, self.device)
        if tuple(scene.recording.span) != segment.span or scene.recording.origin != self.outline.recording.origin:
            raise SceneFileError(f"{path} is not the segment that was trained there. Run splatad batch again.")
        scene.freeze()
        return Loaded(scene, self.outline)


def _capacity(largest: int, count: int) -> int:
    if (given := os.environ.get(BUDGET)) is None:
        return USUAL_COUNT
    least = min(count, 2) * largest / 1e9
    with suppress(ValueError):
        if least <= float(given) < math.inf:
            return int(float(given) * 1e9 // largest)
    raise InputError(
        f"{BUDGET} is '{given}'. Give {math.ceil(100 * least) / 100:g} or more gigabytes: two segments are blended."
    )
