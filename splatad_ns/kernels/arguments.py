"""What passes to the kernels: the structures of `csrc/*arguments.h`, and the columns of `csrc/math/records.h`."""

import ctypes
import re
from pathlib import Path
from typing import Any, NamedTuple

import torch

_SCALARS = {"int": ctypes.c_int, "float": ctypes.c_float}
_ELEMENTS = {"float*": torch.float32, "bool*": torch.bool, "unsigned char*": torch.uint8}
_ELEMENTS |= {"short*": torch.int16, "int*": torch.int32, "long long*": torch.int64}


class Field(NamedTuple):
    kind: str
    is_const: bool
    shape: str
    """What stands in square brackets at the start of its comment."""
    length: int
    """Of an array that lies within the structure, or else 0."""


def _read(*headers: str) -> dict[str, dict[str, Field]]:
    text = "".join((Path(__file__).parent / "csrc" / header).read_text(encoding="utf-8") for header in headers)
    line = re.compile(r"^ +(const )?(\w[\w *]*) (\w+)(?:\[(\d+)\])?;(?: +// \[(.*?)\])?", re.MULTILINE)
    return {
        struct: {
            name: Field(kind, bool(const), shape, int(length or 0))
            for const, kind, name, length, shape in line.findall(body)
        }
        for struct, body in re.findall(r"struct (\w+) {(.*?)};", text, re.DOTALL)
    }


_HEADERS = ("arguments.h", "pixel_arguments.h", "training_arguments.h", "lighting_arguments.h")
FIELDS = _read(*_HEADERS)
STRUCTURES: dict[str, type[ctypes.Structure]] = {}
for _struct, _fields in FIELDS.items():
    _types: dict[str, Any] = _SCALARS | STRUCTURES | dict.fromkeys(_ELEMENTS, ctypes.c_void_p)
    _layout = [(name, _types[f.kind] * f.length if f.length else _types[f.kind]) for name, f in _fields.items()]
    STRUCTURES[_struct] = type(_struct, (ctypes.Structure,), {"_fields_": _layout})
SPLAT_FLOATS = {"Camera": 12, "Lidar": 16}
CENTRE, CONIC, OPACITY, VELOCITY, DEPTH = slice(0, 2), slice(2, 5), 5, slice(6, 8), 8
CUTOFF = 9
"""The ½ Δᵀ conic Δ at which alpha is 1/255. It is negative for a splat that is never drawn."""
RADIUS = 10
"""A camera's only: gsplat's radius in pixels, before it is rounded up."""
ABSGRAD = slice(9, 11)
"""Of the splats' gradient, if a camera's view has `absgrad`: the centre's absolute gradient, summed over pixels."""
Y_PER_HEIGHT = 14
"""A lidar's only: the parallax as a ray's origin rises."""

SUM_FLOATS, TRANSMITTANCE = 5, 0
"""Of `Sums`, which a ray gathers besides its features."""


def pack(struct: str, **values: Any) -> ctypes.Structure:
    """Fill a structure; what is left out is zero. The caller keeps the tensors alive until the kernel is launched."""
    packed, fields = STRUCTURES[struct](), FIELDS[struct]
    for name, value in values.items():
        kind = fields[name].kind
        if isinstance(value, torch.Tensor):
            if value.dtype != _ELEMENTS[kind] or not (value.is_contiguous() or f"{name}_stride" in values):
                raise TypeError(f"{name} must be a contiguous {_ELEMENTS[kind]} tensor")
            value = value.data_ptr()
        setattr(packed, name, value)
    return packed


def layout_assertions() -> str:
    """C++ that compiles only if the compiler lays every structure out as ctypes does."""
    conditions = []
    for struct, structure in STRUCTURES.items():
        conditions.append(f"sizeof(splatad::{struct}) == {ctypes.sizeof(structure)}")
        conditions += [f"offsetof(splatad::{struct}, {f}) == {getattr(structure, f).offset}" for f in FIELDS[struct]]
    headers = "".join(f'#include "../{header}"\n' for header in _HEADERS)
    return headers + "".join(f'static_assert({condition}, "{condition}");\n' for condition in conditions)
