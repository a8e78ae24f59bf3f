"""Prints users' text as it is written: neither markup nor escape codes in it take effect."""

import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import track
from rich.text import Text

from splatad_ns.errors import InputError, within_memory
from splatad_ns.formats.table import Table, printable

if TYPE_CHECKING:
    import torch

CONSOLE = Console(width=None if sys.stdout.isatty() else 160)
"""In a pipe, each row of a table keeps to one line."""


class CommandError(InputError):
    """A command cannot do what it was asked. The message gives the cause and the cure."""


def choose_device(name: str | None) -> "torch.device":
    """The device for a `--device` flag. A GPU that has to stay idle gets a line of warning."""
    from splatad_ns.kernels import devices  # PyTorch would slow the verbs that need none

    return devices.choose_device(name, lambda message: say(f"Warning: {message}", "red"))


def say(text: str, style: str = "") -> None:
    """Prints one line."""
    CONSOLE.print(Text(printable(text), style), soft_wrap=True)


def note(*notes: object) -> None:
    """Prints things that are good to know, one to a line."""
    for each in notes:
        say(f"Note: {each}", "yellow")


def show_table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Prints a `Table` whole, even if it is wider than the terminal."""
    CONSOLE.print(Table(title, headings, rows), crop=False)


def progress(description: str) -> Callable[..., Iterable[Any]]:
    """A function that wraps steps, with their count if they have no length, in a progress bar."""
    return lambda steps, total=None: track(steps, description, total, console=CONSOLE, transient=True)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Holds back the warnings inside it. Afterwards the list has the text of each distinct `UserWarning`."""
    texts: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        yield texts
    texts += dict.fromkeys(str(each.message) for each in caught if each.category is UserWarning)


@contextmanager
def stopping_in_one_line(less_memory: str, going_on: str = "") -> Iterator[None]:
    """Turns Ctrl-C or a lack of memory into one line, with advice on how to need less memory and how to go on."""
    try:
        with within_memory(f"{less_memory} {going_on}"):
            yield
    except KeyboardInterrupt:
        print(f"Stopped. {going_on}".strip(), file=sys.stderr)
        raise SystemExit(128 + signal.SIGINT) from None
