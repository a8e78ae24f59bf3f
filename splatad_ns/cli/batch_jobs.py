"""Runs the jobs of `splatad batch`, and says how far they have got."""

from collections.abc import Callable, Iterator, Sequence

from splatad_ns.batch import cluster, report
from splatad_ns.batch.jobs import Job
from splatad_ns.batch.worker import Outcome, earlier_outcome
from splatad_ns.cli.terminal import CommandError, say

Nodes = list[dict[str, float]]


def outcomes_of(
    jobs: Sequence[Job], address: str | None, share_of: Callable[[Nodes], cluster.Share], keep_runs: bool
) -> Iterator[Outcome]:
    """Of all jobs. Ray is started only if one of them has something left to do."""
    earlier = {job: outcome for job in jobs if (outcome := earlier_outcome(job, keep_runs))}
    pending = [job for job in jobs if job not in earlier]
    finished = sum(bool(job.steps) and not each.error for job, each in earlier.items())
    say(f"Jobs: {sum(bool(job.steps) for job in jobs)}. Finished before: {finished}.", "bold")
    yield from earlier.values()
    failed = {job.folder for job, each in earlier.items() if each.error}
    yield from (_without_run(job) for job in pending if job.cell and job.cell.parent in failed)
    if not (pending := [job for job in pending if not (job.cell and job.cell.parent in failed)]):
        return
    with cluster.connected(address) as nodes:
        yield from run_on(nodes, address, share_of(nodes), pending)


def run_on(nodes: Nodes, address: str | None, share: cluster.Share, pending: Sequence[Job]) -> Iterator[Outcome]:
    """Runs jobs on a Ray that has been joined."""
    if places := share.places(nodes):
        say(f"Running {len(pending)}, {min(places, len(pending))} at a time, each with {share}.")
    elif address:  # a cluster may grow on demand
        say(f"Waiting for a node with {share} to join the cluster.", "yellow")
    else:
        raise CommandError(f"Each job needs {share}, which this machine lacks. Change --cpus, --memory or --device.")
    for number, outcome in enumerate(_in_order(pending, share), 1):
        news = f"Failed: {report.failure(outcome)}" if outcome.error else f"Finished: {outcome.job.title}"
        say(f"[{number}/{len(pending)}] {news}", "red" if outcome.error else "")
        yield outcome


def _in_order(jobs: Sequence[Job], share: cluster.Share) -> Iterator[Outcome]:
    """Runs the cells of grids last, since their runs may have to be trained first."""
    failed = set()
    for outcome in cluster.run_jobs([job for job in jobs if not job.cell], share):
        if outcome.error:
            failed.add(outcome.job.folder)
        yield outcome
    yield from (_without_run(job) for job in jobs if job.cell and job.cell.parent in failed)
    yield from cluster.run_jobs([job for job in jobs if job.cell and job.cell.parent not in failed], share)


def _without_run(cell: Job) -> Outcome:
    return Outcome(cell, error="The job of its run failed.")
