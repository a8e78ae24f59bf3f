"""Shows how far a training has got: as a bar in a terminal, and as plain lines in a file or a pipe."""

import math
from datetime import timedelta
from time import monotonic

from nerfstudio.utils.rich_utils import CONSOLE
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from splatad_ns.plugin.messages import say

INTERVAL = 30.0
"""Seconds between the lines."""


class ProgressBar:
    def __init__(self, taken: int, steps: int) -> None:
        columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TimeRemainingColumn())
        self._bar = Progress("Training", *columns, "{task.fields[gaussians]:,} Gaussians", console=CONSOLE)
        self._task = self._bar.add_task("", total=steps, completed=taken, gaussians=0)
        self._bar.start()

    def update(self, taken: int, gaussians: int) -> None:
        """Moves the bar on to `taken` steps."""
        self._bar.update(self._task, completed=taken, gaussians=gaussians)

    def stop(self) -> None:
        """Gives the terminal back."""
        self._bar.stop()


class ProgressLines:
    """A line after the first step, after the last, and every `INTERVAL` between them."""

    def __init__(self, taken: int, steps: int) -> None:
        self._first, self._steps = taken, steps
        self._start, self._last_line = monotonic(), -math.inf

    def update(self, taken: int, gaussians: int) -> None:
        """Prints a line if one is due."""
        now = monotonic()
        if now - self._last_line < INTERVAL and taken < self._steps:
            return
        self._last_line, elapsed, own_steps = now, now - self._start, taken - self._first
        parts = [f"Step {taken} of {self._steps}", f"{gaussians:,} Gaussians", f"{_clock(elapsed)} elapsed"]
        if own_steps > 1 and taken < self._steps:  # the first step is slow, and predicts nothing
            parts.append(f"about {_clock(elapsed / own_steps * (self._steps - taken))} left")
        say(", ".join(parts))

    def stop(self) -> None:
        """Does nothing: the lines stay as they are."""


def show_progress(taken: int, steps: int) -> ProgressBar | ProgressLines:
    """Starts the display that suits the output, for a run that has `taken` some of its `steps` already."""
    return (ProgressBar if CONSOLE.is_interactive else ProgressLines)(taken, steps)


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=round(seconds))
