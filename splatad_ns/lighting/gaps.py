"""Fills the gaps in a depth image through which rays slip between a surface's Gaussians."""

from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from splatad_ns.lighting.casters import SURE, VAGUE
from splatad_ns.sensors import Pinhole

GAP, HOLE = 0.013, 0.05
"""Radians: half the widest that is closed where a pixel is not sure, and where it is vague or all but empty."""
THIN = 0.4
"""The cover below which a pixel is all but empty."""


def closed(
    nearness: Float[Tensor, "H W"], thickness: Float[Tensor, "H W"], cover: Float[Tensor, "H W"], lens: Pinhole
) -> Float[Tensor, "H W"]:
    """Closes gaps in an image of 1/z. One that shows Gaussians of little `thickness`, as under a car, stays open."""
    narrow = nearness.lerp(_closing(nearness, round(GAP * lens.pixels_per_radian)), (thickness > SURE).float())
    wide = _closing(nearness, round(HOLE * lens.pixels_per_radian))
    return narrow.lerp_(wide, ((cover < THIN) | (thickness > VAGUE)).float())


def _closing(image: Tensor, reach: int) -> Tensor:
    wider = pad(image[None], (2 * reach,) * 4, mode="replicate")[0]  # or a slope would be levelled at the border
    return _greatest(_greatest(wider, 2 * reach + 1).neg_(), 2 * reach + 1).neg_()


def _greatest(image: Tensor, side: int) -> Tensor:
    """In each square of this side that lies wholly inside."""
    for axis in (0, 1):
        done = 1
        while step := min(done, side - done):
            length, done = image.shape[axis] - step, done + step
            image = image.narrow(axis, 0, length).clamp(min=image.narrow(axis, step, length))
    return image
