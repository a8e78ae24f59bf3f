"""Opens a LAS or LAZ file, and turns every way in which it can be damaged into an error that names it.

laspy and lazrs trust the counts in a file. A wrong one makes the first loop for hours, and the second end the process.
"""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import laspy
import lazrs

from splatad_ns.errors import InputError

SIGNATURE = b"LASF"
LONGEST_CHUNK = 10_000_000
"""Points that a LAZ file may claim for a chunk although it has fewer in all. Writers use 50,000."""
_MINOR_VERSION, _POINTS_START, _RECORDS, _EXTENDED_RECORDS = 25, 96, 100, 243
"""Bytes into the header."""
_LEAST_RECORD = 54
"""Bytes."""


@contextmanager
def opened(path: Path, fault: type[InputError]) -> Iterator[laspy.LasReader]:
    """Yields a reader of the file. Raises `fault`, also for damage that shows only as the points are read."""
    if not path.is_file():
        raise fault(f"{path} is missing. Give LAS or LAZ tiles, or a folder of them.")
    with path.open("rb") as file:
        if file.read(len(SIGNATURE)) != SIGNATURE:
            raise fault(f"{path} is no LAS or LAZ file. Convert or unpack it.")
        with _damage_as(path, fault):
            yield _checked_reader(file, path.stat().st_size)


@contextmanager
def _damage_as(path: Path, fault: type[InputError]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except BaseException as error:
        causes = laspy.LaspyException, lazrs.LazrsError, ValueError, OverflowError, EOFError, OSError, struct.error
        if not isinstance(error, causes) and type(error).__name__ != "PanicException":  # Rust's cannot be imported
            raise
        raise fault(f"{path} is cut short or damaged ({error}). Copy or unpack it again.") from error


def _checked_reader(file: BinaryIO, size: int) -> laspy.LasReader:
    start, records = _number(file, _POINTS_START, "<I"), _number(file, _RECORDS, "<I")
    extended = _number(file, _EXTENDED_RECORDS, "<I") if _number(file, _MINOR_VERSION, "B") >= 4 else 0
    if max(start, _LEAST_RECORD * (records + extended)) > size:
        raise ValueError("its header lists more than it holds")
    file.seek(0)
    try:
        reader = laspy.LasReader(file, closefd=False)
    except MemoryError as error:
        raise ValueError("a record is longer than the file") from error
    header = reader.header
    if not header.are_points_compressed and start + header.point_count * header.point_format.size > size:
        raise ValueError(f"it lacks some of its {header.point_count:,} points")
    if header.are_points_compressed and header.point_count:
        _check_chunks(file, size, header)
    file.seek(start)
    return reader


def _check_chunks(file: BinaryIO, size: int, header: laspy.LasHeader) -> None:
    start, layout = header.offset_to_point_data, lazrs.LazVlr(header.vlrs[header.vlrs.index("LasZipVlr")].record_data)
    if layout.item_size() != header.point_format.size:
        raise ValueError("its points have two sizes")
    # The place of the table of chunks stands before the points. A writer that cannot seek puts it last, or nowhere.
    places = (_number(file, offset, "<q") for offset in (start, size - 8))
    if (table := next((place for place in places if place > start), None)) is None:
        return
    if _number(file, table + 4, "<I") > size:
        raise ValueError("it lists more chunks than it holds")
    file.seek(start)
    for points, length in lazrs.read_chunk_table(file, layout):
        if length > size or points > max(header.point_count, LONGEST_CHUNK):
            raise ValueError("a chunk is longer than the file")


def _number(file: BinaryIO, offset: int, layout: str) -> int:
    file.seek(offset)
    if len(content := file.read(size := struct.calcsize(layout))) < size:
        raise ValueError("it ends early")
    return struct.unpack(layout, content)[0]
