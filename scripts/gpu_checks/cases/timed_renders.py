"""The speed of a camera and of a lidar. The profiles come last, since a profiler can slow a process for good."""

import pytest

from gpu_checks.cases import timing
from gpu_checks.cases.gpu import Record
from splatad_ns.benchmark.workloads import Case, render_case

SENSORS = ("camera", "lidar")


def case_of(size: str, sensor: str) -> Case:
    """One sensor's render of a fresh street."""
    scene, log = timing.fresh_street(size)
    return render_case(scene, log.images[0] if sensor == "camera" else log.sweeps[0])


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("size", timing.GAUSSIANS)
def test_time(size: str, sensor: str, record_property: Record) -> None:
    timing.measure(record_property, lambda: case_of(size, sensor))


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("size", timing.GAUSSIANS)
def test_stages(size: str, sensor: str, record_property: Record) -> None:
    timing.measure_stages(record_property, case_of(size, sensor))


@pytest.mark.parametrize("sensor", SENSORS)
def test_profile(sensor: str, record_property: Record) -> None:
    timing.profile(record_property, case_of("5M", sensor).run)
