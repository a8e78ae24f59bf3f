"""The speed of training. It has a process of its own, since cuDNN would keep the algorithms that it chose for renders.

The profiles come last, since a profiler can slow a process for good.
"""

import pytest

from gpu_checks.cases import REHEARSAL, timing
from gpu_checks.cases.gpu import GPU, Record
from splatad_ns.benchmark import measures
from splatad_ns.benchmark.workloads import Case, step_cases, stepping
from splatad_ns.training.presets import Preset

KINDS = ("image", "sweep")
SUSTAINED_STEPS = 10 if REHEARSAL else 300


def case_of(size: str, kind: str) -> Case:
    """A step on a fresh street's image or sweep."""
    return next(case for case in step_cases(*timing.fresh_street(size)) if case.name.endswith(kind))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", timing.GAUSSIANS)
def test_time(size: str, kind: str, record_property: Record) -> None:
    timing.measure(record_property, lambda: case_of(size, kind))


def test_time_of_many_steps(record_property: Record) -> None:
    """Images and sweeps alike, with a round of densification every 100 steps, and no wait between steps."""
    step = stepping(*timing.fresh_street("5M"), Preset.steps // 4, "default")
    measures.seconds(step, GPU, repeats=4)
    seconds = measures.seconds(lambda: [step() for _ in range(SUSTAINED_STEPS)], GPU, repeats=1, warm_ups=0)
    record_property("steps", SUSTAINED_STEPS)
    record_property("seconds", seconds / SUSTAINED_STEPS)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", timing.GAUSSIANS)
def test_stages(size: str, kind: str, record_property: Record) -> None:
    timing.measure_stages(record_property, case_of(size, kind))


@pytest.mark.parametrize("kind", KINDS)
def test_profile(kind: str, record_property: Record) -> None:
    timing.profile(record_property, case_of("5M", kind).run)
