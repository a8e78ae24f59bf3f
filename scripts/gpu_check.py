"""Checks the CUDA kernels, a short training and their speed on a GPU host with no network, in under 10 minutes.

Run scripts/pack_gpu_check.py first, on a machine that has one. Nothing is installed outside a temporary folder.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

ROOT = Path(__file__).resolve().parents[1]
PACK = ROOT / "gpu-check"
TIME_LIMIT = 580
"""Seconds for all steps together."""
PYTHON = (sys.executable, "-P")  # -P keeps the checkout's unbuilt package off the import path
PYTEST = (*PYTHON, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider")
FIND_CARD = "import torch; print(torch.__version__, torch.cuda.get_device_name(), torch.cuda.get_device_capability())"
FIND_EMULATOR = "import sys; sys.path.append('tests'); import emulator; assert emulator.available(), 'no emulator'"
BUILD_GSPLAT = "import sys; from gsplat.cuda._backend import _C; assert _C, 'no nvcc'; open(sys.argv[1], 'w')"
SANITIZED_TESTS = (
    "(reference and (long or around or 257 or pixel)) or each_body or any_bits or test_ssim or test_descent"
)
SANITIZER_REFUSAL = "Device not supported"


@dataclass(frozen=True)
class Step:
    name: str
    command: list[str]
    seconds: int
    """The most that it may take, so that one hang leaves time for the other steps."""
    essential: bool = False
    """Whether the later steps depend on it."""
    environment: dict[str, str] = field(default_factory=dict)
    skipped_because: str = ""
    starts_after: str = ""
    """The step after which it starts in the background. At its own turn it is only waited for."""
    shown_lines: int = 6


def plan(scratch: Path, figures: Path, rehearse: bool) -> list[Step]:
    def tests(named: str) -> list[str]:
        chosen = ["-k", f"cuda-emulated and ({named})"] if rehearse else ["-m", "gpu", "-k", named]
        return [*PYTEST, "tests/kernels", "--ignore=tests/kernels/test_properties.py", *chosen]  # needs Hypothesis

    install = [*PYTHON, "-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    install += [f"--target={scratch / 'site'}", f"--config-settings=build-dir={scratch / 'build'}"]
    install += [str(ROOT), *map(str, sorted(PACK.glob("wheels/*.whl")))]
    training = [*PYTHON, "scripts/gpu_check_training.py", str(PACK / "kitti"), *(["--rehearse"] if rehearse else [])]
    steps = [
        Step("install", install, 150, essential=True),
        Step("card", [*PYTHON, "-c", FIND_EMULATOR if rehearse else FIND_CARD], 60, essential=True),
        Step("kernel tests", tests("not agrees_with_the_cpu"), 180),
        Step("agreement with the CPU", tests("agrees_with_the_cpu"), 90),
        Step("training", training, 240),
    ]

    sanitizer = shutil.which("compute-sanitizer")
    lacking = "it needs a card" if rehearse else "" if sanitizer else "compute-sanitizer is not on the PATH"
    # PyTorch's cache would hide an overrun inside one of its large blocks. It also makes driver calls that may fail.
    uncached = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    for tool in ("memcheck", "racecheck", "synccheck"):
        command = [str(sanitizer), "--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        command += ["--kernel-name", "regex=cull|^bin|project_|blend_|ssim_|descend"]
        command += ["--padding", "256"] if tool == "memcheck" else []
        command += tests(SANITIZED_TESTS)
        steps.append(Step(tool, command, 90, environment=uncached, skipped_because=lacking))

    built, jobs = str(scratch / "gsplat-built"), {"MAX_JOBS": str(max((os.cpu_count() or 1) - 2, 1))}
    build, lacking = [*PYTHON, "-c", BUILD_GSPLAT, built], "it needs a card" if rehearse else ""
    steps.append(Step("gsplat", build, 240, environment=jobs, skipped_because=lacking, starts_after="install"))
    benchmark = [*PYTHON, "scripts/gpu_check_benchmark.py", str(figures), built, *(["--rehearse"] if rehearse else [])]
    return [*steps, Step("benchmark", benchmark, 240, shown_lines=22)]


@contextmanager
def started(step: Step, environment: dict[str, str]) -> Iterator[tuple[subprocess.Popen[bytes], IO[str]]]:
    """The step's process, and the file that it prints to. Leaving ends it, with its children."""
    with tempfile.TemporaryFile("w+", errors="replace") as printed:
        options = {"cwd": ROOT, "env": environment | step.environment, "stdout": printed, "stderr": printed}
        process = subprocess.Popen(step.command, start_new_session=True, **options)  # type: ignore[call-overload]
        try:
            yield process, printed
        finally:
            end(process)


