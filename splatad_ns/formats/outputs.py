"""Safe outputs: a file is replaced at one stroke, and is claimed by one command until its process ends."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from splatad_ns.errors import InputError

LOCK_NAME = ".splatad.lock"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` only once it is whole and on disk."""
    draft = path.with_name(f".{path.name}.part")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, text: str) -> None:
    """Replaces a text file at one stroke."""
    with replacing(path) as draft:
        draft.write_text(text, "utf8", "replace")


class ClaimError(InputError):
    """Another command is writing the same output."""


@contextmanager
def claim_folder(folder: Path) -> Iterator[None]:
    """Locks a folder by a hidden file in it. One that had to be made is taken away again if nothing is written."""
    if folder.exists() and not folder.is_dir():
        raise ClaimError(
            f"{folder} is a file, and not an empty folder. Give a new one, so that nothing is overwritten."
        )
    with _folder_made(folder), _locked(folder / LOCK_NAME, folder):
        yield


@contextmanager
def claim_file(path: Path) -> Iterator[None]:
    """Locks a file's name, and makes its folder. Look whether the file exists only inside the claim."""
    with _folder_made(path.parent), _locked(path.with_name(f".{path.name}.lock"), path):
        yield


@contextmanager
def _folder_made(folder: Path) -> Iterator[None]:
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        with suppress(OSError):  # it is not empty
            for each in missing:
                each.rmdir()
        raise


@contextmanager
def _locked(lock: Path, output: Path) -> Iterator[None]:
    with lock.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have deleted this file since it was opened, and another may hold its successor.
            is_ours = os.path.samestat(os.fstat(file.fileno()), lock.stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        if not is_ours:
            raise ClaimError(f"Another command is writing {output}. Wait for it to end, or give another name.")
        try:
            yield
        finally:
            lock.unlink(missing_ok=True)
