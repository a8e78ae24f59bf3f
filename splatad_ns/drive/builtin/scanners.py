"""Lidars that do not spin, for the built-in drive. Their patterns are of the kinds that are sold, and of no product."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from splatad_ns.drive.builtin.drive import BuiltinDrive
from splatad_ns.drive.builtin.lidar import cast_lidar
from splatad_ns.drive.builtin.rig import FRAME_TIME
from splatad_ns.drive.log import DriveLog
from splatad_ns.sensors import Lidar, Sweep

Scanner = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""The azimuths and elevations in degrees of the rays with these numbers in their sweep and these times of the drive."""


def _raster(numbers: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Slanting lines from the top down, which crowd about the horizon."""
    columns, down = round(2.5 * math.sqrt(len(numbers))), 1 - 2 * (numbers + 0.5) / len(numbers)
    return 60 - 120 * (numbers % columns + 0.5) / columns, 8 * down + 7 * down**3


def _rosette(numbers: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two prisms turn against each other, and three lasers take turns."""
    aside = 17.5 * (np.exp(1j * math.tau * 121.6 * times) + np.exp(-1j * math.tau * 77.7 * times))
    return aside.real, aside.imag + 0.8 * (numbers % 3 - 1)


def _all_round(numbers: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A fast mirror takes four lasers round, while a prism moves them up and down."""
    return 360 * 181.3 * times, 17 + 27 * np.sin(math.tau * 47.9 * times) + 1.2 * (numbers % 4 - 1.5)


def _sector(numbers: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A column of beams crosses the view once in each sweep."""
    beams = round(math.sqrt(len(numbers)) / 2.5)
    return 60 - 120 * (numbers // beams + 0.5) * beams / len(numbers), 12 - 25 * (numbers % beams) / beams


def _flash(numbers: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels of a pinhole camera, row by row."""
    columns = round(2 * math.sqrt(len(numbers)))
    left, up = 1 - 2 * (numbers % columns) / columns, 0.25 - 2 * (numbers // columns) / columns
    return np.degrees(np.arctan(left)), np.degrees(np.arctan2(up, np.hypot(1, left)))


SCANNERS: dict[str, Scanner] = {
    "raster": _raster,
    "rosette": _rosette,
    "all round": _all_round,
    "sector": _sector,
    "flash": _flash,
}


def scanner(kind: str, like: Lidar, count: int, time: float) -> Lidar:
    """A lidar in the place of another, with the `count` rays that it fires in the sweep at `time`."""
    numbers, zeros = np.arange(count), np.zeros(count)
    offsets = zeros if kind == "flash" else ((numbers + 0.5) / count - 0.5) * FRAME_TIME
    azimuths, elevations = np.radians(SCANNERS[kind](numbers, time + offsets))
    rays = Sweep.unanswered((azimuths + math.pi) % math.tau - math.pi, elevations, zeros, offsets, zeros)
    return replace(like, elevations=(0.0,), heights=(0.0,), azimuth_step=math.tau, listed=rays)


def scanned(drive: BuiltinDrive, kind: str, count: int) -> DriveLog:
    """The drive's log, with a lidar of one of the `SCANNERS` in place of the spinning one."""

    def cast(time: float) -> Sweep:
        return cast_lidar(drive.world, scanner(kind, drive.lidar, count, time), drive.ego, time)

    log, lidar = drive.log(), scanner(kind, drive.lidar, count, 0.0)
    sweeps = tuple(replace(capture, sensor=lidar, load=partial(cast, capture.time)) for capture in log.sweeps)
    return replace(log, lidars=(lidar,), sweeps=sweeps)
