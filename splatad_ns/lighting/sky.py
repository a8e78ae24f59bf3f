"""Tells the sky from what stands before it.

Training paints the sky beside a roof with Gaussians that lie on that roof, so depth alone would leave a halo there.
The sky is therefore flooded outwards from where nothing covers it, up to the picture's own edges."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels.lenses import PixelRays
from splatad_ns.kernels.pixels import PixelKernel
from splatad_ns.kernels.tables import Triple
from splatad_ns.lighting.frustum import Frustum
from splatad_ns.sensors import Pinhole

INSIDE, OUTSIDE = 0.1, 0.3
"""The sums of the edges crossed, between which a pixel turns from sky to surface."""

_SKY_TOLLS = PixelKernel("lighting", "sky_tolls", "SkyTollArgs")


def sky_share(
    colour: Float[Tensor, "H W 3"],
    depth: Float[Tensor, "H W"],
    cover: Float[Tensor, "H W"],
    measured: Float[Tensor, "H W"],
    camera: Frustum,
    tolerance: float,
) -> Float[Tensor, "H W"]:
    """The share of each pixel that shows sky. `depth` is that of the whole picture, `cover` the opacity of all that
    may be a surface, and `measured` that of the Gaussians that are sure to be one."""
    share, rows = torch.zeros_like(cover), _rows_above_horizon(camera)
    if rows.start >= rows.stop:
        return share
    size = cover[rows].shape
    distances, unlike, tolls = cover.new_empty(size), cover.new_empty(size), cover.new_empty(2, *size)
    _SKY_TOLLS(
        *size,
        rays=PixelRays.of(camera.lens, cover.device).cropped(rows, slice(0, None)),
        up=Triple(*camera.up),
        colour=colour[rows].permute(2, 0, 1),
        depth=depth[rows],
        cover=cover[rows],
        measured=measured[rows],
        distances=distances,
        unlike=unlike,
        tolls=tolls,
        most=OUTSIDE,
        pixels_per_radian=camera.lens.pixels_per_radian,
        tolerance=tolerance,
    )
    costs = [tolls[axis].cumsum(axis) for axis in (0, 1)]
    for axis in (1, 0, 1):
        distances = _spread(distances, costs[axis], axis)
    share[rows] = distances.maximum(unlike).sub_(OUTSIDE).div_(INSIDE - OUTSIDE).clamp_(0, 1)
    return share


def _spread(distances: Tensor, costs: Tensor, axis: int) -> Tensor:
    """min over j of dⱼ + |cᵢ − cⱼ| along each line, for running costs c."""
    forwards = (distances - costs).cummin(axis).values.add_(costs)
    return forwards.add_(costs).flip(axis).cummin(axis).values.flip(axis).sub_(costs)


def _rows_above_horizon(camera: Frustum) -> slice:
    if not isinstance(camera.lens, Pinhole):  # its horizon is a curve
        return slice(0, camera.lens.height)
    right, down, ahead = camera.up
    x, y, _ = camera.lens.unproject(np.array([0, camera.lens.width]), np.arange(camera.lens.height))
    (rows,) = np.nonzero((right * x).max() + down * y + ahead > -OUTSIDE / 10)
    return slice(int(rows[0]), int(rows[-1]) + 1) if len(rows) else slice(0, 0)
