"""A step of gpu_check.py: `splatad bench`, on a host that lacks the command line's libraries."""

import argparse
import json
from pathlib import Path

import torch
from rich.console import Console

from splatad_ns.evaluation.benchmark import report, suite


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("json", type=Path, help="gets the figures")
    parser.add_argument("gsplat_built", type=Path, help="a file without which gsplat is left out")
    parser.add_argument("--rehearse", action="store_true", help="tiny workloads on the CPU")
    options, console = parser.parse_args(), Console(width=120)
    results = suite.run_suite(
        torch.device("cpu" if options.rehearse else "cuda"),
        gaussians=(3000,) if options.rehearse else suite.STREET_GAUSSIANS,
        repeats=1 if options.rehearse else 11,
        shrink=16 if options.rehearse else 1,
        show=lambda case: console.print(report.stage_table(case)),
        with_gsplat=options.gsplat_built.exists(),
    )
    options.json.write_text(json.dumps(results, indent=2) + "\n")
    console.print(report.summary_table(results))
    print(report.machine_line(results), *results["notes"], sep="\n")


if __name__ == "__main__":
    main()
