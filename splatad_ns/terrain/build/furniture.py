"""What else stands about: parked cars, garden walls and poles. Wires, and things of no such shape, are left out."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy.spatial import KDTree

from splatad_ns.geometry.neighbourhoods import cluster_labels, grouped
from splatad_ns.kernels.packets import Template
from splatad_ns.terrain.build import palette
from splatad_ns.terrain.build.buildings import wall
from splatad_ns.terrain.build.points import Role
from splatad_ns.terrain.build.site import Site
from splatad_ns.terrain.build.table import Table, seeds_at

CAR_LENGTH, CAR_WIDTH, CAR_HEIGHTS = 4.1, 1.76, (1.1, 2.3)
BAY_LENGTH, BAY_WIDTH = 4.9, 2.5
"""Metres, as are all sizes here."""
OVERGROWN = 0.55
"""The share of plants around it at which a thing is taken for no car."""
WIDEST_WALL = 0.8
WALL_SEED = 4
"""It picks the grey among the walls' colours."""
POLE_RADIUS, LOWEST_POLE = 0.06, 2.5
COARSEST = 1.5
"""The spacing beyond which none of them can be told."""


def clutter(site: Site) -> Iterator[Table]:
    """The packets of garden walls and parked cars. The rectangle around each low cluster tells which it is."""
    positions, colours, heights = site.having(Role.CLUTTER)
    spacing = site.grid.spacing
    overgrown = site.grid.blurred(site.grid.marked(site.having(Role.FOLIAGE)[0]), 3.0) > OVERGROWN
    for rows in grouped(cluster_labels(positions[:, :2], 1.35 * spacing)):
        if len(rows) < 4 or spacing > COARSEST:
            continue
        a, b, c, _ = cv2.boxPoints(cv2.minAreaRect(positions[rows, :2].astype(np.float32))).astype(float)
        (width, across), (length, along) = sorted(((np.linalg.norm(s), s) for s in (b - a, c - b)), key=lambda s: s[0])
        middle, height = (a + c) / 2, np.percentile(heights[rows], 90)
        if width < WIDEST_WALL and length > 2:
            yield _garden_wall(site, middle - along / 2, middle + along / 2, float(np.median(heights[rows])))
        elif length > 2 and width < BAY_LENGTH and CAR_HEIGHTS[0] < height < CAR_HEIGHTS[1]:
            pitch, heading = (BAY_LENGTH, along / length) if width < BAY_WIDTH + 0.3 else (BAY_WIDTH, across / width)
            count = max(int((length + spacing) / pitch + 0.3), 1)
            places = middle + np.outer(np.arange(count) - (count - 1) / 2, along * pitch / length)
            gaps, closest = KDTree(positions[rows, :2]).query(places)
            taken = (gaps < spacing) & ~overgrown[site.grid.cells(places)]
            yield _cars(site, places[taken], heading, float(np.clip(height, 1.4, 1.9)), colours[rows[closest[taken]]])


def _garden_wall(site: Site, start: np.ndarray, end: np.ndarray, height: float) -> Table:
    return wall(site, start, end, lambda places: site.grid.sample(site.ground, places) + height, WALL_SEED)


def _cars(site: Site, places: np.ndarray, heading: np.ndarray, height: float, colours: np.ndarray) -> Table:
    paints = palette.or_else(colours, palette.PAINTS[seeds_at(places) % len(palette.PAINTS)])
    middles = np.column_stack([places, site.grid.sample(site.ground, places) + height / 2])
    half, alone = np.array([CAR_LENGTH, CAR_WIDTH, height]) / 2, np.empty((len(places), 0), int)
    return Table.of(middles, Template.CAR, palette.linear(paints), half[1], alone, first=half, second=(*heading, 0))


def poles(site: Site) -> Table:
    """The packets of a pole wherever slender points lie above each other."""
    positions, _, heights = site.having(Role.POLE)
    columns = grouped(cluster_labels(positions[:, :2], 0.5))
    stacks = [rows for rows in columns if len(rows) > 2 and np.ptp(heights[rows]) > LOWEST_POLE]
    places = np.reshape([np.median(positions[rows, :2], axis=0) for rows in stacks], (-1, 2))
    feet = np.column_stack([places, site.grid.sample(site.ground, places)])
    tops = feet + np.outer([heights[rows].max() for rows in stacks], (0, 0, 1))
    links = np.append(len(tops) + np.arange(len(tops)), np.full(len(tops), -1))
    albedo = palette.linear(palette.SRGB[Template.POLE])
    return Table.of(np.vstack([tops, feet]), Template.POLE, albedo, POLE_RADIUS, links[:, None], drawn=links >= 0)
