"""A pytest plugin that appends each case's verdict to a file, and leaves out the cases that the file shows begun."""

import faulthandler
import json
import signal
import sys
from pathlib import Path

import pytest

from gpu_checks.results import FAILED, NOT_RUN, PASSED, SKIPPED, UNFINISHED, Json


def pytest_addoption(parser: pytest.Parser) -> None:
    """Adds `--events`."""
    parser.addoption("--events", type=Path, help="gets a line of JSON whenever a case's verdict changes")


def pytest_configure(config: pytest.Config) -> None:
    """Installs the reporter."""
    faulthandler.register(signal.SIGTERM, chain=True)  # shows where a case that is ended was stuck
    config.pluginmanager.register(Reporter(config.getoption("events")))


class Reporter:
    def __init__(self, events: Path) -> None:
        self.events = events
        self.case: Json = {}
        self.session: pytest.Session

    def write(self, cases: dict[str, Json]) -> None:
        """Appends one line with the verdicts of some cases."""
        with self.events.open("a", encoding="utf-8") as file:
            print(json.dumps(cases), file=file)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        """Reports a file that failed to import, or was skipped whole."""
        if not report.passed:
            self.write({name_of(report.nodeid): verdict_of(report)})

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        """Drops the cases that an earlier process began, and lists the rest as not run."""
        self.session = session
        earlier = map(json.loads, self.events.read_text(encoding="utf-8").splitlines())
        begun = {name for cases in earlier for name, case in cases.items() if case["verdict"] == UNFINISHED}
        items[:] = [item for item in items if name_of(item.nodeid) not in begun]
        if items:
            self.write({name_of(item.nodeid): {"verdict": NOT_RUN} for item in items})

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        """Marks a case as unfinished, which stands if it ends the process."""
        self.case = {"verdict": PASSED, "seconds": 0.0}
        self.write({name_of(nodeid): {"verdict": UNFINISHED}})

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Adds a phase's seconds, figures and failure to its case."""
        self.case["seconds"] = round(self.case["seconds"] + report.duration, 2)
        if report.user_properties:
            self.case["figures"] = dict(report.user_properties)
        if not report.passed and self.case["verdict"] != FAILED:
            self.case |= verdict_of(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        """Writes a case's verdict, and stops the process if the case broke CUDA."""
        self.write({name_of(nodeid): self.case})
        if self.case["verdict"] == FAILED and cuda_is_broken():
            self.session.shouldstop = "CUDA cannot be used in this process any more"


def name_of(nodeid: str) -> str:
    """A case's node id without its folders."""
    path, colons, test = nodeid.partition("::")
    return Path(path).name + colons + test


def verdict_of(report: pytest.CollectReport | pytest.TestReport) -> Json:
    """The reason's first line can stand alone."""
    if report.skipped:
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
        return {"verdict": SKIPPED, "reason": reason.removeprefix("Skipped: ")}
    crash = getattr(report.longrepr, "reprcrash", None)
    headline = crash.message.partition("\n")[0] if crash else report.longreprtext.rpartition("\n")[2]
    return {"verdict": FAILED, "reason": f"{headline}\n{report.longreprtext}"}


def cuda_is_broken() -> bool:
    """After an error such as an illegal address, every later CUDA call of the process fails."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False
