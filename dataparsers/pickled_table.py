"""Reads the pickled pandas tables that PandaSet is published as, without running anything that a file names.

The few globals that such a table needs are allowed, and each is replaced by an inert record of how it was called. So
a file cannot even reach NumPy's constructors, which would let it forge pointers.
"""

import gzip
import io
import pickle
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from splatad_ns.drive.files import reading
from splatad_ns.drive.log import LogError
from splatad_ns.sensors.lidar import MAX_RAYS

ALLOWED = {
    "builtins.bytearray",
    "builtins.slice",
    "numpy.dtype",
    "numpy.ndarray",
    *(f"numpy.{core}.multiarray._reconstruct" for core in ("core", "_core")),
    *(f"numpy.{core}.numeric._frombuffer" for core in ("core", "_core")),
    *(f"pandas.{name}" for name in ("DataFrame", "Index", "RangeIndex", "StringDtype")),
    "pandas.arrays.ArrowStringArray",
    "pandas.arrays.StringArray",
    "pandas.core.frame.DataFrame",
    "pandas.core.internals.managers.BlockManager",
    "pandas.core.indexes.base.Index",
    "pandas.core.indexes.base._new_Index",
    "pandas.core.indexes.numeric.Int64Index",
    "pandas.core.indexes.range.RangeIndex",
    "pandas._libs.arrays.__pyx_unpickle_NDArrayBacked",
    "pandas._libs.internals._unpickle_block",
    *(f"pyarrow.lib.{name}" for name in ("_restore_array", "py_buffer", "type_for_alias")),
}
"""What the published files name, and what they name once a later pandas or NumPy has saved them again."""
MAX_BYTES = 48 * MAX_RAYS
"""A point is six numbers of eight bytes."""


class _Call:
    """What a pickle asked to be built: the arguments, and the state that it then set."""

    args: tuple[Any, ...]
    state: Any = None

    def __new__(cls, *args: Any) -> "_Call":
        call = super().__new__(cls)
        call.args = args
        return call

    def __setstate__(self, state: Any) -> None:
        self.state = state


_CALLS = {name: type(name.rpartition(".")[2], (_Call,), {}) for name in ALLOWED}


class _Unpickler(pickle._Unpickler):
    """The one written in Python. For one damaged index, the one in C fills a table of up to 64 GiB."""

    # A bytearray is stored as bytes are, and would be allocated at its stated length before it is read.
    dispatch: ClassVar = pickle._Unpickler.dispatch | {
        pickle.BYTEARRAY8[0]: pickle._Unpickler.dispatch[pickle.BINBYTES8[0]]
    }

    def find_class(self, module: str, name: str) -> type[_Call]:
        if f"{module}.{name}" not in ALLOWED:
            raise ValueError(f"it asks for {module}.{name}, which is not allowed, since a pickle could run code")
        return _CALLS[f"{module}.{name}"]


def read_table(path: Path) -> dict[str, np.ndarray]:
    """The columns, by name, of a `.pkl.gz` or an unpacked `.pkl`."""
    with reading(path):
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            pickled = file.read(MAX_BYTES + 1)
        if len(pickled) > MAX_BYTES:
            raise LogError(f"{path} is over the limit of {MAX_RAYS:,} points. Give one sweep in each file.")
        try:
            return _columns(_Unpickler(io.BytesIO(pickled)).load())
        except (AttributeError, LookupError, TypeError, OverflowError, MemoryError) as error:
            raise ValueError("it is not a table as PandaSet stores them") from error


def _columns(frame: _Call) -> dict[str, np.ndarray]:
    """pandas keeps the columns of one type together as the rows of a block."""
    manager = frame.state["_data" if "_data" in frame.state else "_mgr"]
    if manager.state is not None:  # as published
        _, blocks, indices, *_ = manager.state
        names = [_array(index.args[1]["data"]) for index in indices]
    else:
        placed, (index, _) = manager.args
        blocks, all_names = [block.args[0] for block in placed], _array(index.args[1]["data"])
        names = [all_names[_places(block.args[1])] for block in placed]
    return {
        str(name): column
        for block, its_names in zip(blocks, names, strict=True)
        for name, column in zip(its_names, np.atleast_2d(_array(block)), strict=True)
    }


def _places(places: _Call) -> slice | np.ndarray:
    return slice(*places.args) if type(places).__name__ == "slice" else _array(places)


def _array(array: _Call) -> np.ndarray:
    match type(array).__name__:
        case "ArrowStringArray":
            return _arrow_strings(array.state["_pa_array"])
        case "__pyx_unpickle_NDArrayBacked":  # strings, where pyarrow is not installed
            return _array(array.state[1])
        case "_frombuffer":
            content, dtype, shape, order = array.args
        case _:
            _, shape, dtype, fortran, content = array.state
            order = "F" if fortran else "C"
    if isinstance(content, list):  # Python objects, which are listed row by row whatever the layout
        return np.fromiter(content, object, len(content)).reshape(shape)
    return np.frombuffer(content, dtype.state[1] + dtype.args[0]).reshape(shape, order=order)


def _arrow_strings(array: _Call) -> np.ndarray:
    """Arrow keeps the strings end to end in UTF-8, with the offset at which each begins. A missing one is empty."""
    ((kind, count, _, first, (_, offsets, text), *_),) = array.args
    bounds = np.frombuffer(_bytes(offsets), {"large_string": "<i8"}[kind.args[0]])[first : first + count + 1]
    if (np.diff(bounds) < 0).any():
        raise ValueError("its strings overlap")
    content = _bytes(text)
    return np.array([content[start:end].decode() for start, end in pairwise(bounds.tolist())], object)


def _bytes(buffer: _Call | bytes) -> bytes:
    """From within a `py_buffer` or a `bytearray`, which has no argument if it is empty."""
    while isinstance(buffer, _Call):
        (buffer,) = buffer.args or (b"",)
    return buffer
