"""Prints what the benchmark's lighting costs on trained scenes, in this process's CPU time, lit and unlit in turn."""

import time
import timeit
from pathlib import Path

import numpy as np
import tyro

from splatad_ns.cli.terminal import show_table
from splatad_ns.evaluation.benchmark.lit import LIGHTING, driving
from splatad_ns.simulation import Simulator


def main(runs: list[Path], /, frames: int = 15) -> None:
    """Drive through each run or scene file with its first camera."""
    rows = []
    for run in runs:
        simulator = Simulator.load(run, "cpu")
        camera = next(iter(simulator.cameras))
        renders = [driving(simulator.with_lighting(each), camera, simulator.span[0]) for each in (None, LIGHTING)]
        seconds = [[timeit.timeit(each, timer=time.process_time, number=1) for each in renders] for _ in range(frames)]
        unlit, lit = np.median(seconds, axis=0)
        rows.append([run.name, *(f"{1e3 * each:.0f}" for each in (unlit, lit, seconds[0][1])), f"{lit / unlit:.2f}"])
    show_table("Medians", ["", "Unlit, ms", "Lit, ms", "First lit, ms", "Ratio"], rows)


if __name__ == "__main__":
    tyro.cli(main)
