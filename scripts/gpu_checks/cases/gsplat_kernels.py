"""gsplat's `rasterization` beside ours, on the same Gaussians.

gsplat's own build compiles 26 files, each of which reads PyTorch's headers. Here the seven that `rasterization` needs
are compiled as two, with gsplat's flags.
"""

import importlib
import itertools
import re
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gsplat
import pytest
from torch.utils import cpp_extension

from gpu_checks.cases import REHEARSAL, WORK, timing
from gpu_checks.cases.gpu import GPU, Record
from splatad_ns import kernels
from splatad_ns.benchmark import suite
from splatad_ns.benchmark.workloads import Case, cloud_cases, splat_cases
from splatad_ns.kernels.nvrtc import gsplat_sources

BUILD, MODULE = WORK / "gsplat", "gsplat_rasterization"
MOST_ERROR = 0.05
"""Of ‖ours − gsplat's‖ / ‖gsplat's‖. gsplat cuts a splat off at 3σ, and we where its alpha falls below 1/255."""


def test_it_builds(monkeypatch: pytest.MonkeyPatch) -> None:
    if cpp_extension.CUDA_HOME is None:
        pytest.skip("needs nvcc")
    if REHEARSAL:
        monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0")
    else:
        monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)  # so that it is built for this GPU alone
    BUILD.mkdir(exist_ok=True)
    (BUILD / "lock").unlink(missing_ok=True)  # a build that was cut off leaves it
    cpp_extension.load(
        MODULE,
        sorted(map(str, Path(__file__).with_name("gsplat_build").glob("*.cu"))),
        extra_cuda_cflags=["-O3", "--use_fast_math"],
        extra_include_paths=[str(gsplat_sources()), str(gsplat_sources() / "third_party" / "glm")],
        extra_ldflags=library_folders(),
        build_directory=str(BUILD),
        verbose=True,
    )


def library_folders() -> list[str]:
    """nvcc's own -L options. PyTorch looks beside the nvcc on the PATH, which may be a script in another folder."""
    command = [f"{cpp_extension.CUDA_HOME}/bin/nvcc", "--dryrun", "-x", "cu", "/dev/null"]
    steps = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return list(dict.fromkeys(re.findall(r'"(-L[^"]+)"', steps)))


@pytest.fixture(scope="module")
def theirs() -> Callable[..., Any]:
    """In a rehearsal, gsplat is called as far as its first kernel, and then ours stands in."""
    if not (BUILD / f"{MODULE}.so").exists():
        pytest.skip("gsplat's kernels were not built")
    sys.path.append(str(BUILD))
    sys.modules["gsplat.csrc"] = built = importlib.import_module(MODULE)
    vars(built).update(built.CameraModelType.__members__)  # where gsplat looks for them
    if not REHEARSAL:
        return gsplat.rasterization
    with pytest.raises(RuntimeError, match="non-CUDA DeviceType"):
        suite.seconds_with_gsplat(next(cloud_cases(GPU, timing.SHRINK)), gsplat.rasterization, GPU, 1)
    return kernels.rasterization


@pytest.mark.parametrize("backward", [False, True], ids=["forward", "both ways"])
@pytest.mark.parametrize("workload", [*timing.GAUSSIANS, "cloud"])
def test_time(workload: str, backward: bool, theirs: Callable[..., Any], record_property: Record) -> None:
    def make() -> Case:
        cases = cloud_cases(GPU, timing.SHRINK) if workload == "cloud" else splat_cases(*timing.fresh_street(workload))
        return next(itertools.islice(cases, backward, None))

    case = timing.measure(record_property, make)
    seconds = suite.seconds_with_gsplat(case, theirs, GPU, timing.REPEATS)
    record_property("stand-in seconds" if REHEARSAL else "gsplat seconds", seconds)

    assert case.run_with
    outputs: list[Any] = [case.run(), case.run_with(theirs)]
    found, expected = (each[-1 if backward else 0] for each in outputs)  # the colours' gradient, or the image
    record_property("error", error := float((found - expected).norm() / expected.norm()))
    assert error < MOST_ERROR, "the two do not draw the same, so their times cannot be compared"
