"""Decides for each ray between a trained scene and the terrain around it.

The scene wins where its surface is one that the log saw, unless terrain stands before it in a place of which the log
knows nothing. Everywhere else the terrain does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import avg_pool2d

from splatad_ns.drive.log import Track
from splatad_ns.lighting.frustum import Frustum, dot
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.render.frame import Frame, Returns, Scan, Shot, averaged
from splatad_ns.terrain.composite.moving_rays import camera_rays, lidar_rays
from splatad_ns.terrain.composite.surroundings import Surroundings
from splatad_ns.terrain.composite.survey import on_actors
from splatad_ns.terrain.picture import SAMPLES, TracedView, gbuffer_of

SAME_SURFACE = 1.0
"""Metres within which a surface of the terrain is taken for the scene's."""
OPAQUE, WHOLE = 0.5, 0.95
"""The scene's alpha from which it has a surface, and from which no terrain shows through."""
SKY = 1e4
"""Metres at which a pixel without a surface is placed."""


@dataclass(frozen=True, eq=False)
class SurroundingsLayer:
    """The terrain around the layers before it."""

    around: Surroundings
    actors: Sequence[Track]
    """Those that are not part of the static world."""
    recorded: float = 1.0
    """The share of the day's light that is kept."""

    def draw(self, shot: Shot, below: Frame | None) -> Frame:
        """Mixes the terrain into the scene's frame."""
        assert below is not None
        placed, view = self.around.placed, shot.frustum
        rays = camera_rays(view.shrunk(1 / SAMPLES), shot.camera, shot.viewpoint.motion)
        traced = TracedView.of(placed, view, shot.viewpoint.time, rays=rays)
        ours = _coarse(gbuffer_of(traced, placed, self.recorded), view)
        share = self._share(shot, below, ours)
        return Frame(
            below.rgb.lerp(ours.colour, share[..., None]),
            ours.depth.where(share > 0.5, below.depth),
            below.alpha.lerp(1 - ours.sky, share),
            lambda lighting: _mixed(below.gbuffer(lighting), ours, share),
            lambda: [*below.casters(), self.around.caster],
        )

    def trace(self, scan: Scan, below: Returns | None) -> Returns:
        """Gives each ray the scene's return or the terrain's."""
        assert below is not None
        around, lidar, time = self.around, scan.rays.lidar, scan.viewpoint.time
        origins, directions = lidar_rays(scan.fired, scan.viewpoint.motion)
        traced = around.placed.trace(origins, directions, spread=max(lidar.divergence), far=lidar.max_range, time=time)
        points = torch.addcmul(origins, directions, below.ranges)
        ours = torch.addcmul(origins, directions, traced.distances)
        seen = (below.ranges > 0) & (around.survey.measured.hold(points) | on_actors(points, self.actors, time))
        window = ~below.returned & self._is_known_wall(ours, traced.normals)
        keeps = (window | (seen & ~self._hides(points, below.ranges, ours, traced.normals, traced.distances)))[0]
        intensities, returned = around.reflectance.echoes(traced, directions)
        return Returns(
            below.ranges.where(keeps, traced.distances[0]),
            below.intensities.where(keeps, intensities[0]),
            below.returned.where(keeps, returned[0]),
        )

    def _share(self, shot: Shot, scene: Frame, ours: GBuffer) -> Float[Tensor, "H W"]:
        """The share of each pixel that the terrain takes from the scene."""
        survey = self.around.survey
        origins, directions, forward = camera_rays(shot.frustum, shot.camera, shot.viewpoint.motion)
        solid = (scene.alpha > OPAQUE) & (scene.depth > 0)
        ranges, distances = (scene.depth / forward).where(solid, SKY), ours.depth / forward
        points = torch.addcmul(origins, directions, ranges)
        confirmed = survey.measured.hold(points) | _coincide(points, ours.points, ours.normals, distances)
        known_wall = self._is_known_wall(ours.points, ours.normals) & survey.pictured.hold(ours.points)
        seen = on_actors(points, self.actors, shot.viewpoint.time) | (survey.pictured.hold(points) & confirmed)
        keeps = solid & seen & ~self._hides(points, ranges, ours.points, ours.normals, distances)
        keeps = keeps * ((scene.alpha - OPAQUE) / (WHOLE - OPAQUE)).clamp_(0, 1)
        keeps = keeps.maximum(survey.revisited(shot.frustum, points)).maximum(known_wall & (ranges > distances))
        return 1 - avg_pool2d(keeps[None], 3, 1, 1, count_include_pad=False)[0]

    def _is_known_wall(self, ours: Tensor, normals: Tensor) -> Tensor:
        """Where the scene has no surface in a wall that the lidar measured, it has a window."""
        return (normals[2].abs() < 0.3) & self.around.survey.measured.hold(ours)

    def _hides(self, points: Tensor, ranges: Tensor, ours: Tensor, normals: Tensor, distances: Tensor) -> Tensor:
        """Whether the terrain stands before the scene's points, and is not their own copy."""
        before = (distances > 0) & (distances < ranges)
        return before & ~_coincide(points, ours, normals, distances) & ~self.around.survey.knows(ours)


def _coincide(points: Tensor, ours: Tensor, normals: Tensor, distances: Tensor) -> Tensor:
    """Along a ray that grazes it, the same surface may be met far sooner or later."""
    apart = points - ours
    in_plane = dot(apart, normals).abs_() < SAME_SURFACE
    return (distances > 0) & in_plane & (dot(apart, apart).sqrt_() < SAME_SURFACE + 0.15 * distances)


def _coarse(fine: GBuffer, camera: Frustum) -> GBuffer:
    """Colours are averaged. Geometry cannot be, so each pixel takes one sample's."""
    one = np.s_[..., ::SAMPLES, ::SAMPLES]
    return replace(
        fine,
        camera=camera,
        colour=averaged(fine.colour.permute(2, 0, 1), SAMPLES).permute(1, 2, 0),
        sky=averaged(fine.sky[None], SAMPLES)[0],
        **{name: getattr(fine, name)[one] for name in ("alpha", "depth", "points", "normals", "finish")},
    )


def _mixed(scene: GBuffer, ours: GBuffer, share: Float[Tensor, "H W"]) -> GBuffer:
    taken = share > 0.5
    return replace(
        scene,
        colour=scene.colour.lerp(ours.colour, share[..., None]),
        **{name: getattr(scene, name).lerp(getattr(ours, name), share) for name in ("alpha", "sky")},
        **{name: getattr(ours, name).where(taken, getattr(scene, name)) for name in ("depth", "points", "normals")},
        finish=None if ours.finish is None else ours.finish.where(taken, torch.nan),
    )
