"""What the adapter says to the user of an `ns-*` command."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from nerfstudio.utils.rich_utils import CONSOLE

from splatad_ns.errors import InputError


class RunError(InputError):
    """A run cannot be started or loaded. The message names the flag or the file, the cause and the cure."""


def say(text: str, style: str | None = None) -> None:
    """One line, as written: brackets and colons in a name are not markup."""
    CONSOLE.print(text, style=style, markup=False, emoji=False, highlight=False, soft_wrap=True)


def note(text: str) -> None:
    say(f"Note: {text}", "yellow")


def warn(text: str) -> None:
    """For what will spoil the result."""
    say(f"Warning: {text}", "red")


@contextmanager
def refusing() -> Iterator[None]:
    """Inside, bad input ends the command with one line. nerfstudio catches nothing."""
    try:
        yield
    except (InputError, OSError) as error:
        raise SystemExit(f"Error: {' '.join(str(error).splitlines())}") from error


@contextmanager
def plainly() -> Iterator[None]:
    """`refusing`, and a warning is one line too. For the main thread only."""
    with refusing(), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: note(str(message))
        yield
