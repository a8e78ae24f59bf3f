"""What can be read of the CUDA kernels without a GPU: ptxas' allotments, and events counted in the emulator."""

import argparse
import sys
from pathlib import Path

import torch
from rich import box
from rich.console import Console
from rich.table import Table

from splatad_ns.benchmark.street import street
from splatad_ns.benchmark.workloads import cloud_cases, step_cases
from splatad_ns.kernels import backend

sys.path.extend(str(Path(__file__).resolve().parents[1] / folder) for folder in ("tests", "scripts"))
import emulator
from emulator.lanes import count_sweep
from kernel_resources import kernel_resources

PROGRAMS = (
    *((stage, sensor) for stage in ("project", "bin") for sensor in ("Camera", "Lidar")),
    ("blend", "Camera", 3),
    ("blend", "Camera", 16),
    ("blend_rays", "Lidar", 16),
    ("ssim",),
    ("fused_adam",),
    ("motion",),
    ("shadows",),
    ("lighting",),
)
EVENTS = ("atomics", "shuffles", "votes", "barriers", "busiest warp")


def resources(architecture: int) -> Table:
    table = Table(f"sm_{architecture}", "Kernel", "Registers", "Spilled bytes", "Shared bytes", box=box.MARKDOWN)
    for program in PROGRAMS:
        for kernel, used in kernel_resources(backend.cuda_program(*program), architecture).items():  # type: ignore[arg-type]
            figures = (used.registers, used.spill_bytes, used.shared_bytes)
            table.add_row(" ".join(map(str, program[1:])), kernel, *map(str, figures))
    return table


def events(shrink: int) -> Table:
    table = Table("Case", "Kernel", *EVENTS, box=box.MARKDOWN)
    with emulator.emulated():
        _, both_ways = cloud_cases(torch.device("cpu"), shrink)
        for case in (both_ways, *step_cases(*street(500_000 // shrink**2, shrink, "paper"), "paper")):
            with emulator.counted() as totals:
                case.run()
            work = case.work
            table.add_row(case.name, f"{work.pairs:,} pairs, {work.contributions_per_ray * work.rays:,.0f} blends")
            for kernel, counts in totals.items():
                if any(counts[name] for name in EVENTS):
                    table.add_row("", kernel, *(f"{counts[name]:,}" for name in EVENTS))
    return table


def lanes(gaussians: int) -> Table:
    """How full and how even the warps are that blend the street's whole sweep."""
    sweep = count_sweep(*street(gaussians))
    title = f"Street lidar, {gaussians:,} Gaussians: {sweep.pairs:,} pairs, {sweep.blends:,} blends"
    columns = ("Warps", "Shuffles and votes", "Busiest warp / mean", "Rounds", "Most rounds / mean", "Useful lanes")
    table = Table("Kernel", *columns, "Atomics", title=title, box=box.MARKDOWN)
    for name, kernel in sweep.kernels.items():
        # `find_hits` blends nothing. Each of its votes tests 32 splats against a ray, and a lane that hits is useful.
        useful = sweep.blends / (kernel.rounds or kernel.operations)
        work = f"{kernel.warps:,}", f"{kernel.operations:,}", f"{kernel.busiest_over_mean:.2f}"
        rounds = (f"{kernel.rounds:,}", f"{kernel.most_rounds_over_mean:.2f}") if kernel.rounds else ("", "")
        table.add_row(name, *work, *rounds, f"{useful:.1f}", f"{kernel.atomics:,}")
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architecture", type=int, default=90)
    parser.add_argument("--shrink", type=int, default=4, help="divides the sensors' sizes; the emulator is slow")
    parser.add_argument("--gaussians", type=int, default=5_000_000, help="of the street whose whole sweep is counted")
    options = parser.parse_args()
    Console(width=160).print(resources(options.architecture), events(options.shrink), lanes(options.gaussians))


if __name__ == "__main__":
    main()
