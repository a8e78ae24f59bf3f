"""Draws a scan's thinned points as they are, to hold the terrain against."""

import numpy as np
from jaxtyping import Float64

from splatad_ns.kernels.packets import Template
from splatad_ns.lighting.frustum import Frustum
from splatad_ns.terrain.build import palette
from splatad_ns.terrain.build.points import Points, Role

RADIUS, MOST_PIXELS = 0.12, 6
"""Of a dot: metres, and no more than so many pixels."""
BACKGROUND = (0.1, 0.11, 0.14)
_LOOKS = {
    Role.GROUND: Template.GROUND,
    Role.ROAD: Template.ROAD,
    Role.WATER: Template.WATER,
    Role.FOLIAGE: Template.TREE,
    Role.BUILDING: Template.ROOF,
}
_COLOURS = palette.SRGB[[_LOOKS.get(role, Template.CAR) for role in Role]]


def dots(points: Points, camera: Frustum) -> Float64[np.ndarray, "H W 3"]:
    """In their own colours, or else those of their classes."""
    x, y, z = camera.local(points.positions).T
    (rows,) = np.nonzero(
        (z > 0.1) & (np.abs(x) * camera.fx < z * camera.width) & (np.abs(y) * camera.fy < z * camera.height)
    )
    rows = rows[np.argsort(z[rows])]
    x, y, z = x[rows], y[rows], z[rows]
    places = np.stack([y * camera.fy / z + camera.cy, x * camera.fx / z + camera.cx]).astype(int)
    radii = (RADIUS * camera.fx / z).clip(max=MOST_PIXELS)
    front = np.full((camera.height, camera.width), len(rows))  # each pixel's nearest dot, or the background
    for offset in np.ndindex(2 * MOST_PIXELS + 1, 2 * MOST_PIXELS + 1):
        step = np.subtract(offset, MOST_PIXELS)
        (ranks,) = np.nonzero(radii >= np.hypot(*step))
        pixels = places[:, ranks] + step[:, None]
        inside = ((pixels >= 0) & (pixels < np.array(front.shape)[:, None])).all(axis=0)
        np.minimum.at(front, tuple(pixels[:, inside]), ranks[inside])
    shown = points[rows]
    return np.vstack([palette.or_else(shown.colours(), _COLOURS[shown.roles]), BACKGROUND])[front]
