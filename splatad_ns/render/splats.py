"""A trained scene as a layer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splatad_ns.kernels.pipeline import Gaussians
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.scenery import Scenery
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.shadows import Caster
from splatad_ns.lighting.surfaces import Rasterized, fill
from splatad_ns.render.frame import Frame, Returns, Scan, Shot
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene, SceneState

TOLERANCE = 0.04
"""Metres by which a trained Gaussian may lie off its surface."""
SKY_DISTANCE, PATH_STEP = 250.0, 10.0
"""Metres from the vehicle's path beyond which all is sky, and between the places from which that is measured."""
BROAD, BROAD_ANGLE = 1.0, 0.025
"""A Gaussian whose middle scale is over so many metres, and so many radians as seen from the path, is no surface."""


@dataclass(frozen=True, eq=False)
class SplatLayer:
    """The first layer of a drive: its Gaussians and its sky, with the actors of `state`."""

    scene: Scene
    state: SceneState
    scenery: Callable[[], Scenery]
    """Gives the Gaussians as lighting needs them. It keeps the shadow maps, so it should be the same each time."""
    fade: Callable[[Gaussians, Float[Tensor, " 3"]], Gaussians] | None = None
    """Changes the Gaussians that a camera at this position sees. Shadows are still cast by all."""

    def draw(self, shot: Shot, below: Frame | None) -> Frame:
        """Rasterises and decodes the scene."""
        scene, state = self.scene, self.seen_by_camera(shot.viewpoint)
        image = scene.render_camera(shot.camera, shot.viewpoint, state=state, in_colour=shot.in_colour)

        @torch.no_grad()
        def gbuffer(lighting: Lighting) -> GBuffer:
            _, bodies = scene.pose(shot.viewpoint, scene.config.camera_rolling_shutter, state)
            view = scene.camera_view(shot.camera)
            pictures = image.rgb, image.depth, image.alpha
            drawn = Rasterized(*pictures, shot.frustum, view, state.gaussians, bodies, image.splats)
            return fill(drawn, self.scenery(), lighting)

        return Frame(image.rgb, image.depth, image.alpha, gbuffer, self._casters)

    def seen_by_camera(self, viewpoint: Viewpoint) -> SceneState:
        """The state after any fading."""
        if self.fade is None:
            return self.state
        return replace(self.state, gaussians=self.fade(self.state.gaussians, viewpoint.motion.position))

    def trace(self, scan: Scan, below: Returns | None) -> Returns:
        """Rasterises and decodes the scene for a lidar."""
        sweep = self.scene.render_lidar(scan.rays, scan.viewpoint, state=self.state)
        return Returns(sweep.ranges, sweep.intensities, sweep.returned)

    @torch.no_grad()
    def _casters(self) -> Sequence[Caster]:
        return self.scenery().casters(self.state.gaussians, self.state.bodies, self.state.present)


@torch.no_grad()
def scenery_of(scene: Scene, gaussians: Gaussians) -> Scenery:
    """Sorts a scene's Gaussians for lighting."""
    return Scenery(gaussians, _floaters(scene, gaussians), TOLERANCE)


def _floaters(scene: Scene, gaussians: Gaussians) -> Bool[Tensor, " N"]:
    """Training paints what is far off with broad Gaussians at any distance, and leaves more of them about as haze."""
    distances = scene.recording.distances_from_path(gaussians.means, PATH_STEP)
    scales = gaussians.scales
    middle = (scales.sum(dim=1) - scales.amax(dim=1) - scales.amin(dim=1)).exp_()
    floats = (distances > SKY_DISTANCE) | (middle > (distances * BROAD_ANGLE).clamp_(min=BROAD))
    return floats if gaussians.body_ids is None else floats & (gaussians.body_ids == 0)
