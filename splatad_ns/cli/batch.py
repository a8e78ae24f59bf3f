"""`splatad batch`."""

import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from splatad_ns.batch import cluster, paper, report
from splatad_ns.batch.jobs import Job, plan, with_digests
from splatad_ns.batch.presets import PRESETS, preset
from splatad_ns.batch.schema import read, validate
from splatad_ns.batch.summary import summarise
from splatad_ns.batch.worker import Outcome, earlier_outcome
from splatad_ns.cli.terminal import CommandError, say, show_table
from splatad_ns.formats.outputs import write_whole


def batch(
    file: str,
    /,
    output: Path = Path("outputs/batch"),
    pandaset: Path | None = None,
    argoverse2: Path | None = None,
    nuscenes: Path | None = None,
    seeds: tuple[int, ...] | None = None,
    address: str | None = None,
    device: Literal["cpu", "cuda"] | None = None,
    cpus: int | None = None,
    dry_run: bool = False,
    memory: float | None = None,
    keep_runs: bool = False,
) -> None:
    """Train, evaluate or render many logs, variants and seeds on Ray, and tabulate the scores.

    Args:
        file: A batch in YAML, or a table of the paper: novel-view, reconstruction, extrapolation or ablations.
        output: The folder for runs and tables. What is finished there is skipped, and what is not is resumed.
        pandaset: PandaSet's folder, for a table of the paper.
        argoverse2: The folder of Argoverse 2's sensor dataset, likewise.
        nuscenes: nuScenes' folder, likewise.
        seeds: In place of the batch's own.
        address: HOST:PORT of a Ray cluster to join. By default, Ray is started for this machine alone.
        device: With cuda, each job has a GPU of its own. That is the default if Ray finds any.
        cpus: CPUs for each job. By default, a GPU's part of its node's, or without GPUs up to 4.
        dry_run: Print the jobs' commands, and run nothing.
        memory: Gigabytes to reserve for each job. By default 8, or 3 if all are of splatad-small.
        keep_runs: Keep the trained runs though their data has changed, as when other scenes were unpacked beside it.
    """
    if cpus is not None and cpus < 1:
        raise CommandError(f"--cpus is {cpus}. Give 1 or more.")
    if memory is not None and not 0.1 <= memory < math.inf:
        raise CommandError(f"--memory is {memory}. Give 0.1 or more gigabytes.")
    roots = {paper.PANDASET: pandaset, paper.ARGOVERSE2: argoverse2, paper.NUSCENES: nuscenes}
    content = _content(file, {dataset: root for dataset, root in roots.items() if root})
    entry = validate(content if seeds is None else content | {"seeds": seeds}, file)
    jobs = plan(entry, Path(file).parent, output)
    if dry_run:
        for job in jobs:
            for step in job.steps:
                say(shlex.join(step.line(device)))
        return

    def share_of(nodes: list[dict[str, float]]) -> cluster.Share:
        methods = [each.method or entry.method for each in entry.variants]
        return cluster.Share.of(nodes, device, cpus).with_memory(nodes, memory, *methods)

    jobs = with_digests(jobs, ignored=[Path(file), output / "runs", output / "tables"])
    (output / "tables").mkdir(parents=True, exist_ok=True)
    ended = {outcome.job: outcome for outcome in _outcomes(jobs, address, share_of, keep_runs)}
    outcomes = [ended[job] for job in jobs]
    rows = summarise(entry, outcomes)
    markdown, json = (output / "tables" / f"{Path(file).stem}.{suffix}" for suffix in ("md", "json"))
    write_whole(markdown, report.as_markdown(rows, outcomes, len(entry.seeds)))
    write_whole(json, report.as_json(rows, outcomes))

    for table in report.tables(rows):
        show_table(*table)
    for note in report.notes(rows, outcomes, len(entry.seeds)):
        say(note, "yellow")
    for outcome in (failed := [each for each in outcomes if each.error]):
        say(f"Failed: {report.failure(outcome)}", "red")
    say(f"Tables: {markdown} and {json}")
    if failed:
        raise CommandError(f"{len(failed)} of {len(jobs)} jobs failed. The same command tries only those again.")


def _content(file: str, roots: dict[str, Path]) -> dict[str, Any]:
    if file in PRESETS:
        if not roots:
            raise CommandError(f"{file} needs data. Give one or more of --pandaset, --argoverse2 and --nuscenes.")
        if missing := [root for root in roots.values() if not root.is_dir()]:
            raise CommandError(f"{missing[0]} is not a folder. Give the one that holds the dataset.")
        return preset(file, roots)
    if not Path(file).is_file():
        raise CommandError(f"{file} is not a file. Give a batch in YAML, or one of {', '.join(PRESETS)}.")
    if roots:
        raise CommandError(f"{file} names its own logs. Leave out --pandaset, --argoverse2 and --nuscenes.")
    return read(Path(file))


def _outcomes(
    jobs: Sequence[Job], address: str | None, share_of: Callable[[Any], cluster.Share], keep_runs: bool
) -> Iterator[Outcome]:
    earlier = {job: outcome for job in jobs if (outcome := earlier_outcome(job, keep_runs))}
    pending = [job for job in jobs if job not in earlier]
    say(f"Jobs: {len(jobs)}. Finished before: {sum(not each.error for each in earlier.values())}.", "bold")
    yield from earlier.values()
    if not pending:
        return
    with cluster.connected(address) as nodes:
        share = share_of(nodes)
        if places := share.places(nodes):
            say(f"Running {len(pending)}, {min(places, len(pending))} at a time, each with {share}.")
        elif address:  # a cluster may grow on demand
            say(f"Waiting for a node with {share} to join the cluster.", "yellow")
        else:
            raise CommandError(
                f"Each job needs {share}, which this machine lacks. Change --cpus, --memory or --device."
            )
        for number, outcome in enumerate(cluster.run_jobs(pending, share), 1):
            news = f"Failed: {report.failure(outcome)}" if outcome.error else f"Finished: {outcome.job.title}"
            say(f"[{number}/{len(pending)}] {news}", "red" if outcome.error else "")
            yield outcome
