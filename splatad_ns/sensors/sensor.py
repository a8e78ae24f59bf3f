"""What cameras and lidars have in common: a name, extrinsics, and limits that stand on their fields."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, PlainValidator, TypeAdapter

from splatad_ns.geometry.poses import LARGEST, Pose, are_rigid

Finite = Annotated[float, Field(gt=-LARGEST, lt=LARGEST)]
Positive = Annotated[float, Field(gt=1 / LARGEST, lt=LARGEST)]


def _rigid_pose(values: Any) -> Pose:
    if (pose := np.asarray(values, dtype=np.float64)).shape != (4, 4) or not are_rigid(pose):
        raise ValueError("it must be a 4×4 matrix of a rotation and a translation, over the row 0, 0, 0, 1")
    return pose


@dataclass(frozen=True, eq=False)
class Sensor:
    """A sensor that is fixed to the vehicle."""

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    name: str
    ego_from_sensor: Annotated[Pose, PlainValidator(_rigid_pose)]

    def check(self) -> None:
        """Raises a `ValueError`, pydantic's if it is one field's, unless the sensor is within its limits."""
        _adapter(type(self)).validate_python(vars(self))


_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)
