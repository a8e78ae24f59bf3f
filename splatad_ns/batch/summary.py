"""Pools the jobs' scores into rows: the mean over logs and seeds, and the spread between seeds."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from splatad_ns.batch import paper
from splatad_ns.batch.schema import Batch
from splatad_ns.batch.worker import Outcome

PROTOCOLS = {
    "novel_view": "Novel views",
    "reconstruction": "Reconstruction",
    "validation": "Validation frames",
    "left_out": "Left-out sensors and rings",
    "training_frames": "Training frames",
    "extrapolation": "Fréchet distance",
}


@dataclass(frozen=True)
class Figure:
    mean: float
    spread: float | None
    """The sample standard deviation of the seeds' means. One seed has none."""
    logs: int
    """How many have this metric for every seed. Others are left out, or a missing log would pass for spread."""


@dataclass(frozen=True)
class Row:
    protocol: str
    variant: str
    dataset: str | None
    """None for all logs together."""
    logs: int
    """How many were asked for."""
    metrics: dict[str, Figure]
    paper: paper.Published | None
    caveats: list[str]
    """Why it cannot be compared exactly with the paper's."""


def summarise(batch: Batch, outcomes: Sequence[Outcome]) -> list[Row]:
    """A row for each protocol, variant and dataset, from the outcomes of all jobs in the order of the plan."""
    datasets: dict[str | None, list[str]] = {}
    for log in batch.logs:
        datasets.setdefault(log.dataset or log.name, []).append(log.name)
    if len(datasets) > 1:
        datasets[None] = [log.name for log in batch.logs]
    by_seed: dict[tuple[str, str], list[Outcome]] = {}
    for outcome in (each for each in outcomes if not each.job.cell):
        by_seed.setdefault((outcome.job.variant, outcome.job.log), []).append(outcome)

    rows = []
    for protocol in PROTOCOLS:
        for variant in batch.variants:
            if not any(protocol in each.scores for each in outcomes if each.job.variant == variant.name):
                continue
            for dataset, logs in datasets.items():
                scores = [[each.scores.get(protocol, {}) for each in by_seed[variant.name, log]] for log in logs]
                published = paper.of_dataset(protocol, variant.paper, dataset)
                if published is None and len(logs) == len(batch.logs):
                    published = paper.overall(protocol, variant.paper)
                its_data = [log.dataset for log in batch.logs if log.name in logs]
                caveats = paper.caveats(variant.paper, its_data) if published and variant.paper else []
                rows.append(Row(protocol, variant.name, dataset, len(logs), _figures(scores), published, caveats))
    return rows


def _figures(logs: Sequence[Sequence[Mapping[str, float]]]) -> dict[str, Figure]:
    """From the scores of each log and seed."""
    figures = {}
    for metric in dict.fromkeys(name for seeds in logs for name in seeds[0]):
        values = [[scores.get(metric, math.nan) for scores in seeds] for seeds in logs]
        if whole := [seeds for seeds in values if all(map(math.isfinite, seeds))]:
            means = [statistics.fmean(seed) for seed in zip(*whole, strict=True)]
            spread = statistics.stdev(means) if len(means) > 1 else None
            figures[metric] = Figure(statistics.fmean(means), spread, len(whole))
    return figures
