"""Tells the sky from what stands before it, and gives it its new brightness.

Training paints the sky beside a roof with Gaussians that lie on that roof, so depth alone would leave a halo there.
The sky is therefore flooded outwards from where nothing covers it, up to the picture's own edges."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.lighting.frustum import Frustum, on_device
from splatad_ns.lighting.settings import Lighting
from splatad_ns.sensors import Pinhole

OPEN = 0.3
"""The cover below which the flood may start."""
DARKEST, WARMEST = 0.55, 0.03
"""The sky's least blue, and the most by which its red exceeds its blue."""
BLUE, BRIGHT, UNMEASURED = 0.12, 0.75, 0.1
"""In the top row it also starts where blue is so far above red, and so bright, on so little that was measured."""
SMOOTH = 4.0
"""The change of colour per radian that is no edge."""
NEAR = 800
"""Tolerances from the camera within which the flood does not start."""
UNLIKE, BESIDE, MEASURED = 200.0, 4.0, 10.0
"""The edges per radian that it meets on a colour unlike the sky's, on what is very near, and on what was measured."""
INSIDE, OUTSIDE = 0.1, 0.3
"""The sums of the edges crossed, between which a pixel turns from sky to surface."""
HORIZON_HEIGHT = 0.12
"""The sine of the elevation over which the horizon's colour fades by a factor of e."""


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
    planes = colour[rows].permute(2, 0, 1).contiguous()
    unlike = (DARKEST - planes[2]).clamp_(min=0).add_((planes[0] - planes[2]).sub_(WARMEST).clamp_(min=0), alpha=2)
    unlike.sub_(_elevations(camera, cover.device)[rows].clamp_(max=0), alpha=10)
    near = (1 - depth[rows] / (NEAR * tolerance)).clamp_(min=0).mul_(depth[rows].sign())
    blue = (planes[2] - planes[0]).sub_(BLUE).minimum(planes[2] - BRIGHT)
    unpainted = ((blue < 0) | (measured[rows] > UNMEASURED)).float()
    distances = (cover[rows] - OPEN).clamp_(min=0).add_(near)
    distances[0] *= unpainted[0]  # lower down, a white wall in the shade would pass
    distances.add_(unlike).mul_(1e3).clamp_(max=1)
    toll = unlike.mul(UNLIKE).addcmul_(near, unpainted, value=BESIDE).add_(measured[rows], alpha=MEASURED)
    toll.div_(camera.lens.pixels_per_radian)
    costs = []
    for axis in (0, 1):
        steps = planes.diff(dim=axis + 1, prepend=planes.narrow(axis + 1, 0, 1)).abs_()
        steps = steps[0].maximum(steps[1]).maximum(steps[2]).sub_(SMOOTH / camera.lens.pixels_per_radian).clamp_(min=0)
        costs.append(steps.add_(toll).clamp_(max=OUTSIDE).cumsum(axis))
    for axis in (1, 0, 1):
        distances = _spread(distances, costs[axis], axis)
    share[rows] = distances.maximum(unlike).sub_(OUTSIDE).div_(INSIDE - OUTSIDE).clamp_(0, 1)
    return share


def sky_gain(lighting: Lighting, camera: Frustum, device: torch.device) -> Float[Tensor, "3 H W"]:
    """The factor by which a lighting multiplies the recorded sky in each pixel."""
    above = np.add(lighting.ambient, lighting.recorded) if lighting.sky is None else lighting.sky
    gain = on_device(above, device)[:, None, None]
    if lighting.horizon is None:
        return gain.expand(3, *camera.shape)
    low = _elevations(camera, device).clamp_(min=0).div_(-HORIZON_HEIGHT).exp_()
    return gain.addcmul(on_device(np.subtract(lighting.horizon, above), device)[:, None, None], low)


def _spread(distances: Tensor, costs: Tensor, axis: int) -> Tensor:
    """min over j of dⱼ + |cᵢ − cⱼ| along each line, for running costs c."""
    forwards = (distances - costs).cummin(axis).values.add_(costs)
    return forwards.add_(costs).flip(axis).cummin(axis).values.flip(axis).sub_(costs)


def _elevations(camera: Frustum, device: torch.device) -> Float[Tensor, "H W"]:
    """The sine of each pixel's elevation."""
    (x, y, z), (right, down, ahead) = camera.grid(device), (axis[2] for axis in camera.axes)
    return (x * right + (y * down + z * ahead)).mul_((x * x + (y * y + z * z)).rsqrt_())


def _rows_above_horizon(camera: Frustum) -> slice:
    if not isinstance(camera.lens, Pinhole):  # its horizon is a curve
        return slice(0, camera.lens.height)
    right, down, ahead = (axis[2] for axis in camera.axes)
    x, y, _ = camera.lens.unproject(np.array([0, camera.lens.width]), np.arange(camera.lens.height))
    (rows,) = np.nonzero((right * x).max() + down * y + ahead > -OUTSIDE / 10)
    return slice(rows[0], rows[-1] + 1) if len(rows) else slice(0, 0)
