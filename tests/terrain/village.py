"""An aerial scan of a place whose every surface is known. It is 60 by 48 m, with x = y = 0 in its middle."""

import laspy
import numpy as np
import torch
from pyproj import CRS, Transformer

from splatad_ns.kernels.packets import Template

MIDDLE = (9.0, 48.0)
"""Longitude and latitude, on the central meridian of UTM zone 32."""
TRUE_METRES = f"+proj=tmerc +lon_0={MIDDLE[0]} +lat_0={MIDDLE[1]} +datum=WGS84"
HOUSE, HOUSE_YAW, HOUSE_HALF, EAVES, RIDGE = np.array([-14.0, 13.0]), np.radians(25), (7.0, 4.5), 106.5, 108.75
HALL_TOP, TREE, CROWN, POND, CAR = 109.0, np.array([0.0, -14.0, 107.0]), 3.5, np.array([-19.0, -15.0]), (6.0, 1.5)
LAWN, ASPHALT, TILES = (0.3, 0.5, 0.2), (0.35, 0.35, 0.36), (0.7, 0.3, 0.2)


def ground(x, y):
    return 100 + 0.03 * x + 0.4 * np.sin(y / 5) * np.cos(x / 7)


def in_house(x, y):
    cos, sin = np.cos(HOUSE_YAW), np.sin(HOUSE_YAW)
    return (x - HOUSE[0]) * cos + (y - HOUSE[1]) * sin, (y - HOUSE[1]) * cos - (x - HOUSE[0]) * sin


def in_hall(x, y, margin=0.0):
    """An L, whose hollow corner is at (16, 14)."""
    return (
        (x > 6 - margin)
        & (x < 24 + margin)
        & (y > 7 - margin)
        & (y < 21 + margin)
        & ((x > 16 - margin) | (y < 14 + margin))
    )


def scan(density=6, seed=0):
    """Positions, classes and colours."""
    rng = np.random.default_rng(seed)
    x, y = rng.uniform((-30, -24), (30, 24), (60 * 48 * density, 2)).T
    x[:2], y[:2] = (-30, 30), (-24, 24)
    along, across = in_house(x, y)
    from_stem = np.hypot(x - TREE[0], y - TREE[1])
    crown = TREE[2] + np.sqrt((CROWN**2 - from_stem**2).clip(0)) - rng.exponential(0.8, len(x))
    layers = [
        ((np.abs(along) < HOUSE_HALF[0]) & (np.abs(across) < HOUSE_HALF[1]), RIDGE - 0.5 * np.abs(across), 6, TILES),
        (in_hall(x, y), HALL_TOP, 6, (0.5, 0.5, 0.5)),
        ((from_stem < CROWN) & (rng.random(len(x)) < 0.8), crown.clip(103), 5, (0.2, 0.35, 0.15)),
        (
            (np.abs(x - 18) < 5) & (np.abs(y + 10) < 1),
            ground(x, y) + rng.uniform(0.7, 1.6, len(x)),
            4,
            (0.2, 0.4, 0.15),
        ),
        ((np.abs(x - CAR[0]) < 2.1) & (np.abs(y - CAR[1]) < 0.9), ground(x, y) + 1.4, 1, (0.7, 0.1, 0.1)),
        (np.hypot(x - POND[0], y - POND[1]) < 5, ground(*POND), 9, (0.1, 0.2, 0.3)),
        (np.abs(y) < 3.5, ground(x, y), 2, ASPHALT),
        (np.ones(len(x), bool), ground(x, y), 2, LAWN),
    ]
    areas, heights, classes, colours = zip(*layers, strict=True)
    top = np.argmax(areas, axis=0)
    z = np.select(areas, heights) + rng.normal(0, 0.02, len(x))
    return np.column_stack([x, y, z]), np.array(classes, np.uint8)[top], np.array(colours)[top]


def write(path, points=None, crs="EPSG:32632", version="1.4", z_unit=1.0, white=65535, stated=True, withheld=None):
    """`stated` is the projection that the header names, if not the true one."""
    positions, classes, colours = points or scan()
    x, y = Transformer.from_crs(TRUE_METRES, CRS(crs).to_2d(), always_xy=True).transform(*positions[:, :2].T)
    header = laspy.LasHeader(version=version, point_format={"1.1": 1, "1.2": 3, "1.3": 3, "1.4": 7}[version])
    header.offsets = np.floor([x.min(), y.min(), 0])
    header.scales = np.array([*[1e-9 if CRS(crs).is_geographic else 1e-4] * 2, 1e-4])
    if stated:
        header.add_crs(CRS(crs if stated is True else stated))
    tile = laspy.LasData(header)
    tile.x, tile.y, tile.z, tile.classification = x, y, positions[:, 2] / z_unit, classes
    if version != "1.1" and colours is not None:
        tile.red, tile.green, tile.blue = np.round(np.round(255 * colours.T) * (white / 255)).astype(np.uint16)
    if withheld is not None:
        tile.withheld = withheld
    tile.write(path)
    return path


def cast(placed, origins, directions, **options):
    """Any rays, as rows."""
    origins, directions = (
        torch.tensor(np.array(x).T[:, None]).float() for x in np.broadcast_arrays(origins, directions)
    )
    return placed.trace(origins, directions / directions.norm(dim=0), **options)


def from_above(placed, x, y, girth=0.2):
    """The height, template and albedo of whatever is uppermost at each place."""
    x, y = (np.ravel(each) for each in np.broadcast_arrays(x, y))
    traced = cast(placed, np.column_stack([x, y, np.full(len(x), 130)]), (0, 0, -1), girth=girth)
    return 130 - traced.distances[0].numpy(), traced.templates[0].numpy(), traced.albedo[:, 0].T.numpy()


LANDMARKS = {
    (-14, 13): Template.ROOF,
    (20, 10): Template.ROOF,
    (-5, 0): Template.ROAD,
    (10, -18): Template.GRASS,
    CAR: Template.CAR,
}
