"""A command's verdicts and figures, which are on disk as soon as they are known."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

PASSED, FAILED, OUT_OF_TIME = "passed", "FAILED", "OUT OF TIME"
SKIPPED, NOT_RUN, UNFINISHED = "skipped", "not run", "unfinished"
WHOLE_JOB = "(the job)"
"""Stands in the place of a case for what befalls a job outside its cases."""
EXIT_CODES = {"passed": 0, "failed": 1, "incomplete": 3}
SHOWN_PROBLEMS, SHOWN_CHARACTERS = 25, 200

Json = dict[str, Any]


class Results:
    def __init__(self, path: Path, jobs: list[str], rehearsal: bool = False) -> None:
        self.path, self.rehearsal, self.ended = path, rehearsal, False
        self.jobs: dict[str, dict[str, Json]] = {job: {WHOLE_JOB: {"verdict": NOT_RUN}} for job in jobs}
        self.save()

    def record(self, job: str, cases: dict[str, Json]) -> None:
        """Each case has a verdict, and may have seconds, a reason and figures."""
        if self.jobs[job].get(WHOLE_JOB) == {"verdict": NOT_RUN}:
            del self.jobs[job][WHOLE_JOB]
        self.jobs[job] |= cases
        self.save()

    def having(self, job: str, *verdicts: str) -> list[str]:
        """The names of a job's cases that have one of these verdicts."""
        return [name for name, case in self.jobs[job].items() if case["verdict"] in verdicts]

    def all_passed(self, job: str) -> bool:
        """Whether every case of a job has run and passed."""
        return len(self.having(job, PASSED)) == len(self.jobs[job])

    @property
    def outcome(self) -> str:
        if any(self.having(job, FAILED, OUT_OF_TIME) for job in self.jobs):
            return "failed"
        return "passed" if self.ended and all(map(self.all_passed, self.jobs)) else "incomplete"

    def save(self) -> None:
        """Replaces the JSON file at one stroke."""
        draft = self.path.with_suffix(".part")
        content = {"outcome": self.outcome, "rehearsal": self.rehearsal, "jobs": self.jobs}
        draft.write_text(json.dumps(content, indent=1) + "\n", encoding="utf-8")
        draft.replace(self.path)

    def summary(self) -> list[str]:
        """The measured times, the first cases that did not pass, and a count for each job."""
        problems, counts = [], []
        for job, cases in self.jobs.items():
            for name in self.having(job, FAILED, OUT_OF_TIME, SKIPPED, UNFINISHED):
                reason = cases[name].get("reason", "").strip().partition("\n")[0][:SHOWN_CHARACTERS]
                problems.append(f"{cases[name]['verdict']}: {job}, {name}: {reason}")
            verdicts = Counter(case["verdict"] for case in cases.values())
            seconds = sum(case.get("seconds", 0) for case in cases.values())
            counts.append(f"{job:<20}{seconds:5.0f} s  " + ", ".join(f"{n} {each}" for each, n in verdicts.items()))
        return [*self._times(), *problems[:SHOWN_PROBLEMS], "", *counts]

    def _times(self) -> Iterator[str]:
        for job, cases in self.jobs.items():
            for name in self.having(job, PASSED):
                figures = cases[name].get("figures", {})
                times = {key: value for key, value in figures.items() if key.endswith("seconds")}
                shown = [f"{key.removesuffix('seconds')}{value * 1e3:.2f} ms" for key, value in times.items()]
                if shown:
                    yield f"{name}: {', '.join(shown)}"
