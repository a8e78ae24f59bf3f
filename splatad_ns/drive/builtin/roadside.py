"""What stands beside the road, which lies towards −y: buildings with their front on y = 0, and furniture at (x, y)."""

import numpy as np

from splatad_ns.drive.builtin.shapes import Kind, Material, Shape, Vector

_IRON = (0.24, 0.28, 0.29)
_WOOD = (0.62, 0.43, 0.25)
_LEAVES: tuple[Vector, ...] = ((0.36, 0.53, 0.20), (0.27, 0.47, 0.22), (0.48, 0.58, 0.20), (0.72, 0.55, 0.18))
_SIGNS: tuple[Vector, ...] = ((0.82, 0.12, 0.12), (0.10, 0.32, 0.75))
STOREY = 3.2
DEPTH = 11.0
_WALLS: tuple[Vector, ...] = (
    (0.70, 0.38, 0.29),
    (0.90, 0.82, 0.66),
    (0.88, 0.68, 0.38),
    (0.62, 0.71, 0.77),
    (0.56, 0.33, 0.28),
    (0.88, 0.87, 0.83),
    (0.66, 0.73, 0.60),
    (0.85, 0.60, 0.51),
)
_AWNINGS: tuple[Vector, ...] = ((0.75, 0.17, 0.15), (0.13, 0.45, 0.32), (0.16, 0.30, 0.58), (0.88, 0.55, 0.13))
_ROOFS: tuple[Vector, ...] = ((0.62, 0.31, 0.22), (0.36, 0.38, 0.43))
_CORNICE = (0.84, 0.82, 0.77)


def tree(rng: np.random.Generator, x: float, y: float, tall: bool = False) -> list[Shape]:
    """A trunk under a crown of leafy clumps, of random size and colour: about 6 m high, or 13 m if `tall`."""
    crown, clearance = rng.uniform(1.4, 2.0), rng.uniform(2.6, 3.2)
    if tall:
        crown, clearance = 1.8 * crown, 2.3 * clearance
    leaves, z = _LEAVES[rng.integers(len(_LEAVES))], clearance + crown
    shapes = [
        Shape(Kind.ROD, (x, y, z / 2), (0.17, 0.17, z / 2), (0.42, 0.33, 0.25), Material.FOLIAGE),
        Shape(Kind.BALL, (x, y, z), (0.75 * crown, 0.75 * crown, 0.9 * crown), leaves, Material.FOLIAGE),
    ]
    # Clumps on a golden-angle spiral cover the crown evenly.
    for clump, height in enumerate(np.linspace(-0.7, 0.95, 13)):
        angle, out = 2.4 * clump + rng.random(), 0.7 * crown * (1 - height**2) ** 0.5
        centre = (x + out * np.cos(angle), y + out * np.sin(angle), z + 0.85 * crown * height)
        size, tone = crown * rng.uniform(0.3, 0.48), rng.uniform(0.88, 1.12)
        colour = (leaves[0] * tone, leaves[1] * tone, leaves[2])
        shapes.append(Shape(Kind.BALL, centre, (size, size, 0.8 * size), colour, Material.FOLIAGE, clump))
    return shapes


def lamp(rng: np.random.Generator, x: float, y: float) -> list[Shape]:
    """A street lamp whose arm reaches over the road, with a banner."""
    banner = _SIGNS[rng.integers(len(_SIGNS))]
    return [
        Shape(Kind.ROD, (x, y, 3.3), (0.09, 0.09, 3.3), _IRON),
        Shape(Kind.ROD, (x, y, 0.5), (0.14, 0.14, 0.5), _IRON),
        Shape(Kind.BOX, (x, y - 0.7, 6.55), (0.06, 0.8, 0.06), _IRON),
        Shape(Kind.BALL, (x, y - 1.6, 6.5), (0.2, 0.45, 0.13), (0.85, 0.85, 0.8)),
        Shape(Kind.BOX, (x, y + 0.42, 4.2), (0.02, 0.3, 0.7), banner, Material.STRIPES),
    ]


