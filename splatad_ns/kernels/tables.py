"""Small tables of the structures of csrc/lighting_arguments.h, filled on the host and read by a kernel."""

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from jaxtyping import Int32
from torch import Tensor

from splatad_ns.kernels.arguments import STRUCTURES


class Triple(NamedTuple):
    """A vector or a colour among a kernel's arguments."""

    x: float
    y: float
    z: float


def upload_rows(struct: str, rows: Sequence[Mapping[str, Any]], device: torch.device) -> Int32[Tensor, "rows words"]:
    """Takes structures to a device without waiting for it. A `Triple` is any tuple, and what is left out is zero."""
    structure = STRUCTURES[struct]
    words = np.frombuffer(b"".join(bytes(structure(**row)) for row in rows), np.int32)
    table = words.reshape(len(rows), ctypes.sizeof(structure) // 4).copy()
    return torch.from_numpy(table).to(device, non_blocking=True)
