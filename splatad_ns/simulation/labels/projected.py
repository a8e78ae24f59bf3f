"""The splats that a sensor sees, ready to be blended with other values than their features."""

from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float, Int32
from torch import Tensor

from splatad_ns.kernels.pipeline import Blended, Bodies, Gaussians, Splats, blend
from splatad_ns.kernels.surfaces import renumbered
from splatad_ns.kernels.views import View
from splatad_ns.lighting.frustum import dot, unit
from splatad_ns.lighting.normals import Ellipsoids, columns
from splatad_ns.scene.rays import LidarRays, pixel_directions
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene, SceneState
from splatad_ns.sensors import Camera


@dataclass(frozen=True, eq=False)
class Projected:
    view: View
    gaussians: Gaussians
    bodies: Bodies
    rows: Int32[Tensor, " M"]
    """Each splat's Gaussian."""
    splats: Splats
    """Numbered by their own places."""
    directions: Float[Tensor, "R 3"]
    """Of the rays, in the world's frame."""
    position: Float[Tensor, " 3"]
    """Of the sensor."""

    @staticmethod
    @torch.no_grad()
    def of(scene: Scene, sensor: Camera | LidarRays, viewpoint: Viewpoint, state: SceneState) -> "Projected":
        """Projects as a render does."""
        view = scene.camera_view(sensor, viewpoint) if isinstance(sensor, Camera) else scene.lidar_view(sensor)
        motion, bodies, splats = scene.splats(view, viewpoint, state)
        if isinstance(sensor, Camera):
            directions = pixel_directions(sensor, motion.rotation).flatten(0, 1)
        else:
            directions = sensor.directions @ motion.rotation.T
        return Projected(
            view,
            state.gaussians,
            bodies,
            splats.gaussian_ids.contiguous(),
            renumbered(splats),
            directions,
            motion.position,
        )

    def blended(self, values: Float[Tensor, "M D"]) -> Blended:
        """Blends a row of values for each splat."""
        return blend(self.splats, values, self.view)

    def alone(self, chosen: Bool[Tensor, " M"]) -> Float[Tensor, " R"]:
        """The alpha that these splats would give if there were no others."""
        splats = renumbered(Splats(self.splats.ids[chosen], self.splats.records[chosen], 0))
        return blend(splats, splats.records[:, :1], self.view).alpha

    def sights(self) -> tuple[Float[Tensor, "3 M"], Float[Tensor, " M"]]:
        """The direction and the distance from each splat's Gaussian to the sensor. The direction is in the Gaussian's
        own axes, so it keeps its meaning however the Gaussian is moved or copied."""
        shapes, motion = Ellipsoids.of(self.gaussians, self.rows), self.bodies.motion
        sensor_in_bodies = -(motion.position[:, None] @ motion.rotation)[:, 0]
        offsets = shapes.per_body(sensor_in_bodies) - columns(self.gaussians.means, self.rows)
        return unit(shapes.to_own_axes(offsets)), dot(offsets, offsets).sqrt()
