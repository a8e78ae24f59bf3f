"""Checks the arguments of the simulator, and raises `SimulationError` for a bad one."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

import numpy as np
from jaxtyping import Float64
from numpy.typing import ArrayLike

from splatad_ns.errors import SimulationError
from splatad_ns.geometry.poses import are_rigid

T = TypeVar("T")


def look_up(known: Mapping[str, T], name: object, kind: str) -> T:
    """The entry of that name. The error for an unknown one lists the names of that `kind`."""
    if str(name) not in known:
        raise SimulationError(f"There is no {kind} '{name}'. The known ones are: {', '.join(known) or 'none'}.")
    return known[str(name)]


def finite(name: str, values: ArrayLike, *shape: int) -> Float64[np.ndarray, "..."]:
    """The values as an array, which must be finite and have this shape."""
    with suppress(TypeError, ValueError):  # they are ragged, or not numbers
        array = np.asarray(values, dtype=np.float64)
        if array.shape == shape and np.isfinite(array).all():
            return array
    wanted = f"{'×'.join(map(str, shape))} finite numbers" if shape else "a finite number"
    raise SimulationError(f"{name} must be {wanted}.")


def rigid_poses(name: str, values: ArrayLike, *batch: int) -> Float64[np.ndarray, "*batch 4 4"]:
    """The values as 4×4 matrices, which must be rigid transforms."""
    if not are_rigid(poses := finite(name, values, *batch, 4, 4)):
        raise SimulationError(f"{name} must be a rotation and a translation, over the row 0, 0, 0, 1.")
    return poses
