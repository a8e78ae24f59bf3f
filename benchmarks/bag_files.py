"""Writes any log as a bag, and measures how reading one grows with its length.

python benchmarks/bag_files.py write LOG drive.mcap [--no-poses] [--boxes] [--laps 10]
python benchmarks/bag_files.py measure drive/drive.mcap [--cache-gigabytes 0.25]
"""

import sys
import time
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
import tyro
from size import peak_gigabytes

from splatad_ns.drive.log import DriveLog
from splatad_ns.drive.parser import recognise
from splatad_ns.geometry import Trajectory
from splatad_ns.training.cache import CaptureCache

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from bags import Recording


def write(log: Path, bag: Path, /, poses: bool = True, boxes: bool = False, laps: int = 1) -> None:
    """Writes a .bag, or the folder of a .db3 or a .mcap. With `laps`, the drive begins again where it ends."""
    drive = recognise(log).read()
    print(Recording(_repeated(drive, laps) if laps > 1 else drive, "/tf" if poses else None, boxes).write(bag))


def measure(bag: Path, /, cache_gigabytes: float = 0.25) -> None:
    """Opens a bag, and passes its captures twice through training's cache in a random order."""
    before, start = peak_gigabytes(), time.process_time()
    log = recognise(bag).read()
    print(f"Opening {len(log.captures)} captures: {time.process_time() - start:.1f} s of CPU", end=", ")
    print(f"{peak_gigabytes() - before:.2f} GB")
    kept, start = CaptureCache(log.captures, cache_gigabytes * 1e9), time.process_time()
    for place in np.random.default_rng(0).permutation(2 * len(log.captures)):
        kept.get(log.captures[place // 2], torch.device("cpu"))
    print(f"Two epochs: {time.process_time() - start:.1f} s of CPU, {peak_gigabytes() - before:.2f} GB")


def _repeated(log: DriveLog, laps: int) -> DriveLog:
    first, last = log.sweeps[0].time, log.sweeps[-1].time
    duration = (last - first) * len(log.sweeps) / (len(log.sweeps) - 1)
    onward = log.ego.at(first + duration) @ np.linalg.inv(log.ego.at(first))
    lap_times = first + np.linspace(0, duration, 100, endpoint=False)
    times = np.concatenate([lap_times + lap * duration for lap in range(laps)])
    poses = np.concatenate([np.linalg.matrix_power(onward, lap) @ log.ego.at(lap_times) for lap in range(laps)])
    decoded = [replace(capture, load=cache(capture.load)) for capture in log.captures]  # type: ignore[arg-type]
    captures = [replace(each, time=each.time + lap * duration) for each in decoded for lap in range(laps)]
    return DriveLog.of(log.name, Trajectory(times, poses), captures, (), log.origin)


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"write": write, "measure": measure})
