"""The GPU check's plan and packing, and how it runs its jobs, with small tests in their place."""

import ast
import io
import json
import os
import re
import signal
import subprocess
import sys
import time
from importlib import metadata
from pathlib import Path

import pytest
from gpu_checks import pack, plan
from gpu_checks.plan import Job, Step
from gpu_checks.results import Results
from gpu_checks.runner import GRACE_SECONDS, Runner
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

SCRIPTS = pack.ROOT / "scripts"
ENVIRONMENT = os.environ | {"PYTHONPATH": str(SCRIPTS), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
IMPORTS = "import os, sys, time, pytest\nfrom unittest import mock\n"


@pytest.mark.parametrize("command", ["correctness", "benchmark", "tools"])
def test_a_commands_steps_add_up_to_under_nine_minutes(command):
    steps = plan.commands()[command]
    ending = 2 * GRACE_SECONDS * max(len(step.jobs) for step in steps)
    assert sum(step.seconds for step in steps) + ending < 9 * 60
    assert steps[0].essential and "install" in [job.name for job in steps[0].jobs], "the host may be a bare one"


def test_whatever_is_timed_runs_alone():
    commands = plan.commands()
    assert [len(step.jobs) for step in (*commands["benchmark"][1:], commands["tools"][-1])] == [1] * 4


def test_the_docs_give_every_job_and_limit():
    text = (pack.ROOT / "docs" / "gpu-check.md").read_text()
    for step in (step for steps in plan.commands().values() for step in steps):
        assert f"{step.seconds} s" in text and all(f"`{job.name}`" in text for job in step.jobs)


def job(folder, name, code, case_seconds=600):
    (path := folder / f"{name}.py").write_text(IMPORTS + code)
    return Job(name, (str(path),), case_seconds)


def run(folder, *steps):
    results = Results(folder / "results.json", [job.name for step in steps for job in step.jobs])
    Runner(results, log := io.StringIO(), ENVIRONMENT, cores=4).run(list(steps))
    return json.loads(results.path.read_text()), log.getvalue()


def verdicts(results):
    return {
        name.partition("::test_")[2] or f"{job} {name}": case["verdict"]
        for job, cases in results["jobs"].items()
        for name, case in cases.items()
    }


@pytest.fixture
def clock_that_jumps(tmp_path, monkeypatch):
    """An hour passes when a case makes this file, so that no test waits for a time limit or races one."""
    sign, monotonic, hours = tmp_path / "hanging", time.monotonic, [0]

    def now():
        if sign.exists():
            sign.unlink()
            hours[0] += 1
        return monotonic() + 3600 * hours[0]

    monkeypatch.setattr(time, "monotonic", now)
    results = tmp_path / "results.json"
    return (
        f"def test_hangs():\n    while 'unfinished' not in open({str(results)!r}).read(): time.sleep(0.01)\n"
        f"    time.sleep(0.2); open({str(sign)!r}, 'x'); time.sleep(600)\n"
    )


def test_a_case_that_hangs_fails_crashes_or_breaks_cuda_leaves_the_others_their_verdicts(tmp_path, clock_that_jumps):
    code = f"""{clock_that_jumps}
def test_fails(record_property): record_property("error", 0.5); assert 0.5 < 0.1
def test_crashes(): os._exit(0)
def test_breaks_cuda():
    sys.modules["torch"] = mock.Mock(**{{"cuda.synchronize.side_effect": RuntimeError}})
    raise RuntimeError("an illegal address")
def test_skips(): pytest.skip("needs two GPUs")
def test_passes(): assert "torch" not in sys.modules
"""
    results, log = run(tmp_path, Step((job(tmp_path, "cases", code),), 10_000))
    failed = dict.fromkeys(("fails", "crashes", "breaks_cuda"), "FAILED")
    assert verdicts(results) == {"hangs": "OUT OF TIME", **failed, "skips": "skipped", "passes": "passed"}
    cases = {name.partition("::test_")[2]: case for name, case in results["jobs"]["cases"].items()}
    assert cases["fails"]["figures"] == {"error": 0.5} and cases["skips"]["reason"] == "needs two GPUs"
    assert results["outcome"] == "failed" and re.search(r"line \d+ in test_hangs", log)


def test_a_step_that_reaches_its_limit_leaves_the_next_one_its_own(tmp_path, clock_that_jumps):
    slow = job(tmp_path, "slow", f"{clock_that_jumps}def test_later(): pass", case_seconds=10_000)
    results, _ = run(tmp_path, Step((slow,), 3500), Step((job(tmp_path, "next", "def test_next(): pass"),), 600))
    assert verdicts(results) == {"hangs": "OUT OF TIME", "later": "not run", "next": "passed"}


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        ("def test_it(): pass", "passed"),
        ("def test_it(): pytest.skip()", "incomplete"),
        ("import absent", "failed"),
        ("", "failed"),
        ("import atexit; atexit.register(os._exit, 9)\ndef test_it(): pass", "failed"),
    ],
    ids=["passes", "skips", "cannot import", "has no case", "crashes at its exit"],
)
def test_only_a_job_whose_every_case_passed_lets_the_command_pass_or_go_on(tmp_path, code, outcome):
    setup, later = job(tmp_path, "setup", code), job(tmp_path, "later", "def test_later(): pass")
    results, _ = run(tmp_path, Step((setup,), 600, essential=True), Step((later,), 600))
    assert results["outcome"] == outcome
    assert ("later (the job)" in verdicts(results)) == (outcome != "passed")


