"""Normals from a depth image, and the filter that smooths it first.

Both work on nearness, 1/z, which is linear across the image of a plane, however steeply that recedes."""

import math

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import interpolate, pad

from splatad_ns.lighting.frustum import Frustum, unit

FINEST = 400
"""The focal length in pixels beyond which a smaller image is filtered."""
REACH = 0.03
"""Radians of the view to each side over which the filter smooths."""
BUMP, STEEPEST = 4.0, 0.12
"""A step is an edge if it is so many grains high, across the surface, or this share of the depth."""
NOISE = 0.01
"""A step below this share of the depth is never one."""


def filtered_normals(nearness: Float[Tensor, "H W"], camera: Frustum, grain: float) -> Float[Tensor, "3 H W"]:
    """Not quite of unit length."""
    if camera.fx <= FINEST:
        return _filtered(nearness, camera, grain)
    small = camera.shrunk(math.ceil(camera.fx / FINEST))
    fewer = interpolate(nearness[None, None], (small.height, small.width), mode="nearest-exact")[0, 0]
    return interpolate(_filtered(fewer, small, grain)[None], nearness.shape, mode="bilinear")[0]


def bilateral(nearness: Float[Tensor, "H W"], camera: Frustum, grain: float) -> Float[Tensor, "H W"]:
    """An à-trous bilateral filter, from coarse to fine. Opposite neighbours are weighed together, by how far their
    mean lies from the middle pixel, so a plane stays just as it is and nothing is smoothed across an edge."""
    smooth = nearness.clone()
    for level in reversed(range(max(round(math.log2(max(REACH * camera.fx, 1))), 1) + 1)):
        step = 2**level
        if level:  # the finest level makes do with that of the one before
            tolerance = _tolerance(smooth, camera, grain, max(step, 4))
        for axis in (0, 1):
            if (length := smooth.shape[axis] - 2 * step) > 0:
                before, middle, after = (smooth.narrow(axis, k * step, length) for k in range(3))
                pull = (before + after).mul_(0.5).sub_(middle)
                weight = pull.div(tolerance.narrow(axis, step, length)).square_().neg_().add_(1).clamp_(min=0)
                middle.addcmul_(pull, weight.square_(), value=0.6)
    return smooth


def from_depth(nearness: Float[Tensor, "H W"], camera: Frustum) -> Float[Tensor, "3 H W"]:
    """In the camera's frame, facing it. On the plane n·p = −1, nearness is −n·(x, y, 1), so its slopes give n."""
    x, y = camera.grid(nearness.device)
    across, down = _slope(nearness, 1).mul_(camera.fx), _slope(nearness, 0).mul_(camera.fy)
    ahead = (nearness + 1e-12).addcmul_(across, x, value=-1).addcmul_(down, y, value=-1)
    return unit(torch.stack([across, down, ahead])).neg_()


def _filtered(nearness: Tensor, camera: Frustum, grain: float) -> Tensor:
    """The filter needs neighbours on both sides, so the image's rim takes its normals from further in."""
    normals = _despeckled(from_depth(bilateral(nearness, camera, grain), camera))
    (height, width), rim = nearness.shape, min(math.ceil(REACH * camera.fx / 2), (min(nearness.shape) - 1) // 2)
    return pad(normals[:, rim : height - rim, rim : width - rim], (rim,) * 4, mode="replicate")


def _despeckled(image: Tensor) -> Tensor:
    """In place, the median of three along each axis. It leaves slopes and steps as they are."""
    for axis in (-1, -2):
        if (length := image.shape[axis] - 2) > 0:
            before, middle, after = (image.narrow(axis, k, length) for k in range(3))
            middle.clamp_(before.minimum(after), before.maximum(after))
    return image


def _tolerance(nearness: Tensor, camera: Frustum, grain: float, step: int) -> Tensor:
    """A bump of height h on a plane at distance d changes nearness by the share h / d, and 1 / d is about the sum of
    nearness and its slopes."""
    wide, (height, width) = pad(nearness[None], (step,) * 4, mode="replicate")[0], nearness.shape
    across = (wide[step : step + height, 2 * step :] - wide[step : step + height, :width]).abs_()
    down = (wide[2 * step :, step : step + width] - wide[:height, step : step + width]).abs_()
    share = across.add_(down).mul_(camera.fx / (2 * step)).add_(nearness).mul_(BUMP * grain).add_(NOISE)
    return share.clamp_(max=STEEPEST).mul_(nearness).add_(1e-20)


def _slope(image: Tensor, axis: int) -> Tensor:
    """Towards the neighbour that differs less, since the other may lie across an edge."""
    if image.shape[axis] < 2:
        return torch.zeros_like(image)
    steps = image.diff(dim=axis)
    steps = torch.cat([steps.narrow(axis, 0, 1), steps, steps.narrow(axis, -1, 1)], dim=axis)
    before, after = (steps.narrow(axis, k, image.shape[axis]) for k in range(2))
    return before.lerp(after, before.abs().gt_(after.abs()))
