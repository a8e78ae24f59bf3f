"""Everything that stands still, made block by block from a seed."""

import math
from functools import lru_cache, partial

import numpy as np

from splatad_ns.drive.builtin import models, roadside
from splatad_ns.drive.builtin.layout import BLOCK_LENGTH, FRONTAGE, KERB, KERB_HEIGHT, PARKING, REACH, SIDE_STREET
from splatad_ns.drive.builtin.poses import level_pose
from splatad_ns.drive.builtin.shapes import Kind, Material, Shape, Shapes, join, tabulate

_ASPHALT = (0.42, 0.42, 0.43)
_PARKED_PAINTS = ((0.9, 0.9, 0.88), (0.6, 0.63, 0.67), (0.26, 0.3, 0.38), (0.45, 0.56, 0.48), (0.72, 0.65, 0.53))
"""Muted, so that the cars that move stand out."""
_SEAM = 0.002
"""Metres by which slabs of ground overlap, so that no ray slips between them."""
_CORNER = SIDE_STREET + 3.0
"""Metres from the middle of a junction to the first wall."""
_OUTSKIRTS = 2 * REACH
"""The |y| at which the ground ends."""


def street_between(seed: int, start: float, end: float, tall_trees: bool) -> Shapes:
    """The blocks that lie between two values of x."""
    first, last = math.floor(start / BLOCK_LENGTH), math.floor((end + SIDE_STREET) / BLOCK_LENGTH)
    return _blocks(seed, first, last, tall_trees)


@lru_cache(maxsize=4)
def _blocks(seed: int, first: int, last: int, tall_trees: bool) -> Shapes:
    return join([_block(seed, index, tall_trees) for index in range(first, last + 1)])


@lru_cache(maxsize=32)
def _block(seed: int, index: int, tall_trees: bool) -> Shapes:
    rng = np.random.default_rng([seed, index % 2**32])
    middle = BLOCK_LENGTH / 2
    road = Shape(Kind.BOX, (middle, 0, -0.5), (middle + _SEAM, KERB, 0.5), _ASPHALT, Material.ROAD, index % 2**16)
    side_half = (SIDE_STREET + _SEAM, (_OUTSKIRTS - KERB) / 2 + _SEAM, 0.5)
    side_roads = [
        Shape(Kind.BOX, (0, side * (_OUTSKIRTS + KERB) / 2, -0.5), side_half, _ASPHALT, Material.SIDE_ROAD)
        for side in (-1, 1)
    ]
    left, right = _roadside(rng, tall_trees), _roadside(rng, tall_trees).moved(level_pose(BLOCK_LENGTH, 0, 0, math.pi))
    return join([tabulate([road, *side_roads]), left, right]).moved(level_pose(index * BLOCK_LENGTH, 0, 0))


def _roadside(rng: np.random.Generator, tall_trees: bool) -> Shapes:
    """The side of a block that lies towards +y."""
    half = (BLOCK_LENGTH / 2 - SIDE_STREET, (_OUTSKIRTS - KERB) / 2, 0.5)
    centre = (BLOCK_LENGTH / 2, KERB + half[1], KERB_HEIGHT - 0.5)
    pavement = Shape(Kind.BOX, centre, half, (0.69, 0.66, 0.61), Material.PAVEMENT)
    # The side streets are lined too, so that the view down them is not empty.
    behind = FRONTAGE + roadside.DEPTH + 3
    return join(
        [
            tabulate([pavement, *_kerbside(rng, tall_trees)]),
            _terrace(rng, BLOCK_LENGTH - 2 * _CORNER).moved(level_pose(_CORNER, FRONTAGE, 0)),
            _terrace(rng, 40).moved(level_pose(_CORNER, behind + 40, 0, -math.pi / 2)),
            _terrace(rng, 40).moved(level_pose(BLOCK_LENGTH - _CORNER, behind, 0, math.pi / 2)),
            *_parked_cars(rng),
        ]
    )


def _terrace(rng: np.random.Generator, length: float) -> Shapes:
    """A row of buildings from x = 0 to `length`, set back by different amounts."""
    widths = rng.uniform(1, 1.7, round(length / 11))
    widths *= length / widths.sum()
    row = []
    for end, width in zip(np.cumsum(widths), widths, strict=True):
        building = tabulate(roadside.building(rng, end - width / 2, width))
        row.append(building.moved(level_pose(0, rng.uniform(0, 1.8), 0)))
    return join(row)


def _kerbside(rng: np.random.Generator, tall_trees: bool) -> list[Shape]:
    small = (roadside.bench, roadside.planter, roadside.litter_bin, roadside.sign)
    y, shapes = KERB + 0.65, []
    for slot, x in enumerate(np.linspace(SIDE_STREET + 1.5, BLOCK_LENGTH - SIDE_STREET - 1.5, 17)):
        if slot in (0, 16):
            make = roadside.sign
        elif slot % 4 == 3:
            make = partial(roadside.tree, tall=tall_trees)
        elif slot in (2, 8, 13):
            make = roadside.lamp
        else:
            make = small[rng.integers(len(small))]
        shapes += make(rng, x + rng.uniform(-0.5, 0.5), y)
    return shapes


def _parked_cars(rng: np.random.Generator) -> list[Shapes]:
    # The approach to a junction is kept clear, so that turning cars and walkers are in view.
    bays = np.arange(22.0, BLOCK_LENGTH - 10, 6.5)
    cars = []
    for x in rng.choice(bays, 4, replace=False):
        car = models.car(rng, _PARKED_PAINTS[rng.integers(len(_PARKED_PAINTS))])
        cars.append(car.moved(level_pose(x + rng.uniform(-0.5, 0.5), PARKING, 0, math.pi + rng.uniform(-0.03, 0.03))))
    return cars
