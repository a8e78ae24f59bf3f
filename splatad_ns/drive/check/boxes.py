"""Compares a log's boxes with its points."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from splatad_ns.drive.box_times import points_in_box
from splatad_ns.drive.check.plausibility import Finding
from splatad_ns.drive.free_space import FreeSpace
from splatad_ns.drive.log import DriveLog, SweepCapture
from splatad_ns.drive.tracks import extend

REACH = 40.0
"""Metres within which a lidar meets an object that nothing hides."""
SMALLEST = 1.0
"""Metres of the longest side of a box that cannot slip between the rays."""
NAMED = 5


def empty_boxes(log: DriveLog, sweeps: Sequence[SweepCapture]) -> Iterator[Finding]:
    """Warns of boxes without points, if most are so or the rays went through one twice. Others may be hidden."""
    points, seen_through = defaultdict[str, int](int), defaultdict[str, int](int)
    for capture in sweeps if log.tracks else ():
        space, period = FreeSpace(capture, log.ego), capture.sensor.period
        for track in log.tracks:
            centre = track.trajectory.at(capture.time)[:3, 3]
            distance = np.linalg.norm(centre[:2] - log.world_from_sensor(capture)[:2, 3])
            near = distance < min(REACH, min(track.size[:2]) / capture.sensor.grid.azimuth_step / 2)
            if near and track.trajectory.covers(capture.time, period / 2) and max(track.size) >= SMALLEST:
                points[track.id] += points_in_box(extend(track, period), space.points, space.times)
                seen_through[track.id] += int(space.holds(centre[None])[0])
    empty = [name for name, count in points.items() if count == 0]
    if len(empty) > len(points) / 2:
        yield Finding(
            "empty_boxes",
            f"{len(empty)} of the {len(points)} boxes within {REACH:.0f} m hold no points ({_listed(empty)}). Check "
            "their frame and their times: a pose is that of the box's centre in the world.",
        )
    elif ghosts := [name for name in empty if seen_through[name] >= 2]:
        message = f"The boxes of {_listed(ghosts)} hold no points, and the rays go through them. Mend or remove them."
        yield Finding("empty_boxes", message)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMED]) + (f" and {len(names) - NAMED} more" if len(names) > NAMED else "")
