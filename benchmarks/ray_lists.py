"""Lidars that do not spin.

python benchmarks/ray_lists.py drops              the fitted pattern and drops, against the built-in drive's truth
python benchmarks/ray_lists.py train [STEPS]      short trainings on the built-in drive, beside the spinning lidar's
python benchmarks/ray_lists.py spinning DATA...   whether real spinning lidars, stored wrongly, are taken for one
"""

import itertools
import json
import sys
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import BuiltinDrive, cast_lidar
from splatad_ns.drive.builtin.scanners import SCANNERS, scanned
from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.drive.drive_json.writer import write_drive
from splatad_ns.drive.log import DriveLog
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.parser import recognise
from splatad_ns.drive.scanning import does_not_spin
from splatad_ns.drive.selection import split
from splatad_ns.drive.timing import Cloud
from splatad_ns.evaluation.scoring import score_sweep
from splatad_ns.geometry import to_child, to_parent
from splatad_ns.geometry.angles import azimuths_of
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene

RAYS = 28_800
"""As many as the built-in drive's spinning lidar fires."""
METRICS = ("depth_median_l2", "intensity_rmse", "ray_drop_accuracy", "chamfer_distance")


def read_back(log: DriveLog, folder: Path) -> DriveLog:
    """The log as it is read from its returns alone, with nothing said of its lidar."""
    path = write_drive(log, folder)
    drive = json.loads(path.read_text())
    (lidar,) = drive["lidars"]
    sweeps = [{"file": sweep["file"], "time": sweep["time"]} for sweep in lidar["sweeps"]]
    drive["lidars"] = [{"name": lidar["name"], "ego_from_sensor": lidar["ego_from_sensor"], "sweeps": sweeps}]
    path.write_text(json.dumps(drive))
    return read_drive(path)


def drops(drive: BuiltinDrive, folder: Path) -> None:
    """An inferred drop is wrong if that ray, cast into the true world, returns."""
    for kind in SCANNERS:
        truth = scanned(drive, kind, RAYS)
        log, counts = read_back(truth, folder / kind), np.zeros(4)
        for ours, theirs in zip(log.sweeps, truth.sweeps, strict=True):
            sweep, true = ours.load(), theirs.load()
            asked = replace(truth.lidars[0], listed=sweep.take(~sweep.returned))
            wrong = cast_lidar(drive.world, asked, drive.ego, ours.time).returned
            counts += (~wrong).sum(), (~true.returned).sum(), wrong.sum(), true.returned.sum()
        print(
            f"{kind}: pattern {log.lidars[0].ray_count / RAYS:.0%} of the rays, {counts[0] / counts[1]:.0%} of the "
            f"drops found, {100 * counts[2] / counts[3]:.2f} wrong drops to 100 returns"
        )


def train(drive: BuiltinDrive, folder: Path, steps: int) -> None:
    """Trains on what is read back, and scores the held-out sweeps on their true rays and drops."""
    for kind in ("spinning", "raster", "rosette"):
        truth = drive.log() if kind == "spinning" else scanned(drive, kind, RAYS)
        log, small = split(read_back(truth, folder / kind))[0], preset("small")
        training = Training(seed_scene(log, truth.span, small.scene, small.training), log, small.training, steps)
        for step in range(steps):
            training.step(step)
        held_out = [replace(capture, sensor=log.lidars[0]) for capture in split(truth)[1].sweeps]
        scores = [score_sweep(training.scene, capture).metrics for capture in held_out]
        print(kind, {name: round(float(np.mean([each[name] for each in scores])), 5) for name in METRICS}, flush=True)


def stored_wrongly(log: DriveLog) -> Iterator[tuple[str, Cloud]]:
    """Each lidar's middle sweep in each frame and order, whole and cropped to the front, with times and without."""
    for lidar in log.lidars:
        own = [capture for capture in log.sweeps if capture.sensor is lidar]
        capture = own[len(own) // 2]
        sweep = (whole := capture.load()).take(whole.returned)
        points, world = sweep.points().astype(float), compensate(sweep, lidar, log.ego, capture.time)
        frames = {
            "sensor": points,
            "deskewed": to_child(log.world_from_sensor(capture), world),
            "ego": to_parent(lidar.ego_from_sensor, points),
            "world": world + np.array([30, 10, 0]),
            "tilted": Rotation.from_euler("y", 10, degrees=True).apply(points),
            "optical": points[:, [1, 2, 0]],
        }
        orders = {"by ring": np.lexsort((sweep.times, sweep.rings)), "by time": np.argsort(sweep.times, kind="stable")}
        ahead = np.abs(azimuths_of(points)) < 1
        for frame, order, cropped, timed in itertools.product(frames, orders, (False, True), (False, True)):
            rows = orders[order][ahead[orders[order]]] if cropped else orders[order]
            cloud = Cloud(frames[frame], sweep.times.astype(float) if timed else None).take(rows)
            yield f"{lidar.name}, {frame}, {order}{', cropped' * cropped}{', with times' * timed}", cloud


def spinning(paths: list[str]) -> None:
    """Prints the ways of storing a spinning lidar's sweep that pass for a lidar that does not spin."""
    for path in paths:
        verdicts = {name: does_not_spin([cloud]) for name, cloud in stored_wrongly(recognise(Path(path)).read())}
        print(f"{path}: {sum(verdicts.values())} of {len(verdicts)}", *filter(verdicts.get, verdicts), sep="\n  ")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        match sys.argv[1:]:
            case ["drops"]:
                drops(Demo(cameras=0).drive(), Path(scratch))
            case ["train", *steps]:
                train(Demo(cameras=0).drive(), Path(scratch), int(steps[0]) if steps else 400)
            case ["spinning", *paths]:
                spinning(paths)
            case _:
                sys.exit(__doc__)
