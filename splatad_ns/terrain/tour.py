"""Cameras that stand and move in a terrain."""

import math

from numpy.typing import ArrayLike

from splatad_ns.lighting.frustum import Frustum, axes_along, vector


def camera_at(position: ArrayLike, ahead: ArrayLike, width: int, height: int, field_of_view_deg: float) -> Frustum:
    focal = width / 2 / math.tan(math.radians(field_of_view_deg) / 2)
    return Frustum(vector(position), axes_along(ahead), width, height, focal, focal, width / 2, height / 2)
