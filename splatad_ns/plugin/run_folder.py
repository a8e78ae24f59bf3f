"""Keeps a run's folder to one training at a time. The lock ends with its process, even if that is killed."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from splatad_ns.plugin.messages import RunError

LOCK_FILE = ".training.lock"
PATIENCE = 0.5
"""Seconds to wait for a lock, which `check_ended` in another process may hold for a moment."""


@contextmanager
def claimed(wanted: Path, or_another: bool) -> Iterator[Path]:
    """Makes and locks the folder. With `or_another`, one that exists gives way to WANTED-2, WANTED-3 and so on.

    The folders that were made are removed again if nothing was written in them.
    """
    missing = list(itertools.takewhile(lambda path: not path.exists(), (wanted, *wanted.parents)))
    folder = _make_new(wanted) if or_another else wanted
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK_FILE)
    try:
        lock.acquire(PATIENCE)
    except Timeout:
        raise RunError(f"Another ns-train is training in {folder}. Stop it, or give another --timestamp.") from None
    try:
        yield folder
    finally:
        with suppress(OSError):  # another run may have moved into one of the parents
            if (missing or or_another) and list(folder.iterdir()) == [folder / LOCK_FILE]:
                (folder / LOCK_FILE).unlink()
                for made in (folder, *missing[1:]):
                    made.rmdir()
        lock.release()


def check_ended(checkpoint: Path) -> None:
    """Refuses a checkpoint of a run that is still training."""
    folder = next((parent for parent in checkpoint.resolve().parents if (parent / LOCK_FILE).is_file()), None)
    if folder is None:
        return
    try:
        with FileLock(folder / LOCK_FILE, timeout=PATIENCE):
            pass
    except Timeout:
        raise RunError(f"{folder} is still being trained. Stop that ns-train before you resume it.") from None
    except OSError:  # a read-only folder cannot be locked, and can be resumed all the same
        pass


def _make_new(wanted: Path) -> Path:
    """`mkdir` is atomic, on network file systems too."""
    folder, number = wanted, 1
    wanted.parent.mkdir(parents=True, exist_ok=True)
    while True:
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
            folder = wanted.with_name(f"{wanted.name}-{number}")
        else:
            return folder
