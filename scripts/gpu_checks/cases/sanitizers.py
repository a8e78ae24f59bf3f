"""Kernel tests under compute-sanitizer, which gives one verdict on a whole process."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from gpu_checks.cases import REHEARSAL
from gpu_checks.plan import CASES, SANITIZERS, kernel_tests
from gpu_checks.runner import PYTEST
from splatad_ns.kernels.backend import SOURCES

KERNEL_NAME = re.compile(r"(?:__global__ void (?:__launch_bounds__\(.*?\) )?|    SPLAT_\w+_KERNEL\()(\w+)[(,]")
TESTS = {
    "splats": "(reference and (long or around or 257 or pixel)) or each_body or each_hit or any_bits or absgrad",
    "others": "test_ssim or test_fused_adam or test_motion or test_develop or test_layer or test_shadow_pages"
    " or test_lighting or test_losses or test_parameters or test_side_sweep or test_lidar_rounds or terrain_on_a_gpu",
}
FOUND_ERRORS = 86
REFUSAL = "Device not supported"


@pytest.mark.parametrize("group", TESTS)
@pytest.mark.parametrize("tool", SANITIZERS)
def test_it_finds_nothing(tool: str, group: str) -> None:
    command = [*PYTEST, "tests/kernels", "--ignore=tests/kernels/test_properties.py"]
    command += kernel_tests(REHEARSAL, TESTS[group])
    if REHEARSAL:
        subprocess.run([*command, "--collect-only"], check=True)
    code, output = sanitized(tool, command)
    assert code != FOUND_ERRORS, f"{tool} found errors; see the log"
    assert code == 0, "the tests did not pass; see the log"
    assert " skipped" not in output and "SUMMARY: 0 " in output


def test_memcheck_finds_a_planted_overrun() -> None:
    """Without this, a filter that matches no kernel would pass."""
    code, output = sanitized("memcheck", [sys.executable, "-P", f"{CASES}/overrun.py"])
    assert code == FOUND_ERRORS and "Invalid __global__ write" in output


def options(tool: str) -> list[str]:
    """Only our kernels are checked, and not PyTorch's."""
    paths = sorted([*SOURCES.glob("cuda/*.cu"), *SOURCES.glob("math/*.h")])
    kernels = [name for path in paths for name in KERNEL_NAME.findall(path.read_text())]
    chosen = [f"--tool={tool}", f"--error-exitcode={FOUND_ERRORS}", "--launch-timeout=0", "--report-api-errors=no"]
    chosen += ["--padding=256"] if tool == "memcheck" else []
    return chosen + [f"--kernel-name=kernel_name={name}" for name in kernels]


def sanitized(tool: str, command: list[str]) -> tuple[int, str]:
    """Its exit code and its output, which also goes to the log."""
    if REHEARSAL:
        pytest.skip("needs a GPU")
    if shutil.which("compute-sanitizer") is None:
        pytest.skip("compute-sanitizer is not on the PATH")
    # PyTorch's cache would hide an overrun inside one of its large blocks.
    environment = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    output = ""
    with subprocess.Popen(
        ["compute-sanitizer", *options(tool), *command],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        for line in process.stdout or ():
            print(line, end="")
            output += line
    if REFUSAL in output:
        pytest.skip("compute-sanitizer does not support this device")
    return process.returncode, output
