"""`splatad bench`."""

import json as json_library
import os
from pathlib import Path
from typing import Literal

from splatad_ns.cli.terminal import CommandError, choose_device, note, say, show_table

MOST_GAUSSIANS, MOST_SHRINK = 50_000_000, 16


def bench(
    workloads: tuple[Literal["cloud", "street", "step", "lighting"], ...] = ("cloud", "street", "step", "lighting"),
    gaussians: tuple[int, ...] = (500_000, 5_000_000),
    device: Literal["cpu", "cuda"] | None = None,
    repeats: int = 5,
    shrink: int = 1,
    json: Path | None = None,
    preset: Literal["default", "paper"] = "default",
) -> None:
    """Time seeded workloads, whole and by stage, beside baselines. Keep the machine idle meanwhile.

    Args:
        workloads: Random Gaussians in a camera; a street in a camera and a lidar; a training step on that street;
            its camera with the sun and two headlights.
        gaussians: How many the street has. Each number is a run of its own.
        device: By default, a CUDA GPU if there is one.
        repeats: Timed runs of each case, after the warm-up. Their median is reported.
        shrink: Divide the sensors' sizes by this, for a quick trial whose figures compare with no others.
        json: Also write the figures to this file, for programs. It is rewritten after each case.
        preset: The street's settings: those of `ns-train splatad`, or the paper's without this project's additions.
    """
    if not all(1000 <= count <= MOST_GAUSSIANS for count in gaussians):
        raise CommandError(f"--gaussians must be from 1,000 to {MOST_GAUSSIANS:,}.")
    if not workloads or not gaussians:
        raise CommandError("--workloads and --gaussians each need at least one value.")
    if repeats < 1 or not 1 <= shrink <= MOST_SHRINK:
        raise CommandError(f"--repeats must be at least 1, and --shrink from 1 to {MOST_SHRINK}.")
    if json:  # a path that cannot be written fails now, and not after minutes
        json.parent.mkdir(parents=True, exist_ok=True)
        json.open("a").close()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop
    from splatad_ns.benchmark import report, suite  # PyTorch would slow the other verbs

    for results, case in suite.run_suite(choose_device(device), workloads, gaussians, repeats, shrink, preset):
        if json:
            json.write_text(json_library.dumps(results, indent=2) + "\n")
        if case["stages"]:
            show_table(*report.stage_table(case))
        else:
            say(f"Timed {case['name']}, with {case['gaussians']:,} Gaussians.")
    show_table(*report.summary_table(results))
    say(report.footer(results))
    note(*results["notes"])
