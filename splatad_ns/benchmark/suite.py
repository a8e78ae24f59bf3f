"""Runs the workloads and their baselines in one process, and gathers the figures."""

import functools
import importlib
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any, Literal

import torch

from splatad_ns.benchmark import measures
from splatad_ns.benchmark.measures import Machine, seconds_by_stage
from splatad_ns.benchmark.street import street
from splatad_ns.benchmark.workloads import Case, cloud_cases, lit_case, step_cases, street_cases
from splatad_ns.kernels import backend
from splatad_ns.training import presets

FORMAT_VERSION = 1
Workload = Literal["cloud", "street", "step", "lighting"]
STREET_GAUSSIANS = (500_000, 5_000_000)
MOST_FOR_ONE_THREAD = 500_000
"""Gaussians beyond which the single-thread baselines would take too long."""

Json = dict[str, Any]


def run_suite(
    device: torch.device,
    workloads: Collection[Workload],
    gaussians: Sequence[int],
    repeats: int,
    shrink: int,
    preset: presets.PresetName,
) -> Iterator[tuple[Json, Json]]:
    """Times every case, and then profiles each, since a profiler can slow a process for good.

    Yields the results so far, and the case that has just gained figures. `shrink` divides the sensors' sizes."""
    machine = Machine.measure(device, repeats, shrink)
    results: Json = {"version": FORMAT_VERSION, "preset": preset, "shrink": shrink, "machine": asdict(machine)}
    results |= {"cases": [], "notes": []}

    @functools.cache
    def gsplat() -> Callable[..., Any] | None:
        try:
            return _gsplat()
        except (ImportError, RuntimeError, OSError) as error:
            results["notes"].append(f"gsplat is left out: {error}")
            return None

    def street_of(count: int, make: Callable[..., Iterable[Case]]) -> Iterator[Case]:
        scene, log = street(count, shrink, preset)
        yield from make(scene.to(device), log)

    def groups() -> Iterator[Iterator[Case]]:
        if "cloud" in workloads:
            yield cloud_cases(device, shrink)
        yield from (street_of(count, make) for name, make in makers.items() if name in workloads for count in gaussians)

    makers: dict[Workload, Callable[..., Iterable[Case]]] = {
        "street": street_cases,
        "step": functools.partial(step_cases, preset=preset),
        "lighting": lambda scene, log: [lit_case(scene, log)],
    }
    for group in groups():
        before = measures.bytes_in_use(device)
        for case in group:
            figures = measure(case, device, machine, repeats, before)
            figures |= {"baselines": _baselines(case, device, repeats, gsplat), "stages": {}}
            results["cases"].append(figures)
            del case  # or its tensors would count towards the next one's memory
            yield results, figures
    for figures, case in zip(results["cases"], itertools.chain.from_iterable(groups()), strict=True):
        if not case.unlit:  # a lit frame is many renders, whose stages would be lumped together
            figures["stages"] = measure_stages(case, device, machine, repeats)
            if not figures["stages"]["blend"]["seconds"]:
                results["notes"].append(f"The profiler saw no kernels in {case.name}. Check that CUPTI works here.")
            yield results, figures


def measure(case: Case, device: torch.device, machine: Machine, repeats: int, bytes_before: int | None) -> Json:
    """Times a case as a whole, and takes its peak memory above `bytes_before`."""
    measures.bytes_in_use(device)
    seconds = measures.seconds(case.run, device, repeats)
    return {
        "name": case.name,
        "seconds": seconds,
        "units": seconds / machine.unit_seconds,
        "peak_bytes": None if bytes_before is None else measures.peak_bytes(device) - bytes_before,
        "rays_per_second": case.work.rays / seconds,
        **asdict(case.work),
    }


def measure_stages(case: Case, device: torch.device, machine: Machine, repeats: int) -> Json:
    """Profiles a case after a warm-up, and sets each stage's time beside the least that the machine could take."""
    case.run()
    costs, stages = case.work.costs(), Json()
    for stage, taken in seconds_by_stage(case.run, device, repeats).items():
        stages[stage] = {"seconds": taken, "floor_seconds": None}
        if cost := costs.get(stage):
            in_cnn = stage.startswith("decode") and not case.work.is_lidar
            rate = machine.decoder_operations_per_second if in_cnn else machine.operations_per_second
            floor = max(cost.operations / rate, cost.bytes / machine.bytes_per_second)
            stages[stage] |= cost._asdict() | {"floor_seconds": floor}
    return stages


def _baselines(case: Case, device: torch.device, repeats: int, gsplat: Callable[[], Any]) -> dict[str, float]:
    """Seconds that the same case takes in other ways."""
    if case.unlit:
        return {"unlit": measures.seconds(case.unlit, device, repeats)}
    if device.type == "cuda":
        return {"gsplat": seconds_with_gsplat(case, gsplat(), device, repeats)} if case.run_with and gsplat() else {}
    if case.work.gaussians > MOST_FOR_ONE_THREAD:
        return {}
    with _one_thread():
        found = {"one thread": measures.seconds(case.run, device, repeats, warm_ups=1)}
        if case.name.startswith("cloud") or case.work.is_lidar:  # a scalar CNN would take minutes
            with backend.cpu_build("scalar"):
                found["scalar"] = measures.seconds(case.run, device, 1, warm_ups=0)
    return found


def seconds_with_gsplat(case: Case, gsplat: Callable[..., Any], device: torch.device, repeats: int) -> float:
    """Times a case through gsplat, packed or not: whichever is faster on this scene."""
    assert case.run_with
    runs = (functools.partial(case.run_with, functools.partial(gsplat, packed=mode)) for mode in (True, False))
    return min(measures.seconds(run, device, repeats) for run in runs)


@contextmanager
def _one_thread() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _gsplat() -> Callable[..., Any]:
    """The first call builds gsplat's own kernels with nvcc, which takes minutes."""
    if importlib.import_module("gsplat.cuda._backend")._C is None:
        raise RuntimeError("its kernels need nvcc, which was not found.")
    return importlib.import_module("gsplat").rasterization