def end(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def finish(step: Step, process: subprocess.Popen[bytes], printed: IO[str], seconds_left: float) -> tuple[str, str]:
    """The verdict, which starts with passed, skipped or FAILED, and all that the step printed."""
    try:
        verdict = "FAILED" if process.wait(min(step.seconds, seconds_left)) else "passed"
    except subprocess.TimeoutExpired:
        verdict = "FAILED: out of time"
        end(process)
    printed.seek(0)
    output = printed.read()
    if verdict == "FAILED" and "sanitizer" in step.command[0] and SANITIZER_REFUSAL in output:
        verdict = "skipped: compute-sanitizer does not support this device"
    return verdict, output


def run(steps: list[Step], environment: dict[str, str]) -> Iterator[tuple[Step, float, str, str]]:
    """Each step with its seconds, its verdict and its output."""
    deadline = time.monotonic() + TIME_LIMIT
    running: dict[str, tuple[subprocess.Popen[bytes], IO[str]]] = {}
    with ExitStack() as stack:
        for step in steps:
            start, verdict, output = time.monotonic(), f"skipped: {step.skipped_because}", ""
            if not step.skipped_because:
                process, printed = running.get(step.name) or stack.enter_context(started(step, environment))
                verdict, output = finish(step, process, printed, deadline - start)
            yield step, time.monotonic() - start, verdict, output
            if step.essential and verdict != "passed":
                return
            for later in steps:
                if later.starts_after == step.name and not later.skipped_because:
                    running[later.name] = stack.enter_context(started(later, environment))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--log", type=Path, default=ROOT / "outputs" / "gpu-check.log", help="gets all the output")
    parser.add_argument("--rehearse", action="store_true", help="let the emulator and the CPU stand in for the card")
    parser.add_argument("--skip", nargs="+", default=[], metavar="STEP", help="leave out the steps with these names")
    options = parser.parse_args()
    if not any(PACK.glob("wheels/*.whl")) or not (PACK / "kitti").is_dir():
        sys.exit(f"{PACK} lacks the wheels or the drive. Make it with scripts/pack_gpu_check.py and copy it here.")
    options.log.parent.mkdir(parents=True, exist_ok=True)

    summary, failed = [], False
    with tempfile.TemporaryDirectory() as folder, options.log.open("w", encoding="utf-8") as log:
        scratch = Path(folder)
        environment = os.environ | {"PYTHONPATH": str(scratch / "site"), "PYTHONUNBUFFERED": "1"}
        environment |= {"XDG_CACHE_HOME": str(scratch / "cache")}  # so that every kernel is compiled here
        environment |= {"TORCH_EXTENSIONS_DIR": str(scratch / "extensions")}
        steps = plan(scratch, options.log.absolute().with_suffix(".json"), options.rehearse)
        if unknown := set(options.skip) - {step.name for step in steps if not step.essential}:
            parser.error(f"no step that can be skipped is named {' or '.join(sorted(unknown))}")
        for step, seconds, verdict, output in run([s for s in steps if s.name not in options.skip], environment):
            summary.append(f"{step.name:<24}{seconds:4.0f} s  {verdict}")
            failing = verdict.startswith("FAILED")
            print(summary[-1], output, sep="\n", file=log, flush=True)
            print(summary[-1], *output.splitlines()[-(40 if failing else step.shown_lines) :], sep="\n    ", flush=True)
            failed |= failing
    outcome = "failed" if failed else "passed"
    closing = f"The rehearsal {outcome}; no card was used." if options.rehearse else f"The GPU check {outcome}."
    print("", *summary, f"{closing} All output is in {options.log}.", sep="\n")
    sys.exit(failed)


if __name__ == "__main__":
    main()
