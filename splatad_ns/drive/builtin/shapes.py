"""The solids of which everything is built: each is a stretched copy of a unit shape that fills [−1, 1]³."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum, auto

import numpy as np
from jaxtyping import Float32, Float64, Int64

from splatad_ns.geometry import Pose

Vector = tuple[float, float, float]

_CYCLED_AXES = np.array([np.roll(np.eye(3), axis + 1, axis=0) for axis in range(3)])


class Kind(IntEnum):
    BOX = auto()
    WEDGE = auto()
    """A box that narrows towards its top."""
    BALL = auto()
    ROD = auto()
    """A cylinder along z."""


class Material(IntEnum):
    PLAIN = auto()
    STONE = auto()
    ROAD = auto()
    SIDE_ROAD = auto()
    PAVEMENT = auto()
    FACADE = auto()
    TILES = auto()
    STRIPES = auto()
    FOLIAGE = auto()
    SIGN = auto()
    BODYWORK = auto()
    CABIN = auto()
    WHEEL = auto()


@dataclass(frozen=True)
class Shape:
    kind: Kind
    centre: Vector
    half: Vector
    """Half of its extent along each of its own axes."""
    colour: Vector
    """In sRGB, from 0 to 1."""
    material: Material = Material.PLAIN
    variant: int = 0
    """Seeds the material's pattern."""
    axis: int = 2
    """The parent's axis along which its own z lies. Its x and y follow in cyclic order."""
    top: tuple[float, float] = (1.0, 1.0)
    """A wedge's length and width at the top, as shares of those at the bottom."""
    lean: float = 0.0
    """Metres by which its top lies ahead of its centre."""


@dataclass(frozen=True, eq=False)
class Shapes:
    """Many shapes, as columns."""

    kinds: Int64[np.ndarray, " S"]
    parent_from_unit: Float64[np.ndarray, "S 4 4"]
    unit_from_parent: Float64[np.ndarray, "S 3 4"]
    halves: Float32[np.ndarray, "S 3"]
    tops: Float32[np.ndarray, "S 2"]
    colours: Float32[np.ndarray, "S 3"]
    """Linear."""
    materials: Int64[np.ndarray, " S"]
    variants: Int64[np.ndarray, " S"]

    def __len__(self) -> int:
        return len(self.kinds)

    def moved(self, new_from_parent: Pose) -> "Shapes":
        """The same shapes in another parent frame."""
        unit_from_new = (self.unit_from_parent.reshape(-1, 4) @ np.linalg.inv(new_from_parent)).reshape(-1, 3, 4)
        return replace(self, parent_from_unit=new_from_parent @ self.parent_from_unit, unit_from_parent=unit_from_new)

    def bounds(self) -> tuple[Float64[np.ndarray, "S 3"], Float64[np.ndarray, "S 3"]]:
        """The centre and half extent of an axis-aligned box around each shape."""
        return self.parent_from_unit[:, :3, 3], np.abs(self.parent_from_unit[:, :3]) @ [1.0, 1.0, 1.0, 0.0]


def tabulate(shapes: Sequence[Shape]) -> Shapes:
    """Turns a list of shapes into columns, with linear colours and each shape's transform."""
    halves = np.array([shape.half for shape in shapes])
    parent_from_unit = np.tile(np.eye(4), (len(shapes), 1, 1))
    parent_from_unit[:, :3, :3] = _CYCLED_AXES[[shape.axis for shape in shapes]] * halves[:, None, :]
    parent_from_unit[:, 0, 2] += [shape.lean for shape in shapes]
    parent_from_unit[:, :3, 3] = [shape.centre for shape in shapes]
    return Shapes(
        kinds=np.array([shape.kind for shape in shapes]),
        parent_from_unit=parent_from_unit,
        unit_from_parent=np.linalg.inv(parent_from_unit)[:, :3],
        halves=halves.astype(np.float32),
        tops=np.array([shape.top for shape in shapes], np.float32),
        colours=np.array([shape.colour for shape in shapes], np.float32) ** 2.2,
        materials=np.array([shape.material for shape in shapes]),
        variants=np.array([shape.variant for shape in shapes]),
    )


def join(tables: Sequence[Shapes]) -> Shapes:
    """One table of the shapes of several that share a parent frame."""
    return Shapes(*(np.concatenate([getattr(table, column.name) for table in tables]) for column in fields(Shapes)))
