"""The speed of a camera and of a lidar. The profiles come last, since a profiler can slow a process for good."""

import pytest

from gpu_checks.cases import timing
from gpu_checks.cases.gpu import Record
from splatad_ns.benchmark.workloads import camera_case, lidar_case

SENSORS = {"camera": camera_case, "lidar": lidar_case}


@pytest.mark.parametrize("sensor", SENSORS)
@pytest.mark.parametrize("size", timing.GAUSSIANS)
def test_time(size: str, sensor: str, record_property: Record) -> None:
    timing.measure(record_property, lambda: SENSORS[sensor](*timing.fresh_street(size)))


@pytest.mark.parametrize("sensor", SENSORS)
def test_profile(sensor: str, record_property: Record) -> None:
    timing.profile(record_property, SENSORS[sensor](*timing.fresh_street("5M")).run)
