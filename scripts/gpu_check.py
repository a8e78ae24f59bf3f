"""Tests and times splatad-ns on a GPU host with no network. Each command takes under 9 minutes.

Run scripts/pack_gpu_check.py first, on a machine that has one. docs/gpu-check.md has the details.
"""

import argparse
import fcntl
import os
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gpu_checks import pack, plan
from gpu_checks.results import EXIT_CODES, Results
from gpu_checks.runner import Runner

REHEARSAL_SLOWNESS = 10


def main() -> None:
    """Runs one command under the work folder's lock, and exits with its outcome."""
    options = parsed_options()
    if missing := [path.name for path in (pack.WHEELS, pack.KITTI, pack.SCENE, pack.TERRAIN) if not path.exists()]:
        sys.exit(f"{pack.PACK} lacks {', '.join(missing)}. Make it with scripts/pack_gpu_check.py and copy it here.")
    for folder in (options.work, options.results):
        folder.mkdir(parents=True, exist_ok=True)
    with (options.work / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"Another command is at work in {options.work}. Wait for it to end.")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        results = run(options)
    subject = f"The rehearsal of {options.command}, with no GPU" if options.rehearse else options.command.capitalize()
    print(*results.summary(), f"{subject}: {results.outcome}. See {results.path} and the log beside it.", sep="\n")
    sys.exit(EXIT_CODES[results.outcome])


def parsed_options() -> argparse.Namespace:
    """The command line, with the names of its jobs checked."""

    def folder(text: str) -> Path:
        return Path(text).expanduser().resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=list(plan.commands()), help="tools means gsplat and the sanitizers")
    parser.add_argument(
        "--results", type=folder, default=pack.ROOT / "outputs" / "gpu-check", help="gets COMMAND.json and COMMAND.log"
    )
    parser.add_argument(
        "--work", type=folder, default=pack.ROOT / "build" / "gpu-check", help="keeps the builds for the next command"
    )
    parser.add_argument("--only", nargs="+", default=[], metavar="JOB", help="after the setup, run just these jobs")
    parser.add_argument("--rehearse", action="store_true", help="let the emulator and the CPU stand in for the GPU")
    options = parser.parse_args()
    names = [job.name for step in plan.commands()[options.command] for job in step.jobs]
    if unknown := [name for name in options.only if name not in names]:
        parser.error(f"{options.command} has no job {unknown[0]}. Its jobs are {', '.join(names)}.")
    return options


def run(options: argparse.Namespace) -> Results:
    """Runs the chosen command's steps into its JSON file and its log."""
    steps = plan.commands(options.rehearse)[options.command]
    path = options.results / f"{options.command}.json"
    results = Results(path, [job.name for step in steps for job in step.jobs], options.rehearse)
    if options.only:
        steps = [
            replace(step, jobs=tuple(job for job in step.jobs if step.essential or job.name in options.only))
            for step in steps
        ]
    print(f"Running {options.command}. {path} shows how far it is.", flush=True)
    with path.with_suffix(".log").open("w", encoding="utf-8") as log, suppress(KeyboardInterrupt):
        slowness = REHEARSAL_SLOWNESS if options.rehearse else 1
        Runner(results, log, environment(options), len(os.sched_getaffinity(0)), slowness).run(steps)
    return results


def environment(options: argparse.Namespace) -> dict[str, str]:
    """The environment of every job. Nothing is installed or cached outside the work folder."""
    work = options.work
    return os.environ | {
        "GPU_CHECK_WORK": str(work),
        "GPU_CHECK_RESULTS": str(options.results),
        "GPU_CHECK_REHEARSAL": "1" if options.rehearse else "",
        "PYTHONPATH": os.pathsep.join(map(str, (work / "package", work / "wheels", pack.ROOT / "scripts"))),
        "PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"])),  # for its ninja
        "PYTHONUNBUFFERED": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "XDG_CACHE_HOME": str(work / "cache"),
    }


if __name__ == "__main__":
    main()
