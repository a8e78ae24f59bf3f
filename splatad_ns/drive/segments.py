"""Cuts a long drive into overlapping segments, and says how much each counts at a time."""

import math
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from splatad_ns.drive.log import DriveLog, LogError
from splatad_ns.drive.selection import with_captures
from splatad_ns.geometry import Trajectory

LENGTH, OVERLAP = 150.0, 0.2
"""The metres of a segment by default, and the share of it that the next one has too."""
LONGEST = 30.0
"""Seconds, of one scene. A vehicle that creeps or stands counts as fast enough to fill a segment in that time."""
MOST_SEGMENTS = 10_000
STEP = 0.1

Span = tuple[float, float]


def cut(ego: Trajectory, span: Span, length: float = LENGTH, overlap: float = OVERLAP) -> list[Span]:
    """The times of as few equal segments as cover a span, each at most `length` metres long."""
    if not (1 <= length < math.inf and 0.05 <= overlap <= 1 / 3):
        raise LogError("A segment must be 1 m long or more, and its overlap from 0.05 to 0.33 of that.")
    times = np.linspace(*span, math.ceil((span[1] - span[0]) / STEP) + 2)
    steps = np.linalg.norm(np.diff(ego.at(times)[:, :3, 3], axis=0), axis=1)
    driven = np.append(0, np.maximum(steps, np.diff(times) * length / LONGEST).cumsum())
    count = max(math.ceil((driven[-1] / length - overlap) / (1 - overlap) - 1e-6), 1)
    if count > MOST_SEGMENTS:
        raise LogError(f"That makes {count:,} segments, and the limit is {MOST_SEGMENTS:,}. Give longer ones.")
    each = driven[-1] / (count - (count - 1) * overlap)
    starts = each * (1 - overlap) * np.arange(count)
    firsts, lasts = (np.interp(metres, driven, times).tolist() for metres in (starts, starts + each))
    return list(zip([span[0], *firsts[1:]], [*lasts[:-1], span[1]], strict=True))


def within(log: DriveLog, span: Span) -> DriveLog:
    """The log with the captures from one time to another."""
    return with_captures(log, lambda capture: span[0] <= capture.time <= span[1])


def weights_at(spans: Sequence[Span], time: float) -> list[tuple[int, float]]:
    """The one or two segments that show a time, each with its share. Over an overlap, one fades into the next."""
    later = max(int(np.searchsorted([start for start, _ in spans], time)) - 1, 0)
    if later == 0 or time >= (end := spans[later - 1][1]):
        return [(later, 1.0)]
    share = (time - spans[later][0]) / (end - spans[later][0])
    return [(later - 1, 1 - share), (later, share)]


def advice(log: DriveLog, data: Path | None) -> str | None:
    """What to say of a log that is too long for one scene. `data` is its path, which the built-in drive lacks."""
    if (seconds := log.span[1] - log.span[0]) <= LONGEST:
        return None
    drive = shlex.quote(str(data)) if data else "demo-data"
    return (
        f"{log.name} lasts {seconds:.0f} s, which is too long for one scene: the method is sized for up to "
        f"{LONGEST:.0f} s. Train it in segments: splatad batch {drive} --output DIR"
    )
