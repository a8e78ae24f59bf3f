"""Prints users' text as it is written: neither markup nor escape codes in it take effect."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    import torch

CONSOLE = Console(width=None if sys.stdout.isatty() else 160)
"""In a pipe, each row of a table keeps to one line."""


class CommandError(Exception):
    """A command cannot do what it was asked. The message gives the cause and the cure."""


def choose_device(name: str | None) -> "torch.device":
    import torch

    if name == "cuda" and not torch.cuda.is_available():
        raise CommandError("PyTorch finds no CUDA card. Run splatad doctor, or use --device cpu.")
    return torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))


def printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def say(text: str, style: str = "") -> None:
    CONSOLE.print(Text(printable(text), style), soft_wrap=True)


def show_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column, which names the row, is never wrapped."""
    columns = [Column(heading, overflow="fold", no_wrap=index == 0) for index, heading in enumerate(headings)]
    table = Table(*columns, title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    CONSOLE.print(table)
