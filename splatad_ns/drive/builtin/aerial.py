"""An aerial lidar's scan of the street, as a mapping agency would publish it: classified, and coloured from the air."""

import math
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64, UInt8

from splatad_ns.drive.builtin.daylight import radiance, sunlit
from splatad_ns.drive.builtin.hits import trace
from splatad_ns.drive.builtin.layout import FRONTAGE, KERB_HEIGHT
from splatad_ns.drive.builtin.shapes import Material
from splatad_ns.drive.builtin.tracing import Rays
from splatad_ns.drive.builtin.world import World, pose_world

UNCLASSIFIED, GROUND, VEGETATION, BUILDING, ROAD = 1, 2, 5, 6, 11
"""The classes of the LAS standard."""
NOISE = 0.03
"""Standard deviation in metres, along each axis."""
_CEILING = 25.0
"""Metres. The rays start just above the roofs."""
_SLANT = math.radians(15)


@dataclass(frozen=True, eq=False)
class AerialScan:
    positions: Float64[np.ndarray, "N 3"]
    classes: UInt8[np.ndarray, " N"]
    colours: Float64[np.ndarray, "N 3"]
    """sRGB from 0 to 1, with the day's shadows."""


def scan_from_above(
    seed: int,
    low: tuple[float, float] = (-90, -80),
    high: tuple[float, float] = (110, 80),
    density: float = 6.0,
    harsh: bool = False,
) -> AerialScan:
    """First returns between two corners, `density` to a square metre. It was flown on a day without traffic."""
    rng, middle = np.random.default_rng([seed, 1]), np.append(np.add(low, high) / 2, 0)
    count = round(density * np.prod(np.subtract(high, low)))
    aims = np.column_stack([rng.uniform(low, high, (count, 2)), np.zeros(count)]) - middle
    slants = np.tan(_SLANT) * rng.choice([-1, 1], count) * rng.uniform(0.2, 1, count)
    directions = np.stack([0 * slants, slants, -np.ones(count)]) / np.hypot(slants, 1)
    origins = aims.T + directions * (_CEILING / directions[2])
    rays = Rays(origins.astype(np.float32), directions.astype(np.float32), np.zeros(count, int))
    posed = pose_world(World(seed, harsh=harsh), middle, np.zeros(1), spread=(high[0] - low[0]) / 2)
    hits = trace(posed, rays)

    light = radiance(posed, rays, hits, sunlit(posed, hits), np.full(count, 0.2 / _CEILING, np.float32))
    positions, materials = hits.points.T + middle, posed.shapes.materials[hits.shapes]
    built = np.isin(materials, (Material.FACADE, Material.TILES, Material.STONE)) & (positions[:, 2] > 3)
    kinds = {
        ROAD: np.isin(materials, (Material.ROAD, Material.SIDE_ROAD)),
        GROUND: positions[:, 2] < KERB_HEIGHT + 0.01,
        VEGETATION: materials == Material.FOLIAGE,
        BUILDING: built & (np.abs(positions[:, 1]) > FRONTAGE - 1),
    }
    return AerialScan(
        positions + rng.normal(0, NOISE, positions.shape),
        np.select(list(kinds.values()), list(kinds), UNCLASSIFIED).astype(np.uint8),
        light[:, hits.indices].T.astype(np.float64).clip(0, 1) ** (1 / 2.2),
    )
