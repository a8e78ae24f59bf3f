"""Trains one long drive as a job for each of its segments, and joins them."""

import pickle
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path

from splatad_ns.batch.inputs import ABSENT, SCENE_FILE, Input, digest
from splatad_ns.batch.jobs import Job, Step, named_files
from splatad_ns.drive.log import DriveLog
from splatad_ns.drive.segments import Span, cut, within
from splatad_ns.errors import BatchError
from splatad_ns.plugin.handover import VARIABLE
from splatad_ns.scene.plan import PLAN_FILE, Plan
from splatad_ns.scene.recording import Recording
from splatad_ns.simulation.segments.joining import join

FOLDER = "segments"


@dataclass(frozen=True)
class LongDrive:
    data: Path | None
    """`None` for the built-in drive."""
    sequence: str | None
    train: tuple[str, ...]
    """Flags of `ns-train`."""
    parser: tuple[str, ...]
    """A `*-data` subcommand with its options."""
    seed: int
    length: float
    overlap: float
    output: Path

    @property
    def flags(self) -> tuple[str, ...]:
        """A flag with one value comes last, or a list of values would swallow the parser's name."""
        data = [f"--data={self.data}"] * bool(self.data) + [f"--sequence={self.sequence}"] * bool(self.sequence)
        return (*self.train, *data, f"--machine.seed={self.seed}", *self.parser)

    def stored_plan(self, method: str | None, keep_runs: bool) -> Plan | None:
        """The plan that an earlier batch made here, if one did. It is refused if it is of other settings or data."""
        if not (path := self.output / PLAN_FILE).is_file():
            if any((self.output / name).exists() for name in (SCENE_FILE, FOLDER)):
                raise BatchError(f"{self.output} holds another run. Give a new folder, so that nothing is overwritten.")
            return None
        plan = Plan.load(path)
        before, now = (plan.method, *plan.settings), (method or plan.method, *self._settings)
        if before != now:
            gone, new = (" ".join(word for word in a if word not in b) for a, b in ((before, now), (now, before)))
            raise BatchError(
                f"{self.output} has other settings (then: {gone or 'without'}; now: {new or 'without'}). "
                "Remove it, or give another --output."
            )
        if not keep_runs and ABSENT not in self._digests and plan.digests != self._digests:
            raise BatchError(
                f"{self.data or 'A file that the flags name'} has changed since {self.output} was begun. Remove that "
                "folder to train again, or give --keep-runs if the change does not concern this log."
            )
        return plan

    def spans(self, log: DriveLog, training: DriveLog) -> list[Span]:
        """Where the drive is cut."""
        spans = cut(log.ego, log.span, self.length, self.overlap)
        if empty := [(start, end) for start, end in spans if len(within(training, (start, end)).captures) < 2]:
            raise BatchError(
                f"{log.name} has hardly a capture to train on from {empty[0][0]:.2f} s to {empty[0][1]:.2f} s. "
                "Give a greater --segment-length, or train the parts before and after a gap by themselves."
            )
        return spans

    def new_plan(self, recording: Recording, spans: Sequence[Span], method: str) -> Plan:
        """Saves what a survey of the whole drive has found."""
        plan = Plan(recording, tuple(spans), method, self._settings, self._digests)
        plan.save(self.output / PLAN_FILE)
        return plan

    def jobs(self, method: str, count: int) -> list[Job]:
        """One for each segment."""
        jobs, plan = [], f"--pipeline.datamanager.plan={self.output / PLAN_FILE}"
        for number in range(count):
            own = f"--pipeline.datamanager.segment={number}", *self.flags
            place = f"--output-dir={self.output}", f"--experiment-name={FOLDER}", f"--timestamp={number:04d}"
            step = Step("train", ("ns-train", method, *place, plan, *own), (method, *own))
            folder = self.output / FOLDER / method / f"{number:04d}"
            jobs.append(Job(method, f"segment {number}", None, folder, Path.cwd(), self.output, (step,)))
        return jobs

    def with_log(self, job: Job, log: DriveLog, span: Span) -> Job:
        """The job with its part of the log, or each segment would read the whole drive again."""
        from ray import cloudpickle

        try:
            handed = cloudpickle.dumps(within(log, span))
        except (TypeError, pickle.PicklingError) as error:
            warnings.warn(
                f"Each segment reads the whole log again, since that cannot be pickled: {error}.", stacklevel=2
            )
            return job
        return replace(job, handed=((VARIABLE, handed),))

    def finish(self, plan: Plan) -> None:
        """Writes the file that makes the folder one run, unless it is newer than all segments."""
        files = [job.folder / SCENE_FILE for job in self.jobs(plan.method, len(plan.spans))]
        outline = self.output / SCENE_FILE
        if not outline.is_file() or any(file.stat().st_mtime_ns > outline.stat().st_mtime_ns for file in files):
            join(plan.recording, files, self.output).save(outline)

    @property
    def _settings(self) -> tuple[str, ...]:
        cuts = f"--segment-length={self.length:g}", f"--overlap={self.overlap:g}"
        return (f"splatad-ns {metadata.version('splatad-ns')}", *cuts, *self.flags)

    @cached_property
    def _digests(self) -> tuple[str, ...]:
        inputs = [Input(self.data, "data", self.sequence)] if self.data else []
        inputs += named_files(Path.cwd(), [*self.train, *self.parser[1:]])
        return tuple(digest(each, {self.output}) for each in inputs)
