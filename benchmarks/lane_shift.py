"""Scores runs of the default built-in drive 2 m to each side of their path, against ray-cast truth."""

import argparse
from pathlib import Path
from statistics import fmean

import numpy as np

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import cast_camera
from splatad_ns.drive.selection import split
from splatad_ns.simulation import Simulator, paths

SHIFTS = (2.0, -2.0)
"""Metres to the left."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    runs, drive = parser.parse_args().runs, Demo().drive()
    _, held_out = split(drive.log())
    truths = {}
    for left in SHIFTS:
        ego = drive.ego.offset_by(paths.pose(y=left))
        truths[left] = [cast_camera(drive.world, image.sensor, ego, image.time).image for image in held_out.images]

    print("| Run | PSNR, 2 m left | 2 m right | Mean |\n|---|---|---|---|")
    for run in runs:
        simulator, scores = Simulator.load(run), []
        for left in SHIFTS:
            shifted = simulator.shift_ego(left=left)
            renders = (shifted.render_camera(image.sensor.name, image.time).rgb for image in held_out.images)
            errors = [np.square(a / 255 - b / 255).mean() for a, b in zip(renders, truths[left], strict=True)]
            scores.append(fmean(-10 * np.log10(errors)))
        print(f"| {run} | {' | '.join(f'{score:.2f}' for score in (*scores, fmean(scores)))} |", flush=True)


if __name__ == "__main__":
    main()
