"""Runs a command's steps within their time limits."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from gpu_checks.pack import ROOT
from gpu_checks.plan import Job, Step
from gpu_checks.results import FAILED, NOT_RUN, OUT_OF_TIME, UNFINISHED, WHOLE_JOB, Results

PYTEST = (sys.executable, "-P", "-m", "pytest", "-qs", "--tb=short", "-p", "no:cacheprovider")
"""-P keeps the checkout's unbuilt package off the import path."""
POLL_SECONDS = 0.05
GRACE_SECONDS = 1.0
"""That a process is given to end, after each signal."""


@dataclass(frozen=True)
class Runner:
    results: Results
    log: IO[str]
    environment: dict[str, str]
    cores: int
    slowness: float = 1.0
    """Multiplies every time limit."""

    def run(self, steps: list[Step]) -> None:
        """Runs the steps in turn, until an essential one fails."""
        deadline = time.monotonic()
        for step in steps:
            deadline += step.seconds * self.slowness
            self.run_step(step, deadline)
            if step.essential and not all(self.results.all_passed(job.name) for job in step.jobs):
                break
        self.results.ended = True
        self.results.save()

    def run_step(self, step: Step, deadline: float) -> None:
        """Jobs run side by side as long as each gets two cores."""
        waiting, running = list(step.jobs), list[Process]()
        slots = max(min(self.cores // 2, len(waiting)), 1)
        with tempfile.TemporaryDirectory() as folder:
            try:
                while (waiting or running) and time.monotonic() < deadline:
                    while waiting and len(running) < slots:
                        running.append(Process(self, waiting.pop(0), Path(folder), self.cores // slots))
                    time.sleep(POLL_SECONDS)
                    for process in [each for each in running if each.has_ended()]:
                        running.remove(process)
                        if process.began_a_case and self.results.having(process.job.name, NOT_RUN):
                            waiting.insert(0, process.job)
                while running:
                    running.pop().end(OUT_OF_TIME, "its step reached its time limit")
            finally:
                for process in running:
                    process.end(UNFINISHED, "the command was interrupted")


class Process:
    """One start of a job. What it reports and prints is passed on as it comes."""

    def __init__(self, runner: Runner, job: Job, folder: Path, threads: int) -> None:
        self.runner, self.job = runner, job
        self.began_a_case, self.saw_a_failure, self.last_event = False, False, time.monotonic()
        events, output = folder / f"{job.name}.jsonl", folder / f"{job.name}.log"
        self.events, self.output = GrowingFile(events), GrowingFile(output)
        command = [*PYTEST, "-p", "gpu_checks.reporter", f"--events={events}", "--continue-on-collection-errors"]
        with output.open("ab") as printed:
            self.process = subprocess.Popen(
                [*command, *job.arguments],
                cwd=ROOT,
                env={"OMP_NUM_THREADS": str(threads)} | runner.environment,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=printed,
                process_group=0,
            )

    def has_ended(self) -> bool:
        """Ends it if a case has hung."""
        code, limit = self.process.poll(), self.job.case_seconds * self.runner.slowness
        self.pass_on()
        if code is None:
            if time.monotonic() - self.last_event < limit:
                return False
            self.end(OUT_OF_TIME, f"it took over {limit:g} s")
        elif self.runner.results.having(self.job.name, UNFINISHED) or (code and not self.saw_a_failure):
            self.end(FAILED, f"its process ended with code {code}; see the log")
        return True

    def end(self, verdict: str, reason: str) -> None:
        """With its children. The verdict goes to the case that it was at, or else to the job."""
        for each in (signal.SIGTERM, signal.SIGKILL):  # ninja passes the first on to its compilers
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.process.pid, each)
                self.process.wait(GRACE_SECONDS)
        seconds = round(time.monotonic() - self.last_event, 2)
        self.pass_on()
        (name,) = self.runner.results.having(self.job.name, UNFINISHED) or [WHOLE_JOB]
        self.runner.results.record(self.job.name, {name: {"verdict": verdict, "seconds": seconds, "reason": reason}})

    def pass_on(self) -> None:
        """Copies the process's new output to the log, and its new verdicts to the results."""
        for line in self.output.new_lines():
            print(f"{self.job.name}| {line}", file=self.runner.log, flush=True)
        for cases in map(json.loads, self.events.new_lines()):
            self.runner.results.record(self.job.name, cases)
            verdicts, self.last_event = {case["verdict"] for case in cases.values()}, time.monotonic()
            self.began_a_case |= UNFINISHED in verdicts
            self.saw_a_failure |= FAILED in verdicts


class GrowingFile:
    """Gives the whole lines that others append from here on."""

    def __init__(self, path: Path) -> None:
        path.touch()
        self.path, self.offset = path, path.stat().st_size

    def new_lines(self) -> list[str]:
        """The whole lines that were appended since the last call."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            lines, newline, _ = file.read().rpartition(b"\n")
        self.offset += len(lines + newline)
        return lines.decode(errors="replace").splitlines()
