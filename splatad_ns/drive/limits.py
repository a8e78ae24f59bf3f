"""The largest logs that are read. Each limit is far above what real rigs record, and is checked before decoding."""

from pathlib import Path

from splatad_ns.drive.log import DriveLog, LogError
from splatad_ns.sensors.camera import MAX_PIXELS
from splatad_ns.sensors.lidar import MAX_RAYS

MAX_FRAMES = 100_000
"""Of one sensor."""
MAX_DURATION = 6 * 3600.0
"""Seconds of a log that is trained on."""
MAX_TIME = 1e12
"""Seconds from 1970."""
MAX_POSITION = 1e12
"""Along any axis. A map's coordinates stay below it even in millimetres, which `splatad check` can then point out."""
MAX_RANGE = 1e5
"""Metres along any axis. A point beyond it is no return: drivers mark a dropped ray so, and so does a damaged byte."""
PERIODS = (0.035, 0.25)
"""Seconds per revolution that a lidar is believed to have unless it is told: those on vehicles spin at 5 to 25 Hz."""


def check_pixels(source: Path | str, width: int, height: int) -> None:
    """Raises a `LogError` that names `source` if an image of this size is too large."""
    if width * height > MAX_PIXELS:
        raise LogError(f"{source} is {width}×{height}, and the limit is {MAX_PIXELS:,} pixels. Shrink the images.")


def check_points(source: Path | str, count: int) -> None:
    """Raises a `LogError` that names `source` if a sweep of so many points is too large."""
    if count > MAX_RAYS:
        raise LogError(f"{source} has {count:,} points, and the limit is {MAX_RAYS:,}. Give one sweep in each file.")


def check_duration(log: DriveLog) -> None:
    """Raises a `LogError` if the log lasts too long to be trained on."""
    start, end = log.span
    if end - start > MAX_DURATION:
        raise LogError(
            f"{log.name} lasts {end - start:,.0f} s, and the limit is {MAX_DURATION:,.0f} s. "
            "Check the unit of its times, or choose fewer frames."
        )


def check_frames(source: Path | str, count: int) -> None:
    """Raises a `LogError` that names `source` if so many frames are too many for one sensor."""
    if count > MAX_FRAMES:
        raise LogError(f"{source} has {count:,} frames, and the limit is {MAX_FRAMES:,}. Cut the drive into parts.")
