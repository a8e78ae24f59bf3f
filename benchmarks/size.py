"""Times the start of a full-size training, and measures its memory, on a log of a real sequence's size."""

import argparse
import functools
import resource
import time
from dataclasses import replace

import numpy as np

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.log import DriveLog
from splatad_ns.drive.selection import split
from splatad_ns.simulation import paths
from splatad_ns.training import presets
from splatad_ns.training.training import Training, seed_scene

ACTORS = 100


def large_log(frames: int) -> DriveLog:
    """Six 1920×1080 cameras and a 64×1800 lidar. Casting the images would take hours, so they are noise."""
    log = Demo(frames=frames, width=1920, height=1080, cameras=6, beams=64, columns=1800).read()
    noise = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), dtype=np.uint8)
    sweeps = tuple(replace(sweep, load=functools.cache(sweep.load)) for sweep in log.sweeps)
    escort = (
        replace(log.tracks[0], id=f"escort-{k}", trajectory=paths.shifted(log.ego, paths.pose(k - 50, 12 + k % 4, 1)))
        for k in range(ACTORS)
    )
    images = tuple(replace(image, load=noise.copy) for image in log.images)
    return replace(log, images=images, sweeps=sweeps, tracks=(*log.tracks, *escort))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=80)
    parser.add_argument("--steps", type=int, default=12, help="the last of the paper's, at full resolution")
    options, config = parser.parse_args(), presets.full_training()
    whole = large_log(options.frames)
    log, _ = split(whole)

    start = time.process_time()

    def report(stage: str) -> None:
        nonlocal start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"{stage}: {time.process_time() - start:.0f} s of CPU, at most {peak:.2f} GB so far", flush=True)
        start = time.process_time()

    report(f"Casting {len([sweep.load() for sweep in log.sweeps])} sweeps, which stay in memory")
    scene = seed_scene(log, whole.span, presets.full_scene(), config)
    training = Training(scene, log, config, presets.PAPER_STEPS)
    report(f"Seeding {len(scene.gaussians):,} Gaussians and {len(scene.recording.actors)} actors")
    for step in range(training.steps - options.steps, training.steps):
        training.step(step)
    report(f"{options.steps} steps")


if __name__ == "__main__":
    main()
