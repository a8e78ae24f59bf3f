"""Gaussians as shadow casters."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float, Float64
from torch import Tensor

from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels.arguments import CUTOFF, DEPTH
from splatad_ns.kernels.pipeline import Bodies, Gaussians, blend, project
from splatad_ns.kernels.views import View, camera_view
from splatad_ns.lighting.frustum import Frustum, dot, on_device
from splatad_ns.lighting.normals import Ellipsoids, columns

THICKNESS = 2.0
"""A Gaussian shades only what lies this many of its standard deviations behind its centre, along the ray. From its
centre on, it would shade the rest of its own surface wherever the light falls at a slant."""
SURE, VAGUE = 0.5, 1.5
"""The least scale, in tolerances, up to which a Gaussian marks a measured surface, and from which it is only paint."""
DOUBT, MOST_DOUBT = 15.0, 200.0
"""A thicker one may be misplaced, so it spares this many times its excess behind it, up to so many tolerances."""
CLEARANCE = 1.5
"""Standard deviations from a lamp within which a Gaussian casts no shadow."""


@dataclass(frozen=True, eq=False)
class SplatCaster:
    gaussians: Gaussians
    world_from_body: Float64[np.ndarray, "B 4 4"]
    present: Bool[np.ndarray, " B"]
    tolerance: float
    radii: Float[np.ndarray, " B"] | None = None
    """Of spheres about the bodies' origins that hold them. With these, a view that shows none costs nothing."""

    def __call__(self, frustum: Frustum) -> Float[Tensor, "H W"] | None:
        """Renders the depth at which the Gaussians block the light, as a `Caster`."""
        present = self.present
        if self.radii is not None:
            present = present & frustum.touches(self.world_from_body[:, :3, 3], self.radii)
        if not present.any():
            return None
        device, view_from_body = self.gaussians.means.device, frustum.view_from_world @ self.world_from_body
        flattened = view_from_body.copy()
        if frustum.parallel:  # with every z at 1, a pinhole projects in parallel
            flattened[:, 2] = (0, 0, 0, 1)
        view = view_of(frustum, device)
        gaussians = replace(self.gaussians, features=self.gaussians.opacities[:, None], velocities=None)
        bodies = Bodies(
            Motion.at_rest(on_device(flattened, device)), torch.from_numpy(present).to(device, non_blocking=True)
        )
        splats = project(gaussians, bodies, view)
        if not len(splats.ids):
            return None
        rows, records = splats.gaussian_ids.contiguous(), splats.records
        shapes, means = Ellipsoids.of(self.gaussians, rows), columns(self.gaussians.means, rows)
        if frustum.parallel:
            depths = _far_ends_in_parallel(shapes, means, view_from_body)
        else:
            # One that reaches back past the lamp would be smeared over the whole view.
            records[:, CUTOFF].masked_fill_(records[:, DEPTH] < CLEARANCE * shapes.scales.amax(dim=0), -1)
            depths = _far_ends_from_lamp(shapes, means, view_from_body).mul_(records[:, DEPTH])
        depths += (shapes.scales.amin(dim=0) - SURE * self.tolerance).mul_(DOUBT).clamp_(0, MOST_DOUBT * self.tolerance)
        start = 2 * depths.amin() - depths.amax() - 1e-3  # the kernels sort positive depths
        records[:, DEPTH] = depths - start
        crossing = blend(splats, gaussians.features, view).crossing_depth.view(frustum.shape)
        return (crossing + start).masked_fill_(crossing == 0, torch.inf)


def _far_ends_in_parallel(shapes: Ellipsoids, means: Tensor, view_from_body: np.ndarray) -> Float[Tensor, " M"]:
    rays, offsets = shapes.per_body(on_device(view_from_body[:, 2], means.device)).split([3, 1])
    along = shapes.to_own_axes(rays).mul_(shapes.scales)
    return dot(means, rays).add_(offsets[0]).add_(dot(along, along).sqrt_(), alpha=THICKNESS)


def _far_ends_from_lamp(shapes: Ellipsoids, means: Tensor, view_from_body: np.ndarray) -> Float[Tensor, " M"]:
    """As multiples of their centres' depths."""
    rays = means - shapes.per_body(on_device(np.linalg.inv(view_from_body)[:, :3, 3], means.device))
    along = shapes.to_own_axes(rays).mul_(shapes.scales)
    return dot(along, along).sqrt_().div_(dot(rays, rays)).mul_(THICKNESS).add_(1)


def view_of(frustum: Frustum, device: torch.device, antialiased: bool = True) -> View:
    """A frustum as the splatting kernels take it, with a global shutter."""
    near, far = (0.5, 2.0) if frustum.parallel else (frustum.near, frustum.far)
    return camera_view(
        on_device(frustum.lens.matrix, device),
        frustum.lens.width,
        frustum.lens.height,
        readout_time=0,
        readout_direction="top_to_bottom",
        near_plane=near,
        far_plane=far,
        antialiased=antialiased,
    )
