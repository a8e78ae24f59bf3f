"""The CUDA kernels give the same results in any order of threads, and need every barrier that they have."""

import functools
import re
from pathlib import Path

import emulator
import pytest

from kernels import passes
from kernels.rendering import Oracle, assert_small
from kernels.scenes import camera_scene, lidar_scene, scattered
from splatad_ns.kernels import backend, driver

pytestmark = pytest.mark.usefixtures("emulation")

NARROW = {"azimuth": (20, 40), "elevation": (-8, 8)}
# Lists of several batches, in which some warps finish before others. The dense lidar's rays take several rounds.
SCENES = {
    "camera": lambda: camera_scene(500, width=19, height=14, sizes=(0.2, 1.0), opacity=(0.01, 0.5)),
    "lidar": lambda: lidar_scene(500, rays=scattered(300, **NARROW), sizes=(0.1, 0.4), opacity=(0.01, 0.5), **NARROW),
    "dense lidar": lambda: lidar_scene(
        1300, rays=scattered(40, **NARROW), sizes=(0.1, 0.8), opacity=(0.01, 0.4), channels=16, **NARROW
    ),
}
BARRIERS = [
    (f"cuda/{path.name}", name, occurrence)
    for path in sorted((backend.SOURCES / "cuda").glob("*.cu*"))
    for name in sorted(set(re.findall(r"__syncthreads\w*\(", path.read_text(encoding="utf-8"))))
    for occurrence in range(path.read_text(encoding="utf-8").count(name))
]


@functools.cache
def oracle(sensor):
    return Oracle(SCENES[sensor]())


CHECKS = {
    "camera": lambda: oracle("camera").errors("cpu"),
    "lidar": lambda: oracle("lidar").errors("cpu"),
    "dense lidar": lambda: oracle("dense lidar").errors("cpu"),
    "ssim": lambda: passes.ssim_errors("cpu"),
    "fused_adam": lambda: passes.fused_adam_errors("cpu"),
    "jobs": lambda: passes.penalty_errors("cpu"),
}


def check(name, order):
    with emulator.emulated(order):
        assert_small(CHECKS[name]())


@pytest.mark.parametrize("order", emulator.ORDERS)
@pytest.mark.parametrize("name", CHECKS)
def test_the_order_of_threads_does_not_matter(name, order):
    check(name, order)


@pytest.mark.parametrize(("file", "barrier", "occurrence"), BARRIERS)
def test_without_a_barrier_that_test_fails(file, barrier, occurrence):
    # A barrier that votes becomes a vote to carry on, so that only the waiting is lost and no thread leaves early.
    without = "void(" if barrier == "__syncthreads(" else "false && ("
    failure = pytest.raises((AssertionError, driver.CudaError), match=r"relative errors|LAUNCH_FAILED")
    with emulator.mutated(file, barrier, without, occurrence=occurrence), failure:
        for order in emulator.ORDERS:
            check(Path(file).stem if Path(file).stem in CHECKS else "camera", order)
