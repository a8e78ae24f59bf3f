"""Numbers each sensor's captures by the periods that have passed, so that a lost capture leaves a gap."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from statistics import median_low

from splatad_ns.drive.log import Capture

LATE = 0.75
"""The share of a period by which a capture must be late to count as the next one. nuScenes' cameras vary by half."""
SAME_RATE = 0.1
"""The share by which two sensors' periods may differ if they are to be counted together."""

Run = Sequence[Capture]
"""One sensor's captures, in the order of time."""


def period_numbers(run: Run, runs: Sequence[Run]) -> list[int]:
    """Each capture's number in periods, from 0 at the first capture of any of the `runs` with the same rate."""
    if len(run) < 2:
        return [0] * len(run)
    period = _period(run)
    peers = [other[0] for other in runs if len(other) > 1 and abs(_period(other) / period - 1) < SAME_RATE]
    earliest = min(run[0], *peers, key=lambda capture: capture.time)
    first = _periods_between(earliest, run[0], period, run[0].frame - earliest.frame)

    # Frame numbers show a loss only if they count these captures: keyframes alone may be frames 0, 6, 13 and so on.
    is_counted = median_low(later.frame - earlier.frame for earlier, later in pairwise(run)) == 1
    steps = []
    for earlier, later in pairwise(run):
        by_frame = later.frame - earlier.frame if is_counted else 1
        steps.append(max(by_frame, _periods_between(earlier, later, period, by_frame)))
    return list(accumulate(steps, initial=first))


def _period(run: Run) -> float:
    return median_low(later.time - earlier.time for earlier, later in pairwise(run))


def _periods_between(earlier: Capture, later: Capture, period: float, expected: int) -> int:
    """The `expected` number, unless the times contradict it."""
    measured = (later.time - earlier.time) / period
    return expected if abs(measured - expected) < LATE else round(measured)
