"""Takes one job from wherever it has got to, to its end."""

import fcntl
import shutil
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from splatad_ns.batch import command
from splatad_ns.batch.inputs import ABSENT
from splatad_ns.batch.jobs import PRODUCTS, Job, Step
from splatad_ns.batch.records import Record, Scores, read_evaluation
from splatad_ns.errors import BatchError


@dataclass(frozen=True)
class Outcome:
    job: Job
    scores: Scores = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    error: str | None = None
    log_file: Path | None = None
    """Of the command that failed."""


def earlier_outcome(job: Job, keep_runs: bool = False) -> Outcome | None:
    """The outcome of a job that needs no worker, since it is finished or cannot go on. With `keep_runs`, its training
    counts as made from the data as it is."""
    try:
        for step in job.steps:
            _adopt_digests(job, step, always=keep_runs and step.name == "train")
        pending = [step for step in job.steps if not _is_finished(job, step)]
        return None if pending else _finished(job)
    except (BatchError, OSError) as error:
        return Outcome(job, error=str(error))


def run_job(job: Job, environment: Mapping[str, str], device: str | None = None) -> Outcome:
    """Runs a job's unfinished steps under its folder's lock. A failure is returned in the outcome."""
    log_file = None
    try:
        if not job.output.is_dir():
            raise BatchError(f"{socket.gethostname()} has no {job.output}. Give an --output that all nodes share.")
        job.folder.mkdir(parents=True, exist_ok=True)
        with (job.folder / ".lock").open("w") as lock:
            # Waits for another batch, or for the last of a dead worker's commands.
            fcntl.flock(lock, fcntl.LOCK_EX)
            for step in job.steps:
                if not _is_finished(job, step):
                    resume = _prepare(job, step)
                    Record(step.settings, False, None, dict(step.digests)).save(job.folder, step.name)
                    start, log_file = time.monotonic(), job.folder / f"{step.name}.log"
                    command.run(step.line(device, *resume), job.home, environment, log_file, lock.fileno())
                    if not (product := job.folder / PRODUCTS[step.name]).is_file():
                        raise BatchError(f"{step.command[0]} ended without writing {product}.")
                    seconds, log_file = None if resume else time.monotonic() - start, None
                    Record(step.settings, True, seconds, dict(step.digests)).save(job.folder, step.name)
            return _finished(job)
    except (BatchError, OSError) as error:
        return Outcome(job, error=str(error), log_file=log_file)


def _adopt_digests(job: Job, step: Step, always: bool) -> None:
    """A record without digests takes the present ones, so that later changes are noticed."""
    record, now = Record.load(job.folder, step.name), dict(step.digests)
    if record is None or record.settings != step.settings or not now or ABSENT in now.values():
        return
    if always or record.digests is None:
        replace(record, digests=now).save(job.folder, step.name)


def _is_finished(job: Job, step: Step) -> bool:
    """Refuses a training with other settings or data, which took too long to be replaced unasked."""
    record, exists = Record.load(job.folder, step.name), (job.folder / PRODUCTS[step.name]).is_file()
    is_trained = step.name == "train" and (_has_checkpoint(job) or bool(record and record.finished and exists))
    if record and record.settings == step.settings:
        before, now = record.digests or {}, dict(step.digests)
        changed = [path for path in before | now if now.get(path) not in (before.get(path), ABSENT)]
        if changed and is_trained:
            raise BatchError(
                f"{changed[0]} has changed since {job.folder} was trained. Remove that folder to train again, or give "
                "--keep-runs if the change does not concern this log."
            )
        return record.finished and exists and not changed
    if is_trained:
        raise BatchError(
            f"{job.folder} holds a run with other settings{_change(record, step)}. "
            "Remove it, rename the variant, or give another --output."
        )
    return False


def _change(record: Record | None, step: Step) -> str:
    if record is None:
        return ""
    before, now = record.settings, step.settings
    gone, new = (" ".join(word for word in a if word not in b) for a, b in ((before, now), (now, before)))
    return f" (then: {gone or 'without'}; now: {new or 'without'})" if gone or new else ""


def _has_checkpoint(job: Job) -> bool:
    return any(job.folder.glob("nerfstudio_models/step-*.ckpt"))


def _prepare(job: Job, step: Step) -> tuple[str, ...]:
    """Returns the flags that resume the step, or clears the way for it to begin again."""
    if step.name == "train":
        return (f"--load-dir={job.folder}",) if _has_checkpoint(job) else ()
    folder, record = (job.folder / PRODUCTS[step.name]).parent, Record.load(job.folder, step.name)
    if folder.exists() and record and not record.finished:
        shutil.rmtree(folder)
    elif folder.exists():
        folder.rename(next(path for n in count(1) if not (path := folder.with_suffix(f".old-{n}")).exists()))
    return ()


def _finished(job: Job) -> Outcome:
    if not any(step.name == "evaluate" for step in job.steps):
        return Outcome(job)
    scores, notes = read_evaluation(job.folder / PRODUCTS["evaluate"])
    if "novel_view" in scores and "reconstruction" in scores:  # the paper's reconstruction trains on all frames
        scores["training_frames"] = scores.pop("reconstruction")
    if (training := Record.load(job.folder, "train")) and training.seconds is not None:
        scores.get("novel_view", scores.get("reconstruction", {}))["training_minutes"] = training.seconds / 60
    return Outcome(job, scores, notes)
