"""A batch's results as tables of text, as Markdown and as JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict

from splatad_ns.batch.grid_report import cell_notes, cell_rows, cell_tables
from splatad_ns.batch.summary import PROTOCOLS, Figure, Row
from splatad_ns.batch.worker import Outcome
from splatad_ns.formats.table import Table, markdown_text

FORMAT_VERSION = 1
COLUMNS = {
    "psnr": ("PSNR", 2),
    "ssim": ("SSIM", 3),
    "lpips": ("LPIPS", 3),
    "depth_median_l2": ("Depth", 4),
    "intensity_rmse": ("Intensity", 3),
    "ray_drop_accuracy": ("Drop acc.", 3),
    "chamfer_distance": ("Chamfer", 3),
    "phantom_returns": ("Phantoms", 1),
    "megapixels_per_sec": ("MP/s", 1),
    "megarays_per_sec": ("MR/s", 2),
    "training_minutes": ("Minutes", 1),
    "lane_0m": ("Lane 0 m", 1),
    "lane_2m": ("Lane 2 m", 1),
    "lane_3m": ("Lane 3 m", 1),
    "up_1m": ("Up 1 m", 1),
    "actors_rotated": ("Actors rotated", 1),
    "actors_moved": ("Actors moved", 1),
}
"""Each metric's heading and decimals."""


def tables(rows: Sequence[Row]) -> list[Table]:
    """A table for each protocol that has scores."""
    by_title = {title: [row for row in rows if row.protocol == name] for name, title in PROTOCOLS.items()}
    return [_table(title, its_rows) for title, its_rows in by_title.items() if its_rows]


def notes(rows: Sequence[Row], outcomes: Sequence[Outcome], seeds: int) -> list[str]:
    """What stands below the tables: their marks' meanings, the paper's caveats and the evaluations' notes."""
    lines = [f"± is the standard deviation between {seeds} seeds."] if rows and seeds > 1 else []
    if any(figure.logs < _scored(row) for row in rows for figure in row.metrics.values()):
        lines.append("* is a mean over fewer logs than the rest of its row.")
    lines += dict.fromkeys(f"↳ {caveat}" for row in rows for caveat in row.caveats)
    return [*lines, *dict.fromkeys(note for outcome in outcomes for note in outcome.notes)]


def failure(outcome: Outcome) -> str:
    """One line with a failed job's name, its error and its log file."""
    return f"{outcome.job.title}: {outcome.error}" + (f" Log: {outcome.log_file}" if outcome.log_file else "")


def as_markdown(rows: Sequence[Row], outcomes: Sequence[Outcome], seeds: int) -> str:
    """The tables, the notes and the failed jobs as a Markdown file."""
    cells = cell_rows(outcomes)
    blocks = [table.markdown() for table in (*tables(rows), *cell_tables(cells))]
    blocks += map(markdown_text, (*notes(rows, outcomes, seeds), *cell_notes(cells)))
    if failed := [f"- Failed: {markdown_text(failure(each))}" for each in outcomes if each.error]:
        blocks.append("\n".join(failed))
    return "\n\n".join(blocks or ["No job was evaluated."]) + "\n"


def as_json(rows: Sequence[Row], outcomes: Sequence[Outcome]) -> str:
    """The pooled rows, each job's own finite scores and the cells of grids as a JSON file."""
    jobs = [
        {
            **{key: getattr(each.job, key) for key in ("variant", "log", "seed", "folder")},
            **{key: getattr(each, key) for key in ("error", "log_file", "notes")},
            "scores": {
                protocol: {name: value for name, value in scores.items() if math.isfinite(value)}
                for protocol, scores in each.scores.items()
            },
        }
        for each in outcomes
        if not each.job.cell
    ]
    content = {"version": FORMAT_VERSION, "rows": [asdict(row) for row in rows], "jobs": jobs}
    content["cells"] = [asdict(row) for row in cell_rows(outcomes)]
    return json.dumps(content, indent=2, default=str) + "\n"


def _table(title: str, rows: Sequence[Row]) -> Table:
    metrics, lines = [name for name in COLUMNS if any(name in row.metrics for row in rows)], []
    for row in rows:
        scored = _scored(row)
        cells = [_cell(row.metrics.get(name), COLUMNS[name][1], scored) for name in metrics]
        logs = str(scored) if scored == row.logs else f"{scored} of {row.logs}"
        lines.append([row.variant, row.dataset or "All", logs, *cells])
        if row.paper:
            cells = [f"{row.paper.metrics[name]:g}" if name in row.paper.metrics else "–" for name in metrics]
            lines.append(["↳ paper", row.paper.data, "", *cells])
    return Table(title, ["Variant", "Data", "Logs", *(COLUMNS[name][0] for name in metrics)], lines)


def _scored(row: Row) -> int:
    return max((figure.logs for figure in row.metrics.values()), default=0)


def _cell(figure: Figure | None, decimals: int, logs: int) -> str:
    if figure is None:
        return "–"
    spread = "" if figure.spread is None else f" ± {figure.spread:.{decimals}f}"
    return f"{figure.mean:.{decimals}f}{spread}{'*' if figure.logs < logs else ''}"
