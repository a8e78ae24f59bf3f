"""Keeps a run's folder to one training at a time."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, count
from pathlib import Path

from splatad_ns.formats.outputs import LOCK_NAME, ClaimError, claim_folder
from splatad_ns.plugin.messages import RunError


@contextmanager
def claimed(wanted: Path, or_another: bool) -> Iterator[Path]:
    """Makes and locks the folder. With `or_another`, one that exists gives way to WANTED-2, WANTED-3 and so on.

    The folders that were made are removed again if nothing was written in them.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(_new_folder(wanted)) if or_another else wanted
        try:
            stack.enter_context(claim_folder(folder))
        except ClaimError as error:
            if not folder.is_dir():
                raise
            raise RunError(f"Another command is writing {folder}. Stop it, or give another --timestamp.") from error
        yield folder


def check_ended(checkpoint: Path) -> None:
    """Refuses a checkpoint of a run that is still training."""
    for folder in (parent for parent in checkpoint.resolve().parents if (parent / LOCK_NAME).is_file()):
        # A killed run leaves its lock's file. In a read-only folder that cannot be tried, and it is no obstacle.
        try:
            with suppress(OSError), claim_folder(folder):
                pass
        except ClaimError as error:
            raise RunError(f"{folder} is still being trained. Stop that ns-train before you resume it.") from error


@contextmanager
def _new_folder(wanted: Path) -> Iterator[Path]:
    """Relies on `mkdir`, which is atomic even on a network file system whose locks hold only within one node."""
    new_parents = [parent for parent in wanted.parents if not parent.exists()]
    wanted.parent.mkdir(parents=True, exist_ok=True)
    for folder in chain([wanted], (wanted.with_name(f"{wanted.name}-{number}") for number in count(2))):
        with suppress(FileExistsError):
            folder.mkdir()
            break
    try:
        yield folder
    finally:
        with suppress(OSError):  # it is not empty
            for made in (folder, *new_parents):
                made.rmdir()
