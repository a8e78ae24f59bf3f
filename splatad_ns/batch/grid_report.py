"""A row for each cell of a grid."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from splatad_ns.batch.grids import number_text, short_keys
from splatad_ns.batch.jobs import CELL_SCENARIO, PRODUCTS
from splatad_ns.batch.worker import Outcome
from splatad_ns.formats.table import Table


@dataclass(frozen=True)
class CellRow:
    variant: str
    log: str
    seed: int | None
    name: str
    values: dict[str, float]
    scenario: Path
    render: Path
    frames: int | None
    trusted: int | None
    """How many of those frames training covered."""
    notes: list[str]
    """What the render said of itself."""
    error: str | None


def cell_rows(outcomes: Sequence[Outcome]) -> list[CellRow]:
    """Those of the outcomes that are a cell's."""
    rows = []
    for outcome in outcomes:
        if cell := (job := outcome.job).cell:
            render = (job.folder / PRODUCTS["render"]).parent
            counts = (None, None) if outcome.error else _frames(render / "coverage.csv")
            notes = [] if outcome.error else _notes(job.folder / "render.log")
            named = job.variant, job.log, job.seed, cell.name, dict(cell.values)
            rows.append(CellRow(*named, job.folder / CELL_SCENARIO, render, *counts, notes, outcome.error))
    return rows


def cell_tables(rows: Sequence[CellRow]) -> list[Table]:
    """A table for each run's grid."""
    grids: dict[Path, list[CellRow]] = {}
    for row in rows:
        grids.setdefault(row.scenario.parents[1], []).append(row)
    return [_table(folder, its_rows) for folder, its_rows in grids.items()]


def cell_notes(rows: Sequence[CellRow]) -> list[str]:
    """Each note with the name of its cell. One that all cells have stands once."""
    finished = [row for row in rows if not row.error]
    shared = [note for row in finished[:1] for note in row.notes if all(note in each.notes for each in finished)]
    several = len({row.scenario.parents[1] for row in rows}) > 1
    lines = [f"Every cell: {note}" for note in shared]
    for row in finished:
        title = f"{row.variant}, {row.log}, {row.name}" if several else row.name
        lines += [f"{title}: {note}" for note in row.notes if note not in shared]
    return list(dict.fromkeys(lines))


def _table(folder: Path, rows: Sequence[CellRow]) -> Table:
    lines = []
    for row in rows:
        counts = ("–" if count is None else str(count) for count in (row.frames, row.trusted))
        lines.append([*map(number_text, row.values.values()), *counts, "failed" if row.error else "rendered"])
    return Table(f"Cells in {folder}", [*short_keys(list(rows[0].values)), "Frames", "Trusted", "Result"], lines)


def _frames(coverage: Path) -> tuple[int | None, int | None]:
    if not coverage.is_file():
        return None, None
    trusted = [row.get("trusted") == "1" for row in csv.DictReader(_lines(coverage))]
    return len(trusted), sum(trusted)


def _notes(log: Path) -> list[str]:
    """Those of the log's last command."""
    notes: list[str] = []
    for line in _lines(log) if log.is_file() else ():
        if line.startswith("$ "):
            notes.clear()
        elif line.startswith("Note: "):
            notes.append(line.removeprefix("Note: "))
    return notes


def _lines(path: Path) -> list[str]:
    return path.read_text("utf8", "replace").splitlines()
