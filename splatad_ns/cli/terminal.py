"""Prints users' text as it is written: neither markup nor escape codes in it take effect."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    import torch

CONSOLE = Console(width=None if sys.stdout.isatty() else 160)
"""In a pipe, each row of a table keeps to one line."""
LABEL_WIDTH, FIGURE_WIDTH, GAP = 40, 8, 3
"""In a terminal, a row's label is folded at the first of these, and no other column is squeezed below the second."""


class CommandError(Exception):
    """A command cannot do what it was asked. The message gives the cause and the cure."""


def choose_device(name: str | None) -> "torch.device":
    from splatad_ns.kernels import devices  # PyTorch would slow the verbs that need none

    return devices.choose_device(name, lambda message: say(f"Warning: {message}", "red"))


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def say(text: str, style: str = "") -> None:
    CONSOLE.print(Text(printable(text), style), soft_wrap=True)


def show_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column names the row. A table that cannot fit runs past the edge, and loses no cell."""
    cells = [[printable(cell) for cell in row] for row in rows]
    label, *others = (max(map(cell_len, column)) for column in zip(headings, *cells, strict=True))
    if CONSOLE.is_terminal:
        label, others = min(label, LABEL_WIDTH), [min(width, FIGURE_WIDTH) for width in others]
    least = label + sum(GAP + width for width in others) + 2  # and the two edges

    columns = [Column(Text(heading), overflow="fold") for heading in headings]
    columns[0].width = label
    table = Table(*columns, title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False)
    table.width = least if least > CONSOLE.width else None
    for row in cells:
        table.add_row(*map(Text, row))
    CONSOLE.print(table, crop=False)
