"""What the timed cases share: the benchmark's street with the `splatad` preset, its figures, and a profile."""

import copy
import functools
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import torch
from rich.console import Console
from torch.autograd import DeviceType

from gpu_checks.cases import REHEARSAL
from gpu_checks.cases.gpu import GPU, Record
from splatad_ns.benchmark import measures, report, suite
from splatad_ns.benchmark.street import street
from splatad_ns.benchmark.workloads import Case
from splatad_ns.drive.log import DriveLog
from splatad_ns.scene.scene import Scene

GAUSSIANS = {"5M": 4000, "500k": 3000} if REHEARSAL else {"5M": 5_000_000, "500k": 500_000}
SHRINK, REPEATS = (16, 1) if REHEARSAL else (1, 15)
PROFILED_CALLS, PROFILE_ROWS = 3, 30


@functools.cache
def machine() -> measures.Machine:
    """The GPU's own rates, measured once in a process."""
    return measures.Machine.measure(GPU, REPEATS, SHRINK)


def fresh_street(size: str) -> tuple[Scene, DriveLog]:
    """A copy of the street on the GPU, which a case may change."""
    scene, log = _street(size)
    return copy.deepcopy(scene).to(GPU), log


def measure(record: Record, make: Callable[[], Case]) -> Case:
    """Records a case's time as `splatad bench` takes it. Its memory includes what `make` puts on the GPU."""
    record("machine", asdict(machine()))
    before = measures.bytes_in_use(GPU)
    figures = suite.measure(case := make(), GPU, machine(), REPEATS, before)
    for name, value in figures.items():
        record(name, value)
    return case


def measure_stages(record: Record, case: Case) -> None:
    """Records a case's time by stage. Call it after all timings, since a profiler can slow a process for good."""
    record("stages", stages := suite.measure_stages(case, GPU, machine(), PROFILED_CALLS))
    Console(width=120).print(report.stage_table({"name": case.name, "stages": stages} | asdict(case.work)))
    assert stages["blend"]["seconds"] > 0, "the profiler did not see the kernels"


def profile(record: Record, work: Callable[[], object]) -> None:
    """Records where one call spends its time, by kernel on the GPU and by operator on the host."""
    measures.seconds(work, GPU, repeats=1)
    with torch.profiler.profile() as profiler:
        record("profiled seconds", measures.seconds(work, GPU, PROFILED_CALLS, warm_ups=0))
    events = profiler.key_averages()
    # A range that PyTorch annotates, such as an optimiser's step, also appears on the GPU, around its kernels.
    kernels = [each for each in events if each.device_type == DeviceType.CUDA and not each.is_user_annotation]
    operators = [each for each in events if each.device_type == DeviceType.CPU]
    record("GPU", _rows(kernels, "self_device_time_total"))
    record("host", _rows(operators, "self_cpu_time_total"))
    assert operators if REHEARSAL else kernels, "the profiler recorded nothing"


def _rows(events: list[Any], microseconds: str) -> dict[str, Any]:
    """For one call: the totals, and the costliest."""
    rows = [
        {"name": each.key[:160], "count": each.count / PROFILED_CALLS, "ms": taken / PROFILED_CALLS / 1e3}
        for each in events
        if (taken := getattr(each, microseconds))
    ]
    totals = {key: sum(row[key] for row in rows) for key in ("count", "ms")}
    return totals | {"costliest": sorted(rows, key=lambda row: -row["ms"])[:PROFILE_ROWS]}


@functools.cache
def _street(size: str) -> tuple[Scene, DriveLog]:
    return street(GAUSSIANS[size], SHRINK)
