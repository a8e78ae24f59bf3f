"""Launches the kernels over an image, which are written once for both devices on csrc/math/pixels.h."""

import functools
import math
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from splatad_ns.kernels import backend, checks
from splatad_ns.kernels.arguments import FIELDS, pack


@dataclass(frozen=True)
class PixelKernel:
    """A kernel of csrc/cuda/`file`.cu, and the structure of csrc/pixel_arguments.h that it takes."""

    file: str
    name: str
    struct: str

    def __call__(self, height: int, width: int, /, **values: Any) -> None:
        """Runs it on each pixel, without gradients. A structure within its own is given as a named tuple."""
        checks.integer("the number of pixels", height * width, 0, checks.MAX_COUNT)
        flat = _checked(self.struct, values | {"height": height, "width": width}, {}, checks.Tensors())
        inputs, outputs, numbers = ({name: flat[name] for name in names} for names in _roles(self.struct, tuple(flat)))
        names = " ".join([self.file, self.name, self.struct, *inputs, *outputs, *numbers])
        _launch(names, list(inputs.values()), list(outputs.values()), list(map(float, numbers.values())))


def _checked(struct: str, values: dict[str, Any], outer: dict[str, Any], tensors: checks.Tensors) -> dict[str, Any]:
    """The values by their dotted names, once each array is known to have the shape in its field's comment."""
    fields, known = FIELDS[struct], outer | values
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if fields[name].kind in FIELDS and value is not None:
            inner = _checked(fields[name].kind, value._asdict(), known, tensors)
            flat |= {f"{name}.{key}": each for key, each in inner.items()}
        elif isinstance(value, Tensor):
            tensors.place(name, value)
            shape = [_length(term, known) for term in fields[name].shape.split(", ")]
            if list(value.shape) != shape:
                raise ValueError(f"{name} must have shape {shape}, not {list(value.shape)}")
            if f"{name}_stride" in fields:
                value, flat[f"{name}_stride"] = _with_even_stride(value)
            flat[name] = value.contiguous() if fields[name].is_const and f"{name}_stride" not in fields else value
        elif value is not None:
            flat[name] = value
    return flat


def _length(term: str, known: dict[str, Any]) -> int:
    """Evaluates a sum of products, such as `channels + 3`."""
    if " " not in term:  # nearly all are so, and a step checks about a hundred
        return int(term) if term.isdigit() else known[term]
    products = (product.split(" * ") for product in term.split(" + "))
    return sum(math.prod(int(each) if each.isdigit() else known[each] for each in factors) for factors in products)


def _with_even_stride(image: Tensor) -> tuple[Tensor, int]:
    """Leaves a slice of the channels of a contiguous image as it is, and copies any other."""
    down, across, *deeper = image.stride()
    if down == across * image.shape[1] and deeper in ([], [1]):
        return image, across
    return image.contiguous(), math.prod(image.shape[2:])


@functools.cache
def _roles(struct: str, names: tuple[str, ...]) -> tuple[list[str], list[str], list[str]]:
    """Sorts dotted names into the arrays that are read, those that are written, and numbers."""
    roles: tuple[list[str], list[str], list[str]] = [], [], []
    for name in names:
        outer, _, inner = name.partition(".")
        field = FIELDS[FIELDS[struct][outer].kind][inner] if inner else FIELDS[struct][outer]
        roles[0 if field.is_const else 1 if field.kind.endswith("*") else 2].append(name)
    return roles


def _packed(struct: str, flat: dict[str, Any]) -> Any:
    fields, values = FIELDS[struct], {}
    for name, field in fields.items():
        if field.kind in FIELDS:
            inner = {key.partition(".")[2]: each for key, each in flat.items() if key.startswith(f"{name}.")}
            values[name] = _packed(field.kind, inner)
        elif name in flat:
            values[name] = int(flat[name]) if field.kind == "int" else flat[name]
    return pack(struct, **values)


@backend.operator("pixel_kernel", lambda *_: None, mutates=["outputs"])
def _launch(names: str, inputs: list[Tensor], outputs: list[Tensor], numbers: list[float]) -> None:
    """`names` are the kernel's file, name and structure, and then the fields of the other arguments."""
    file, kernel, struct, *fields = names.split()
    arguments = _packed(struct, dict(zip(fields, [*inputs, *map(backend.paged, outputs), *numbers], strict=True)))
    backend.run(backend.cuda_program(file), kernel, arguments, arguments.height * arguments.width, outputs[0].device)
