"""What can end a training early: a signal, a lack of memory, and numbers that are no longer finite."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from splatad_ns.scene.scene import Scene

STOPS = (signal.SIGINT, signal.SIGTERM)
LESS_MEMORY = (
    "Lower --pipeline.model.training.densification.max-gaussians or --pipeline.model.training.cache-gigabytes, or "
    "raise --pipeline.datamanager.downscale-factor."
)


@contextmanager
def deferring_stops(on_stop: Callable[[int], None]) -> Iterator[None]:
    """Inside, Ctrl-C or a scheduler's SIGTERM only calls `on_stop` with its number. A second one acts as usual."""

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def defer(number: int, _: Any) -> None:
        restore()
        on_stop(number)

    before = {number: signal.signal(number, defer) for number in STOPS}
    try:
        yield
    finally:
        restore()


def not_finite(scene: Scene) -> list[str]:
    """The names of the learned tensors that hold a NaN or an infinity."""
    return [name for name, values in scene.named_parameters() if not values.isfinite().all()]
