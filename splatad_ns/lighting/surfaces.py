"""Fills a G-buffer from the splats that a camera has drawn, in one more blending pass."""

from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from splatad_ns.kernels.arguments import CUTOFF, OPACITY
from splatad_ns.kernels.pipeline import Bodies, Gaussians, Splats, blend
from splatad_ns.kernels.views import View
from splatad_ns.lighting.casters import SURE, VAGUE
from splatad_ns.lighting.frustum import Frustum, dot, on_device, unit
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
    rows = drawn.splats.gaussian_ids.contiguous()
    records, thickness = drawn.splats.records.detach().clone(), scenery.thickness.index_select(0, rows)
    features = torch.stack([thickness, (thickness < SURE).float()], dim=1)
    records[:, OPACITY] *= scenery.firmness.index_select(0, rows)
    records[:, CUTOFF] = (255 * records[:, OPACITY]).clamp_(min=0.5).log_().where(drawn.splats.drawn, -1)
    if lighting.normals == "learned":
        features = torch.cat([features, _own_normals(drawn, rows)], dim=1)
    blended = blend(renumbered(replace(drawn.splats, records=records)), features, drawn.view)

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

    z = nearness.sign().div_(nearness.clamp(min=1e-12))
    to_world, position = on_device(camera.axes, z.device).T, on_device(camera.position, z.device)
    points = torch.addmm(position[:, None], to_world, _unprojected(z, drawn).flatten(1)).unflatten(1, size)
    facing = unit(to_world @ facing.flatten(1)).unflatten(1, size)
    sky = sky_share(drawn.colour, drawn.depth, cover, channels[1], camera, scenery.tolerance)
    return GBuffer(camera, drawn.colour, drawn.alpha, sky, z, points, facing, scenery.tolerance)


def renumbered(splats: Splats) -> Splats:
    """Renumbers splats so that they are blended with a row of features for each splat, and not each Gaussian."""
    places = torch.arange(splats.ids.shape[0], dtype=torch.int32, device=splats.ids.device)
    return Splats(torch.stack([places, 0 * places], dim=1), splats.records, places.shape[0])


def closed(
    nearness: Float[Tensor, "H W"], thickness: Float[Tensor, "H W"], cover: Float[Tensor, "H W"], lens: Lens
) -> Float[Tensor, "H W"]:
    """Closes gaps in an inverse depth. One that shows Gaussians of little `thickness`, as under a car, stays open."""
    narrow = nearness.lerp(_closing(nearness, round(GAP * lens.pixels_per_radian)), (thickness > SURE).float())
    wide = _closing(nearness, round(HOLE * lens.pixels_per_radian))
    return narrow.lerp_(wide, ((cover < THIN) | (thickness > VAGUE)).float())


def _own_normals(drawn: Rasterized, rows: Tensor) -> Float[Tensor, "M 3"]:
    """Each splat's shortest axis, in the camera's frame and facing it. A round one has no say."""
    shapes = Ellipsoids.of(drawn.gaussians, rows)
    least, most = shapes.scales.amin(dim=0), shapes.scales.amax(dim=0)
    rotations = shapes.per_body(drawn.bodies.motion.rotation.flatten(1))
    axes = times(rotations, shapes.from_own_axes((shapes.scales == least).float()))
    rays = times(rotations, columns(drawn.gaussians.means, rows)).add_(shapes.per_body(drawn.bodies.motion.position))
    flatness = (1 - least / (shapes.scales.sum(dim=0) - least - most)).square_().square_()
    return axes.mul_(dot(axes, rays).sign_().neg_().mul_(flatness)).nan_to_num_(0, 0, 0).T.contiguous()


def _unprojected(z: Float[Tensor, "H W"], drawn: Rasterized) -> Float[Tensor, "3 H W"]:
    """In the camera at the middle of the readout. That is when `z` holds, but a pixel's ray has its line's time t, so
    a point that moves at v is at ray · (z + ż t) − v t."""
    view, device = drawn.view, z.device
    rays = torch.stack(torch.broadcast_tensors(*drawn.camera.grid(device)))
    points = rays * z
    if not (view.seconds_per_x or view.seconds_per_y):
        return points
    across, down = (torch.arange(side, device=device) + (1 - side) / 2 for side in (view.width, view.height))
    when = across * view.seconds_per_x + down[:, None] * view.seconds_per_y
    spin = torch.linalg.cross(torch.eye(3, device=device), drawn.bodies.motion.angular[:1])
    speeds = torch.addmm(drawn.bodies.motion.linear[0, :, None], spin, points.flatten(1)).view_as(points)
    deepening = dot(rays, speeds) if view.depth_is_range else speeds[2]
    return points.addcmul_(rays.mul_(deepening).sub_(speeds), when)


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
