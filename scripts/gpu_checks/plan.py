"""The three commands: their steps, the jobs that each step runs side by side, and their time limits."""

from dataclasses import dataclass

TIME_LIMIT = 540
"""Seconds. A command's steps add up to less, which leaves time to end its processes."""
CASES = "scripts/gpu_checks/cases"
SANITIZERS = ("memcheck", "racecheck", "synccheck")


@dataclass(frozen=True)
class Job:
    """One pytest process, which is started again for the remaining cases if a case hangs it or ends it."""

    name: str
    arguments: tuple[str, ...]
    case_seconds: float
    """The most that one case may take, or the imports before the first."""


@dataclass(frozen=True)
class Step:
    jobs: tuple[Job, ...]
    seconds: float
    """Its time limit, to which the time that earlier steps left unused is added."""
    essential: bool = False
    """Whether the later steps depend on it."""


def commands(rehearse: bool = False) -> dict[str, list[Step]]:
    """Whatever is timed has a step to itself. Within a command, what matters most comes first."""

    def cases(name: str, case_seconds: float, file: str, *keywords: str) -> Job:
        return Job(name, (f"{CASES}/{file}.py", *keywords), case_seconds)

    def tests(name: str, *paths: str) -> Job:
        return Job(name, (*paths, *kernel_tests(rehearse)), 120)

    setup = Step((cases("install", 130, "install"), cases("host", 130, "host")), 130, essential=True)
    slow = {name: f"tests/kernels/test_{name}.py" for name in ("full_size", "properties", "terrain")}
    correctness = (
        tests("kernels", "tests/kernels", *(f"--ignore={path}" for path in slow.values())),
        tests("kernels-full-size", slow["full_size"], "tests/lighting/test_devices.py"),
        tests("kernels-properties", slow["properties"]),
        tests("kernels-terrain", slow["terrain"]),
        cases("steps", 120, "steps"),
        cases("simulator", 120, "simulator"),
        cases("kitti-small", 300, "kitti", "-k", "small"),
        cases("kitti-full", 300, "kitti", "-k", "full"),
    )
    sanitizers = tuple(
        cases(f"{tool}-{group}", 280, "sanitizers", "-k", f"{tool} and {group}")
        for tool in SANITIZERS
        for group in ("splats", "others")
    )
    sanitizers += (cases("memcheck-planted", 280, "sanitizers", "-k", "planted"),)
    return {
        "correctness": [setup, Step(correctness, 390)],
        "benchmark": [
            setup,
            Step((cases("renders", 60, "timed_renders"),), 110),
            Step((cases("training", 60, "timed_training"),), 130),
            Step((cases("product", 60, "timed_product"),), 150),
        ],
        "tools": [
            setup,
            Step((cases("gsplat-build", 440, "gsplat_kernels", "-k", "builds"), *sanitizers), 310),
            Step((cases("gsplat", 60, "gsplat_kernels", "-k", "not builds"),), 80),
        ],
    }


def kernel_tests(rehearse: bool, named: str = "") -> tuple[str, ...]:
    """pytest's options for the tests that one GPU can run, or for their twins in the emulator."""
    keywords = ["emulated and cuda" if rehearse else "not a_gpu_need_not_be_the_current_one"]
    keywords += [f"({named})"] if named else []
    return "-m", "not gpu" if rehearse else "gpu", "-k", " and ".join(keywords)
