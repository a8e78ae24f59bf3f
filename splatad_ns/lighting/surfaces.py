"""Fills a G-buffer from the splats that a camera has drawn, in one more blending pass."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from splatad_ns.kernels.lenses import PixelRays
from splatad_ns.kernels.pipeline import Bodies, Gaussians, Splats
from splatad_ns.kernels.pixels import PixelKernel
from splatad_ns.kernels.surfaces import blend_surfaces
from splatad_ns.kernels.tables import Triple
from splatad_ns.kernels.views import View
from splatad_ns.lighting.casters import SURE, VAGUE
from splatad_ns.lighting.frustum import Frustum, dot
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.normals import Ellipsoids, columns, filtered_normals, from_depth, times
from splatad_ns.lighting.scenery import Scenery
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.sky import sky_share
from splatad_ns.sensors import Lens

FAINT = 0.01
"""The cover below which a pixel shows no surface."""
GAP, HOLE = 0.013, 0.05
"""Radians: half the widest that is closed where a pixel is not sure, and where it is vague or all but empty."""
THIN = 0.4
"""The cover below which a pixel is all but empty."""

_FIRM_SPLATS = PixelKernel("lighting", "firm_splats", "FirmArgs")
_UNPROJECT = PixelKernel("lighting", "unproject", "UnprojectArgs")


@dataclass(frozen=True)
class Rasterized:
    """A picture, and what it was drawn from. Body 0 is the world."""

    colour: Float[Tensor, "H W 3"]
    depth: Float[Tensor, "H W"]
    alpha: Float[Tensor, "H W"]
    camera: Frustum
    view: View
    gaussians: Gaussians
    bodies: Bodies
    splats: Splats


def fill(drawn: Rasterized, scenery: Scenery, lighting: Lighting) -> GBuffer:
    """The G-buffer of a rasterised picture, with the kind of normals and depth that a lighting names."""
    camera, size = drawn.camera, drawn.camera.shape
    splats, features = _as_surfaces(drawn.splats, scenery)
    if lighting.normals == "learned":
        features = torch.cat([features, _own_normals(drawn, splats.gaussian_ids.contiguous())], dim=1)
    blended = blend_surfaces(splats, features, drawn.view)

    channels, cover = blended.features.T.unflatten(1, size), blended.alpha.view(size)
    centres = blended.mean_depth if lighting.depth == "expected" else blended.median_depth
    raw = centres.view(size).clamp(min=1e-6).reciprocal_().mul_(cover > FAINT)
    nearness = closed(raw, channels[0] / cover.clamp(min=FAINT), cover, camera.lens)
    if lighting.normals == "learned":
        facing = channels[2:].contiguous()
        facing[2] -= 1e-9  # where no Gaussian has a say, it faces the camera
    elif lighting.normals == "raw":
        facing = from_depth(raw, camera)
    else:
        facing = filtered_normals(nearness, camera, scenery.tolerance)

    depth, points, normals = _unprojected(nearness, facing, drawn)
    sky = sky_share(drawn.colour, drawn.depth, cover, channels[1], camera, scenery.tolerance)
    return GBuffer(camera, drawn.colour, drawn.alpha, sky, depth, points, normals, scenery.tolerance)


def closed(
    nearness: Float[Tensor, "H W"], thickness: Float[Tensor, "H W"], cover: Float[Tensor, "H W"], lens: Lens
) -> Float[Tensor, "H W"]:
    """Closes gaps in an inverse depth. One that shows Gaussians of little `thickness`, as under a car, stays open."""
    narrow = nearness.lerp(_closing(nearness, round(GAP * lens.pixels_per_radian)), (thickness > SURE).float())
    wide = _closing(nearness, round(HOLE * lens.pixels_per_radian))
    return narrow.lerp_(wide, ((cover < THIN) | (thickness > VAGUE)).float())


def _as_surfaces(splats: Splats, scenery: Scenery) -> tuple[Splats, Float[Tensor, "M 2"]]:
    """The splats with flat, opaque Gaussians favoured and floaters left out, and the features of each."""
    records, features = torch.empty_like(splats.records), splats.records.new_empty(len(splats.ids), 2)
    _FIRM_SPLATS(
        1,
        len(records),
        splats=splats.records.detach(),
        ids=splats.ids,
        firmness=scenery.firmness,
        features=scenery.features,
        gaussian_count=splats.gaussian_count,
        firm=records,
        own_features=features,
    )
    return replace(splats, records=records), features


def _own_normals(drawn: Rasterized, rows: Tensor) -> Float[Tensor, "M 3"]:
    """Each splat's shortest axis, in the camera's frame and facing it. A round one has no say."""
    shapes = Ellipsoids.of(drawn.gaussians, rows)
    least, most = shapes.scales.amin(dim=0), shapes.scales.amax(dim=0)
    rotations = shapes.per_body(drawn.bodies.motion.rotation.flatten(1))
    axes = times(rotations, shapes.from_own_axes((shapes.scales == least).float()))
    rays = times(rotations, columns(drawn.gaussians.means, rows)).add_(shapes.per_body(drawn.bodies.motion.position))
    flatness = (1 - least / (shapes.scales.sum(dim=0) - least - most)).square_().square_()
    return axes.mul_(dot(axes, rays).sign_().neg_().mul_(flatness)).nan_to_num_(0, 0, 0).T.contiguous()


def _unprojected(
    nearness: Float[Tensor, "H W"], facing: Float[Tensor, "3 H W"], drawn: Rasterized
) -> tuple[Float[Tensor, "H W"], Float[Tensor, "3 H W"], Float[Tensor, "3 H W"]]:
    """The depths, and the points and unit normals in the world, where they are at the middle of the readout."""
    camera, view = drawn.camera, drawn.view
    depth, points, normals = (nearness.new_empty(*planes, *camera.shape) for planes in ((), (3,), (3,)))
    right, down, ahead = (Triple(*axis) for axis in camera.axes)
    _UNPROJECT(
        *camera.shape,
        rays=PixelRays.of(camera.lens, nearness.device),
        position=Triple(*camera.position),
        right=right,
        down=down,
        ahead=ahead,
        nearness=nearness,
        facing=facing,
        motion=drawn.bodies.motion.table[0, -6:].detach(),
        depth=depth,
        points=points,
        normals=normals,
        seconds_per_x=view.seconds_per_x,
        seconds_per_y=view.seconds_per_y,
        depth_is_range=view.depth_is_range,
    )
    return depth, points, normals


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
