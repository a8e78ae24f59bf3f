"""Checks on the public functions' arguments. The kernels take raw pointers, so a mistake must stop here."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import torch
from torch import Tensor

MAX_COUNT = 2**28
"""Gaussians, pixels or rays in one render; the kernels count them in 32 bits."""


class Tensors:
    """Checks that tensors have their dtypes, share a device, and agree on the lengths that their shapes name."""

    def __init__(self) -> None:
        self.lengths: dict[str, int] = {}
        self.sources: dict[str, str] = {}
        self.first: tuple[str, torch.device] | None = None

    def place(self, name: str, value: Tensor) -> None:
        """Refuses a tensor on another device than the first one checked, or on one that has no kernels."""
        self.first = self.first or (name, value.device)
        if value.device != self.first[1]:
            raise ValueError(f"{name} is on {value.device}, but {self.first[0]} is on {self.first[1]}")
        if value.device.type not in ("cpu", "cuda", "meta"):
            raise ValueError(f"{name} is on {value.device}; only cpu and cuda are supported")

    def require(self, name: str, value: object, *shape: int | str, dtype: torch.dtype = torch.float32) -> None:
        """Refuses all but a tensor of this dtype and shape. A letter is a length that all tensors must share."""
        if not isinstance(value, Tensor) or value.layout != torch.strided:
            raise TypeError(f"{name} must be a dense tensor, not {type(value).__name__}")
        if value.dtype != dtype:
            raise TypeError(f"{name} must be {dtype}, not {value.dtype}")
        self.place(name, value)
        wanted = [self.lengths.get(n, n) if isinstance(n, str) else n for n in shape]
        pairs = list(zip(wanted, value.shape, strict=False))
        if value.dim() != len(shape) or any(isinstance(n, int) and n != length for n, length in pairs):
            others = dict.fromkeys(self.sources[n] for n in shape if isinstance(n, str) and n in self.sources)
            reason = f" to go with {' and '.join(others)}" if others else ""
            raise ValueError(f"{name} must have shape [{', '.join(map(str, wanted))}]{reason}, not {list(value.shape)}")
        if max(value.shape, default=0) > MAX_COUNT:
            raise ValueError(f"{name} has shape {list(value.shape)}; the limit is {MAX_COUNT} along any axis")
        self.lengths |= {n: length for n, length in pairs if isinstance(n, str)}
        self.sources = dict.fromkeys(self.lengths, name) | self.sources

    def allow(self, name: str, value: object, *shape: int | str, dtype: torch.dtype = torch.float32) -> None:
        """Checks an optional tensor, as `require` does."""
        if value is not None:
            self.require(name, value, *shape, dtype=dtype)

    def gaussians(self, means: object, quats: object, scales: object, opacities: object, velocities: object) -> None:
        """Checks the arrays of N Gaussians."""
        self.require("means", means, "N", 3)
        self.require("quats", quats, "N", 4)
        self.require("scales", scales, "N", 3)
        self.require("opacities", opacities, "N")
        self.allow("velocities", velocities, "N", 3)


def number(name: str, value: object, at_least: float = -math.inf, finite: bool = True) -> None:
    """Refuses all but a real number from `at_least` up, which must fit a float32 if `finite`."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    if not float(value) >= at_least or (finite and abs(float(value)) > torch.finfo(torch.float32).max):
        bound = "" if math.isinf(at_least) else f" of at least {at_least}"
        raise ValueError(f"{name} must be a {'finite float32 ' if finite else ''}number{bound}, not {value}")


def integer(name: str, value: object, low: int, high: int) -> None:
    """Refuses all but an integer from `low` to `high`."""
    if not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    if not low <= int(value) <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")


def choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuses all but one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def planes(near_plane: float, far_plane: float) -> None:
    """Refuses clipping planes that are negative or out of order. The far one may be infinite."""
    number("near_plane", near_plane, at_least=0)
    number("far_plane", far_plane, at_least=near_plane, finite=False)
