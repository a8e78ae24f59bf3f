"""Draws a scan's downsampled points as they are, to hold the terrain against."""

import numpy as np
from jaxtyping import Float64

from splatad_ns.kernels.packets import Template
from splatad_ns.lighting.frustum import Frustum
from splatad_ns.terrain.build import palette
from splatad_ns.terrain.build.points import Points, Role

RADIUS, MOST_PIXELS = 0.12, 6
"""Of a dot: metres, and no more than so many pixels."""
NEAR = 0.1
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
    """A picture of the points as dots, in their own colours or else those of their classes."""
    x, y, z = camera.local(points.positions).T
    across, down = camera.lens.project(x, y, z.clip(min=NEAR))
    (rows,) = np.nonzero((z > NEAR) & camera.lens.contains(across, down, margin=MOST_PIXELS + 1))
    rows = rows[np.argsort(z[rows])]
    places = np.stack([down[rows], across[rows]]).astype(int)
    radii = (RADIUS / (z[rows] * camera.lens.pixel_angle)).clip(max=MOST_PIXELS)
    front = np.full(camera.shape, len(rows))  # each pixel's nearest dot, or the background
    for offset in np.ndindex(2 * MOST_PIXELS + 1, 2 * MOST_PIXELS + 1):
        step = np.subtract(offset, MOST_PIXELS)
        (ranks,) = np.nonzero(radii >= np.hypot(*step))
        pixels = places[:, ranks] + step[:, None]
        inside = camera.lens.contains(*pixels[::-1])
        np.minimum.at(front, tuple(pixels[:, inside]), ranks[inside])
    shown = points[rows]
    return np.vstack([palette.or_else(shown.colours(), _COLOURS[shown.roles]), BACKGROUND])[front]
