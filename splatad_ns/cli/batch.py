"""`splatad batch`."""

import math
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from splatad_ns.batch import cluster, paper, report
from splatad_ns.batch.grid_report import cell_notes, cell_rows, cell_tables
from splatad_ns.batch.grids import batch_of, with_cells
from splatad_ns.batch.inputs import is_scenario
from splatad_ns.batch.jobs import plan, with_digests
from splatad_ns.batch.presets import PRESETS, preset
from splatad_ns.batch.schema import read, validate
from splatad_ns.batch.summary import summarise
from splatad_ns.cli.batch_drive import Segmenting, is_drive, train_drive
from splatad_ns.cli.batch_jobs import outcomes_of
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
    run: tuple[Path, ...] = (),
    render: str = "",
    segments: Annotated[Segmenting, tyro.conf.arg(name="")] = Segmenting(),  # noqa: B008
) -> None:
    """Train, evaluate or render many logs, variants, seeds and scenarios on Ray, or train a long drive in segments.

    Args:
        file: A batch in YAML, or a table of the paper: novel-view, reconstruction, extrapolation or ablations.
            With --run, a scenario, whose numbers may be lists. Or a drive, as for --data; demo-data is the built-in.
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
        run: Trained runs or scene files, on which each cell of the scenario is rendered.
        render: With --run, flags of splatad render in one line, as in --render="--labels --downscale 2".
    """
    if cpus is not None and cpus < 1:
        raise CommandError(f"--cpus is {cpus}. Give 1 or more.")
    if memory is not None and not 0.1 <= memory < math.inf:
        raise CommandError(f"--memory is {memory}. Give 0.1 or more gigabytes.")
    named = {paper.PANDASET: pandaset, paper.ARGOVERSE2: argoverse2, paper.NUSCENES: nuscenes}
    roots = {dataset: root for dataset, root in named.items() if root}
    if run and (roots or seeds is not None or keep_runs):
        raise CommandError("--run trains nothing, so leave out --seeds, --keep-runs and the datasets.")
    if render and not run:
        raise CommandError("--render goes with --run. A batch file has the key render for those flags.")
    if not run and file not in PRESETS and is_drive(file):
        if roots or (seeds is not None and len(seeds) != 1):
            raise CommandError(f"{file} is one drive, so leave out the datasets, and give at most one of --seeds.")
        resources = cluster.Resources(address, device, cpus, memory)
        train_drive(file, output, segments, seeds[0] if seeds else 0, resources, dry_run, keep_runs)
        return
    if segments != Segmenting():
        raise CommandError(
            f"{file} is no drive, so leave out the flags that are for one, such as --method and --train."
        )
    content = batch_of(_scenario(file), run, render) if run else _content(file, roots)
    entry = validate(content if seeds is None else content | {"seeds": seeds}, file)
    jobs = with_cells(plan(entry, Path() if run else Path(file).parent, output))
    if dry_run:
        for job in jobs:
            for step in job.steps:
                say(shlex.join(step.line(device)))
        return

    def share_of(nodes: list[dict[str, float]]) -> cluster.Share:
        methods = [each.method or entry.method for each in entry.variants]
        return cluster.Share.of(nodes, device, cpus).with_memory(nodes, memory, *methods)

    jobs = with_digests(jobs, ignored=[*([] if run else [Path(file)]), output / "runs", output / "tables"])
    (output / "tables").mkdir(parents=True, exist_ok=True)
    ended = {outcome.job: outcome for outcome in outcomes_of(jobs, address, share_of, keep_runs)}
    outcomes = [ended[job] for job in jobs]
    rows = summarise(entry, outcomes)
    markdown, json = (output / "tables" / f"{Path(file).stem}.{suffix}" for suffix in ("md", "json"))
    write_whole(markdown, report.as_markdown(rows, outcomes, len(entry.seeds)))
    write_whole(json, report.as_json(rows, outcomes))

    cells = cell_rows(outcomes)
    for table in (*report.tables(rows), *cell_tables(cells)):
        show_table(*table)
    for note in (*report.notes(rows, outcomes, len(entry.seeds)), *cell_notes(cells)):
        say(note, "yellow")
    for outcome in (failed := [each for each in outcomes if each.error]):
        say(f"Failed: {report.failure(outcome)}", "red")
    say(f"Tables: {markdown} and {json}")
    if failed:
        count = sum(bool(job.steps) for job in jobs)
        raise CommandError(f"{len(failed)} of {count} jobs failed. The same command tries only those again.")


def _scenario(file: str) -> Path:
    from splatad_ns.simulation.grid import Grid  # PyTorch would slow the other batches

    if isinstance((grid := Grid.load(file)).content, dict) and "logs" in grid.content:
        raise CommandError(f"{file} is a batch, which names its own logs. Leave out --run, or give a scenario.")
    next(iter(grid))  # a fault is named before Ray starts
    return Path(file)


def _content(file: str, roots: dict[str, Path]) -> dict[str, Any]:
    if file in PRESETS:
        if not roots:
            raise CommandError(f"{file} needs data. Give one or more of --pandaset, --argoverse2 and --nuscenes.")
        if missing := [root for root in roots.values() if not root.is_dir()]:
            raise CommandError(f"{missing[0]} is not a folder. Give the one that holds the dataset.")
        return preset(file, roots)
    if not Path(file).is_file():
        raise CommandError(f"{file} is not a file. Give a batch in YAML, or one of {', '.join(PRESETS)}.")
    if is_scenario(Path(file)):
        raise CommandError(f"{file} is a scenario. Add --run with the trained run on which to render it.")
    if roots:
        raise CommandError(f"{file} names its own logs. Leave out --pandaset, --argoverse2 and --nuscenes.")
    return read(Path(file))
