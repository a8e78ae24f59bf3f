"""Buildings, with their front wall on y = 0 and the street towards −y."""

import numpy as np

from splatad_ns.drive.builtin.shapes import Kind, Material, Shape, Vector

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
