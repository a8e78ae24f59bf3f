"""What the simulator says when it cannot do as asked."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar

import numpy as np
from jaxtyping import Float64
from numpy.typing import ArrayLike

from splatad_ns.errors import InputError
from splatad_ns.scene.checks import are_rigid

T = TypeVar("T")


class SimulationError(InputError):
    """The message gives the cause and the cure."""


def look_up(known: Mapping[str, T], name: object, kind: str) -> T:
    if str(name) not in known:
        raise SimulationError(f"There is no {kind} '{name}'. The known ones are: {', '.join(known) or 'none'}.")
    return known[str(name)]


def finite(name: str, values: ArrayLike, *shape: int) -> Float64[np.ndarray, "..."]:
    with suppress(TypeError, ValueError):  # they are ragged, or not numbers
        array = np.asarray(values, dtype=np.float64)
        if array.shape == shape and np.isfinite(array).all():
            return array
    wanted = f"{'×'.join(map(str, shape))} finite numbers" if shape else "a finite number"
    raise SimulationError(f"{name} must be {wanted}.")


def rigid_poses(name: str, values: ArrayLike, *batch: int) -> Float64[np.ndarray, "*batch 4 4"]:
    if not are_rigid(poses := finite(name, values, *batch, 4, 4)):
        raise SimulationError(f"{name} must be a rotation and a translation, over the row 0, 0, 0, 1.")
    return poses
