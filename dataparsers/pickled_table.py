"""Reads the pickled pandas tables that PandaSet is published as, without running anything that a file names.

The few globals that such a table needs are allowed, and each is replaced by an inert record of how it was called. So
a file cannot even reach NumPy's constructors, which would let it forge pointers.
"""

import gzip
import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np

from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import MAX_POINTS
from splatad_ns.drive.log import LogError

ALLOWED = {
    "builtins.slice",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray._reconstruct",
    "pandas.core.frame.DataFrame",
    "pandas.core.internals.managers.BlockManager",
    "pandas.core.indexes.base.Index",
    "pandas.core.indexes.base._new_Index",
    "pandas.core.indexes.range.RangeIndex",
}
MAX_BYTES = 48 * MAX_POINTS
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


class _Unpickler(pickle._Unpickler):
    """The one written in Python. For one damaged index, the one in C fills a table of up to 64 GiB."""

    def find_class(self, module: str, name: str) -> type[_Call]:
        if f"{module}.{name}" not in ALLOWED:
            raise ValueError(f"it asks for {module}.{name}, which is not allowed, since a pickle could run code")
        return _Call


def read_table(path: Path) -> dict[str, np.ndarray]:
    """The columns, by name, of a `.pkl.gz` or an unpacked `.pkl`."""
    with reading(path):
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            pickled = file.read(MAX_BYTES + 1)
        if len(pickled) > MAX_BYTES:
            raise LogError(f"{path} is over the limit of {MAX_POINTS:,} points. Give one turn in each file.")
        try:
            return _columns(_Unpickler(io.BytesIO(pickled)).load())
        except (AttributeError, LookupError, TypeError, OverflowError, MemoryError) as error:
            raise ValueError("it is not a table as PandaSet stores them") from error


def _columns(frame: _Call) -> dict[str, np.ndarray]:
    """pandas keeps the columns of one type together as the rows of a block."""
    _, blocks, names, *_ = frame.state["_data" if "_data" in frame.state else "_mgr"].state
    return {
        str(name): column
        for block, index in zip(blocks, names, strict=True)
        for name, column in zip(_array(index.args[1]["data"]), _array(block), strict=True)
    }


def _array(array: _Call) -> np.ndarray:
    _, shape, dtype, fortran, content = array.state
    if isinstance(content, list):  # Python objects, which are listed row by row whatever the layout
        return np.fromiter(content, object, len(content)).reshape(shape)
    return np.frombuffer(content, dtype.state[1] + dtype.args[0]).reshape(shape, order="F" if fortran else "C")
