"""Times the start of a full-size training, and measures its memory, on a log of a real sequence's size."""

import argparse
import resource
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.drive_json import FILE_NAME
from splatad_ns.drive.drive_json.writer import check_empty, write_capture, write_index
from splatad_ns.drive.parser import recognise
from splatad_ns.drive.selection import split
from splatad_ns.geometry import Trajectory
from splatad_ns.simulation import paths
from splatad_ns.training.presets import Preset, preset
from splatad_ns.training.survey import Survey
from splatad_ns.training.training import Training, seed_surveyed

ACTORS = 100
SIZE = (1920, 1080)


def write_log(folder: Path, frames: int) -> None:
    """Six cameras, a 64×1800 lidar and an escort of actors. Casting every image would take hours, so all are links
    to one enlarged JPEG."""
    check_empty(folder)
    log = Demo(frames=frames, width=SIZE[0], height=SIZE[1], cameras=6, beams=64, columns=1800).read()
    times = np.array([sweep.time for sweep in log.sweeps])
    path = Trajectory(times, log.ego.at(times))
    escort = (
        replace(log.tracks[0], id=f"escort-{k}", trajectory=path.offset_by(paths.pose(k - 50, 12 + k % 4, 1)))
        for k in range(ACTORS)
    )
    captures = {log.lidars[0].name: [write_capture(sweep, folder) for sweep in log.sweeps]}
    Image.fromarray(Demo().read().images[0].load()).resize(SIZE).save(folder / "image.jpg")
    for image in log.images:
        file = f"{image.sensor.name}-{image.frame}.jpg"
        (folder / file).hardlink_to(folder / "image.jpg")
        captures.setdefault(image.sensor.name, []).append({"file": file, "time": image.time, "frame": image.frame})
    write_index(replace(log, tracks=(*log.tracks, *escort)), captures, folder)


def peak_gigabytes() -> float:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the log is written, unless it is there already")
    parser.add_argument("--frames", type=int, default=80)
    parser.add_argument("--steps", type=int, default=6, help="the last of the paper's, at full resolution")
    options, config, start = parser.parse_args(), preset("default").training, time.process_time()

    def report(stage: str) -> None:
        nonlocal start
        print(
            f"{stage}: {time.process_time() - start:.1f} s of CPU, at most {peak_gigabytes():.2f} GB so far", flush=True
        )
        start = time.process_time()

    if not (options.folder / FILE_NAME).exists():
        write_log(options.folder, options.frames)
        report("Writing the log")
    whole = recognise(options.folder).read()
    log, _ = split(whole)
    report(f"Reading {len(whole.images)} images' and {len(whole.sweeps)} sweeps' headers")
    survey = Survey.of(log, whole.span, config)
    scene = seed_surveyed(survey, preset("default").scene)
    training = Training(scene, log, config, Preset.steps, survey=survey)
    del survey  # with the captures that it keeps
    report(f"Seeding {len(scene.gaussians):,} Gaussians and {len(scene.recording.actors)} actors")
    for capture in log.captures:
        training.cache.get(capture, scene.device)
    report(f"Passing all {len(log.captures)} training captures through a cache of {training.cache.budget / 1e9:.1f} GB")
    for step in range(training.steps - options.steps, training.steps):
        training.step(step)
    report(f"{options.steps} steps")


if __name__ == "__main__":
    main()