def sign(rng: np.random.Generator, x: float, y: float) -> list[Shape]:
    """A round road sign on a pole, facing the traffic."""
    variant = int(rng.integers(len(_SIGNS)))
    return [
        Shape(Kind.ROD, (x, y, 1.1), (0.05, 0.05, 1.1), (0.62, 0.64, 0.66)),
        Shape(Kind.ROD, (x, y, 2.55), (0.4, 0.4, 0.03), _SIGNS[variant], Material.SIGN, variant, axis=0),
    ]


def bench(rng: np.random.Generator, x: float, y: float) -> list[Shape]:
    """A wooden bench that faces the road."""
    half = rng.uniform(0.7, 1.0)
    return [
        Shape(Kind.BOX, (x, y, 0.56), (half, 0.24, 0.04), _WOOD, Material.STONE),
        Shape(Kind.BOX, (x, y + 0.24, 0.85), (half, 0.03, 0.17), _WOOD, Material.STONE),
        *(Shape(Kind.BOX, (x + end * half, y, 0.36), (0.04, 0.27, 0.36), _IRON) for end in (-1, 1)),
    ]


def planter(rng: np.random.Generator, x: float, y: float) -> list[Shape]:
    """A stone trough with three bushes in it."""
    shapes = [Shape(Kind.BOX, (x, y, 0.3), (0.95, 0.36, 0.3), (0.70, 0.50, 0.40), Material.STONE)]
    for along in (-0.55, 0.0, 0.55):
        half = (0.42, 0.38, rng.uniform(0.3, 0.55))
        shapes.append(Shape(Kind.BALL, (x + along, y, 0.75), half, _LEAVES[rng.integers(3)], Material.FOLIAGE))
    return shapes


def litter_bin(rng: np.random.Generator, x: float, y: float) -> list[Shape]:
    """A green or orange cylinder with a domed lid."""
    colour = ((0.14, 0.42, 0.28), (0.85, 0.48, 0.12))[rng.integers(2)]
    return [
        Shape(Kind.ROD, (x, y, 0.53), (0.26, 0.26, 0.53), colour),
        Shape(Kind.BALL, (x, y, 1.06), (0.29, 0.29, 0.12), _IRON),
    ]


def building(rng: np.random.Generator, x: float, width: float) -> list[Shape]:
    """One building, centred on `x`."""
    storeys, variant = int(rng.integers(2, 5)), int(rng.integers(1 << 16))
    height, half, middle = storeys * STOREY, width / 2, DEPTH / 2
    wall = _WALLS[rng.integers(len(_WALLS))]
    shapes = [
        Shape(Kind.BOX, (x, middle, height / 2), (half, middle, height / 2), wall, Material.FACADE, variant),
        Shape(Kind.BOX, (x, middle, height + 0.15), (half + 0.2, middle + 0.3, 0.15), _CORNICE, Material.STONE),
    ]
    if rng.random() < 0.65:
        rise, tiles = rng.uniform(1.4, 2.2), _ROOFS[rng.integers(len(_ROOFS))]
        centre, ridge = (x, middle, height + 0.3 + rise), (rng.uniform(0.4, 0.9), 0.04)
        chimney = (x + rng.uniform(-0.5, 0.5) * half, 2.5, height + rise + 0.6)
        shapes.append(Shape(Kind.WEDGE, centre, (half, middle + 0.1, rise), tiles, Material.TILES, top=ridge))
        shapes.append(Shape(Kind.BOX, chimney, (0.45, 0.3, rise), _WALLS[4], Material.STONE))
    if rng.random() < 0.5:
        cloth = _AWNINGS[rng.integers(len(_AWNINGS))]
        shapes.append(Shape(Kind.WEDGE, (x, 0, 2.65), (half * 0.62, 1.1, 0.25), cloth, Material.STRIPES, top=(1, 0.05)))
    if rng.random() < 0.4:
        for storey in range(1, storeys):
            balcony = (x, -0.35, storey * STOREY + 0.5)
            shapes.append(Shape(Kind.BOX, balcony, (half * 0.45, 0.4, 0.42), _CORNICE, Material.STONE, variant))
    return shapes
