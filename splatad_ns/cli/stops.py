"""Ends a long command with one line when the user stops it or memory runs out."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from splatad_ns.cli.terminal import CommandError

OUT_OF_MEMORY = ("DefaultCPUAllocator", "std::bad_alloc", "out of memory")
"""PyTorch raises a `RuntimeError` with one of these, for the host's memory or a GPU's."""


@contextmanager
def stopping_in_one_line(less_memory: str, going_on: str = "") -> Iterator[None]:
    """Turns Ctrl-C or a lack of memory into one line, with advice on how to need less memory and how to go on."""
    try:
        yield
    except KeyboardInterrupt:
        print(f"Stopped. {going_on}".strip(), file=sys.stderr)
        raise SystemExit(128 + signal.SIGINT) from None
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not any(words in str(error) for words in OUT_OF_MEMORY):
            raise
        raise CommandError(f"Out of memory. {less_memory} {going_on}".strip()) from error
