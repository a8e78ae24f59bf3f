"""The parquet tables of a Waymo segment. Small columns are read whole, and images and range images row by row."""

import errno
import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np
from jaxtyping import Float64
from scipy.spatial.transform import Rotation

from splatad_ns.drive.files import reading
from splatad_ns.drive.log import LogError
from splatad_ns.errors import needing_extra
from splatad_ns.geometry import Poses, rigid
from splatad_ns.geometry.poses import are_rigid

COMPONENTS = {
    "vehicle_pose": "VehiclePoseComponent",
    "camera_calibration": "CameraCalibrationComponent",
    "camera_image": "CameraImageComponent",
    "lidar_calibration": "LiDARCalibrationComponent",
    "lidar": "LiDARComponent",
    "lidar_pose": "LiDARPoseComponent",
    "lidar_box": "LiDARBoxComponent",
}
"""By the folder of each table that is read. All its columns but the keys are named [Component].field."""
STAMP = "key.frame_timestamp_micros"
MAX_ROWS = 500_000
MAX_ROW_BYTES = 128 << 20
"""Once decoded, on average in a row group. The dataset's largest rows have 6 MB."""
CURE = "Download it again from the dataset."

Row = dict[str, Any]


@dataclass(frozen=True)
class Table:
    """One table of a segment. Its file may be missing."""

    kind: str
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def column(self, field: str) -> str:
        """The name that a field has in the file."""
        return field if field.startswith("key.") else f"[{COMPONENTS[self.kind]}].{field}"

    @contextmanager
    def open(self, fields: Sequence[str]) -> Iterator[Any]:
        """A `ParquetFile` that has these fields. Whatever fails while it is open is blamed on the file."""
        with needing_extra("waymo", "Reading Waymo's tables"):
            import pyarrow.parquet  # it would slow every `ns-train --help`

        # With pyarrow's default buffering, a row group's whole column would be held at once.
        options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
        with reading(self, CURE), pyarrow.parquet.ParquetFile(self.path, **options) as file:
            if (count := file.metadata.num_rows) > MAX_ROWS:
                raise LogError(f"{self} has {count:,} rows, and the limit is {MAX_ROWS:,}. Give one segment in a file.")
            if any(map(_is_oversized, map(file.metadata.row_group, range(file.num_row_groups)))):
                raise LogError(f"{self} has rows over the limit of {MAX_ROW_BYTES >> 20} MiB. {CURE}")
            if lacking := [name for name in map(self.column, fields) if name not in file.schema_arrow.names]:
                raise KeyError(lacking[0])
            yield file

    def rows(self, fields: Sequence[str], optional: Collection[str] = ()) -> list[Row]:
        """Some small columns, in the file's order of rows. Only the `optional` fields among them may be null."""
        with self.open(fields) as file:
            table = file.read([self.column(field) for field in fields], use_threads=False)
            columns = [table[self.column(field)].to_pylist() for field in fields]
            for field, values in zip(fields, columns, strict=True):
                if field not in optional and None in values:
                    raise ValueError(f"row {values.index(None) + 1} has no {field}")
            return [dict(zip(fields, values, strict=True)) for values in zip(*columns, strict=True)]

    def calibration(self, key: str, code: int, fields: Sequence[str], optional: Collection[str] = ()) -> Row:
        """The one row of a sensor."""
        rows = [row for row in self.rows([key, *fields], optional) if row[key] == code]
        if len(rows) != 1:
            raise LogError(f"{self} has {len(rows)} rows with {key} {code}, and must have one. {CURE}")
        return rows[0]


class Spool:
    """Random access to a table's large column.

    Parquet is compressed many rows at a time, so reaching one row costs as much as its whole group, which takes
    seconds. The first row that is asked of a group therefore streams that group once, into a temporary file.
    """

    def __init__(self, table: Table, field: str, rows: Collection[int], pack: Callable[[int, Any], bytes]) -> None:
        """Of each of these `rows`, what `pack` makes of its number and its pyarrow scalar is kept."""
        self.table, self._field, self._rows, self._pack = table, field, set(rows), pack
        with table.open([field]) as file:
            sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
        self._starts = list(accumulate(sizes, initial=0))
        self._places: dict[int, tuple[int, int]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self.table, self._field, self._rows, self._pack)

    def __getitem__(self, row: int) -> bytes:
        if row not in self._places:
            with self._lock:
                if row not in self._places:
                    self._unpack_group_of(row)
        return os.pread(self._file.fileno(), *self._places[row])

    def _unpack_group_of(self, row: int) -> None:
        group, places = int(np.searchsorted(self._starts, row, side="right")) - 1, {}
        with self.table.open([self._field]) as file:
            batches = file.iter_batches(1, [group], [self.table.column(self._field)], use_threads=False)
            for number, batch in enumerate(batches, self._starts[group]):
                if number in self._rows:
                    if not batch[0][0].is_valid:
                        raise ValueError(f"row {number + 1} has no {self._field}")
                    places[number] = self._append(self._pack(number, batch[0][0]))
            if row not in places:
                raise ValueError(f"it ends before row {row + 1}")
        self._places.update(places)

    def _append(self, content: bytes) -> tuple[int, int]:
        """Returns its length and its offset."""
        try:
            offset = self._file.tell()
            if self._file.write(content) < len(content):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            raise LogError(
                f"{self.table} cannot be unpacked into {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with a gigabyte free."
            ) from error
        return len(content), offset

    @cached_property
    def _file(self) -> IO[bytes]:
        """It has no name, so nothing stays behind however the process ends."""
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def _is_oversized(group: Any) -> bool:
    """By a row group's metadata. Repeated numbers take no room there, so they are counted at four bytes each."""
    count = sum(group.column(column).num_values for column in range(group.num_columns))
    return max(group.total_byte_size, 4 * count) > MAX_ROW_BYTES * max(group.num_rows, 1)


def numbers(rows: Sequence[Row], *fields: str) -> Float64[np.ndarray, "rows fields"]:
    """Some fields of every row. Raises `ValueError` unless all are finite."""
    values = np.array([[row[field] for field in fields] for row in rows], np.float64).reshape(len(rows), len(fields))
    if len(faults := np.argwhere(~np.isfinite(values))):
        raise ValueError(f"a value of {fields[faults[0, 1]]} is not finite")
    return values


def transforms(rows: Sequence[Row], field: str) -> Poses:
    """The field's 16 numbers in every row, as matrices. Raises `ValueError` unless all are rigid."""
    poses = np.array([row[field] for row in rows], np.float64).reshape(len(rows), 4, 4)
    if not are_rigid(poses):
        raise ValueError(f"a value of {field} is not a finite rotation and translation")
    return rigid(Rotation.from_matrix(poses[:, :3, :3]), poses[:, :3, 3])
