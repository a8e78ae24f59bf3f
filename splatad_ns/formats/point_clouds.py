"""Point clouds as files: PLY, PCD, LAS, LAZ, NPY and KITTI-style BIN."""

import codecs
import io
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import plyfile
import pypcd4
from pydantic import ValidationError

from splatad_ns.errors import InputError
from splatad_ns.sensors.lidar import MAX_RAYS

USUAL_COLUMNS = ("x", "y", "z", "intensity")
HEADER_BYTES = 8192

Columns = dict[str, np.ndarray]


def read_cloud(path: Path, columns: Sequence[str] | None = None, fault: type[InputError] = InputError) -> Columns:
    """A file's columns by lower-case name. `columns` names those of a BIN or a plain NPY. A file that is too large, or
    a damaged LAS, raises `fault`. Other damage raises whatever the format's library does."""
    match path.suffix.lower():
        case ".ply" | ".pcd":
            table = _read_with_header(path, fault)
        case ".las" | ".laz":
            return _read_las(path, fault)
        case ".npy":
            table = np.load(path, mmap_mode="r")
        case ".bin":
            width, size = len(columns or USUAL_COLUMNS), path.stat().st_size
            if size == 0 or size % (4 * width):
                raise ValueError(
                    f"{size} bytes are not whole points of {width} float32: it is truncated, or has other columns"
                )
            table = np.memmap(path, "<f4", "r").reshape(-1, width)
        case _:
            raise ValueError("it is not named .ply, .pcd, .las, .laz, .npy or .bin")
    _check_count(path, table.size if table.dtype.names else int(np.prod(table.shape[:-1])), fault)
    if table.dtype.names:
        return {name.lower(): np.array(table[name]).ravel() for name in table.dtype.names}
    names = columns or USUAL_COLUMNS[: max(table.shape[-1] if table.ndim else 0, 3)]
    if table.ndim < 2 or table.shape[-1] != len(names):
        raise ValueError(f"it has the shape {table.shape}, and the columns are taken to be {', '.join(names)}")
    return {name.lower(): np.array(table[..., index]).ravel() for index, name in enumerate(names)}


def write_ply(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """Writes named columns of any numeric types as the vertices of a binary PLY."""
    vertices = np.rec.fromarrays(list(columns.values()), dtype=[(name, each.dtype) for name, each in columns.items()])
    plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")]).write(path)


def write_pcd(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    """Writes named columns of any numeric types as the fields of a binary PCD."""
    types = [values.dtype.type for values in columns.values()]
    pypcd4.PointCloud.from_points(list(columns.values()), list(columns), types).save(path)


def _check_count(path: Path, count: int, fault: type[InputError]) -> None:
    if count > MAX_RAYS:
        raise fault(f"{path} has {count:,} points, and the limit is {MAX_RAYS:,}. Give one sweep in each file.")


def _read_las(path: Path, fault: type[InputError]) -> Columns:
    from splatad_ns.formats import las

    with las.opened(path, fault) as reader:
        _check_count(path, reader.header.point_count, fault)
        table = reader.read()
    stored = [name for name in table.point_format.dimension_names if name not in ("X", "Y", "Z")]
    return {name.lower(): np.array(table[name]) for name in (*stored, "x", "y", "z")}


def _read_with_header(path: Path, fault: type[InputError]) -> np.ndarray:
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
        if not (stated := re.search(rb"^(?:element\s+vertex|POINTS)\s+(\d+)", start, re.MULTILINE)):
            raise ValueError("its header does not give the number of points")
        count = int(stated[1])
        _check_count(path, count, fault)
        file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
        is_ply = path.suffix.lower() == ".ply"
        table = plyfile.PlyData.read(file)["vertex"].data if is_ply else _read_pcd(file, start)
    if len(table) != count:
        raise ValueError(f"it is truncated, since it has {len(table)} of its {count} points")
    return table


def _read_pcd(file: BinaryIO, start: bytes) -> np.ndarray:
    if re.search(rb"^COUNT.*\d{5}", start, re.MULTILINE):  # pypcd4 would make a column for each
        raise ValueError("its COUNT gives a field 10,000 values or more")
    file = io.BytesIO(_tidy_header(file) + file.read())
    if b"DATA ascii" in start:  # pypcd4 wants one space between values, and none after them
        file = io.BytesIO(b"\n".join(b" ".join(line.split()) for line in file))
    try:
        return np.atleast_1d(pypcd4.PointCloud.from_fileobj(file).pc_data)  # type: ignore[arg-type]
    except (IndexError, ValidationError) as error:
        raise ValueError("its header lacks a line, or its FIELDS, SIZE, TYPE and COUNT do not match") from error


def _tidy_header(file: BinaryIO) -> bytes:
    """A PCD header as pypcd4 needs it. PCL writes padding with a COUNT of 0, and takes any other 0 or none for 1."""
    lines: dict[bytes, list[bytes]] = {}
    while b"DATA" not in lines and (line := file.readline(HEADER_BYTES)):
        if (words := line.split()) and not line.startswith(b"#"):
            lines[words[0]] = words[1:]
    names = lines.get(b"FIELDS", [])
    counts = lines.get(b"COUNT", [b"1"] * len(names))
    empty = [place for place, field in enumerate(zip(names, counts, strict=False)) if field == (b"_", b"0")]
    lines[b"COUNT"] = [b"1" if count == b"0" else count for count in counts]
    for key in lines.keys() & {b"FIELDS", b"SIZE", b"TYPE", b"COUNT"}:
        lines[key] = [word for place, word in enumerate(lines[key]) if place not in empty]
    return b"".join(b" ".join([key, *lines[key]]) + b"\n" for key in sorted(lines, key=lambda key: key == b"DATA"))