def test_a_command_that_is_killed_leaves_the_verdicts_so_far(tmp_path):
    results = tmp_path / "results.json"
    code = f"""def test_first(): pass
def test_kills():
    while not all(word in open({str(results)!r}).read() for word in ("passed", "unfinished")): time.sleep(0.01)
    os.kill(os.getppid(), 9); os._exit(0)
def test_last(): pass"""
    program = f"""import os, sys, pathlib
from gpu_checks.runner import Job, Results, Runner, Step
results = Results(pathlib.Path({str(results)!r}), ["cases"])
Runner(results, sys.stdout, dict(os.environ), 2).run([Step(({job(tmp_path, "cases", code)!r},), 600)])"""
    environment = ENVIRONMENT | {"TMPDIR": str(tmp_path)}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == -signal.SIGKILL
    left = json.loads(results.read_text())
    assert verdicts(left) == {"first": "passed", "kills": "unfinished", "last": "not run"}
    assert left["outcome"] == "incomplete"


def source_of(module):
    """The file of one of the project's modules."""
    name = module.replace("splatad_ns.dataparsers", "dataparsers").replace(".", "/")
    paths = (
        folder / f"{name}{end}"
        for folder in (pack.ROOT, SCRIPTS, pack.ROOT / "tests")
        for end in (".py", "/__init__.py")
    )
    return next(filter(Path.is_file, paths), None)


def imports_of(node, package, lazy=False):
    """Each module or name that it imports, and whether that waits for a call."""
    if isinstance(node, ast.Import):
        yield from ((alias.name, lazy) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = ".".join(
            filter(None, (*(package[: len(package) + 1 - node.level] if node.level else ()), node.module))
        )
        yield from ((f"{module}.{alias.name}", lazy) for alias in node.names)
    lazy |= isinstance(node, ast.FunctionDef) or (
        isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)
    )
    for child in ast.iter_child_nodes(node):
        yield from imports_of(child, package, lazy)


def libraries_reached(files):
    """Each library's import name with whether it is imported lazily, and a file that does so."""
    waiting, seen, libraries = [(file, False) for file in files], set(), {}
    while waiting:
        if (entry := waiting.pop()) in seen:
            continue
        seen.add(entry)
        file = entry[0].relative_to(pack.ROOT)
        for name, lazy in imports_of(ast.parse(entry[0].read_text()), file.parts[:-1], entry[1]):
            parts = name.split(".")
            own = [path for end in range(len(parts)) if (path := source_of(".".join(parts[: end + 1])))]
            waiting += [(path, lazy) for path in own]
            if not own and parts[0] not in sys.stdlib_module_names:
                libraries[parts[0], lazy] = str(file)
    return libraries


def test_all_that_the_cases_import_is_on_the_host_or_packed():
    """If this fails, add the library to PACKED in scripts/gpu_checks/pack.py, or import it where it is called."""
    files = [*SCRIPTS.glob("gpu_checks/**/*.py"), *pack.ROOT.glob("tests/kernels/*.py")]
    files += [pack.ROOT / "tests" / "lighting" / name for name in ("conftest.py", "test_devices.py")]
    reached, available = libraries_reached(files), {*pack.ON_HOST.values(), *pack.PACKED.values()}
    assert {("pydantic", False), ("pyproj", True)} <= reached.keys()
    lacking = {
        library: file
        for (library, lazy), file in reached.items()
        if library not in available and not (lazy and library in pack.NOT_CALLED)
    }
    assert not lacking


def test_all_that_the_packed_wheels_need_is_on_the_host_or_packed_and_pinned():
    needs = [Requirement(text) for package in pack.PACKED for text in metadata.requires(package) or ()]
    needed = {canonicalize_name(need.name) for need in needs if not need.marker or need.marker.evaluate({"extra": ""})}
    assert "pydantic-core" in needed and needed <= {*pack.ON_HOST, *pack.PACKED}
    pins = (pack.ROOT / "constraints.txt").read_text().splitlines()
    assert set(pack.PACKED) <= {canonicalize_name(pin.partition("==")[0]) for pin in pins}
