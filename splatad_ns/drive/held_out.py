"""What can be kept from training besides the held-out frames: validation frames, and every second ring."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from splatad_ns.drive.log import DriveLog, LogError
from splatad_ns.drive.selection import parts_of
from splatad_ns.sensors import Lidar, Sweep

VALIDATION_EVERY = 4


def split_validation(training: DriveLog) -> tuple[DriveLog, DriveLog]:
    """Splits a log's training part again. Of each sensor's captures, the third of every four is set aside, unless it
    is the last."""
    runs = ([capture for capture in training.captures if capture.sensor is sensor] for sensor in training.sensors)
    aside = {capture for run in runs for capture in run[VALIDATION_EVERY // 2 : -1 : VALIDATION_EVERY]}
    if not aside:
        raise LogError(f"{training.name} has too few frames to validate on. It needs 4 that would be trained on.")
    return parts_of(training, set(training.captures) - aside)


def split_rings(log: DriveLog) -> tuple[DriveLog, DriveLog]:
    """The log as if each lidar had only every second ring, from the lowest up; and the sweeps of the rings between,
    as lidars of their own. A lidar that does not spin has no rings, and stays whole in the first."""
    spinning = tuple(lidar for lidar in log.lidars if not lidar.listed)
    if log.lidars and not spinning:
        raise LogError(f"{log.lidars[0].name} does not spin, so it has no rings that could be held out.")
    if few := [lidar.name for lidar in spinning if len(lidar.elevations) < 2]:
        raise LogError(f"{few[0]} has only one ring, so none can be held out.")
    sweeps = tuple(capture for capture in log.sweeps if capture.sensor in spinning)
    others = replace(log, cameras=(), images=(), lidars=spinning, sweeps=sweeps)
    return _with_rings(log, 0, ""), _with_rings(others, 1, " (left-out rings)")


def _with_rings(log: DriveLog, first: int, suffix: str) -> DriveLog:
    rings = {lidar: np.argsort(lidar.elevations, kind="stable")[first::2] for lidar in log.lidars if not lidar.listed}
    lidars = {lidar: _reduced(lidar, chosen, lidar.name + suffix) for lidar, chosen in rings.items()}
    sweeps = [
        replace(c, sensor=lidars[c.sensor], load=partial(_load, c.load, rings[c.sensor])) if c.sensor in rings else c
        for c in log.sweeps
    ]
    return replace(log, lidars=tuple(lidars.get(lidar, lidar) for lidar in log.lidars), sweeps=tuple(sweeps))


def _reduced(lidar: Lidar, rings: np.ndarray, name: str) -> Lidar:
    elevations, heights = (tuple(np.take(values, rings).tolist()) for values in (lidar.elevations, lidar.heights))
    return replace(lidar, name=name, elevations=elevations, heights=heights)


def _load(load: Callable[[], Sweep], rings: np.ndarray) -> Sweep:
    """The rays of these rings, which are numbered anew in this order."""
    sweep = load()
    sweep = sweep.take(np.isin(sweep.rings, rings))
    numbers = np.zeros(rings.max() + 1, np.int16)
    numbers[rings] = np.arange(len(rings))
    return replace(sweep, rings=numbers[sweep.rings])
