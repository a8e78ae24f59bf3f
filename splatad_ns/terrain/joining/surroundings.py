"""Decides for each ray between a trained scene and the terrain around it.

The scene wins where its surface is one that the log saw, unless terrain stands before it in a place of which the log
knows nothing. Everywhere else the terrain does.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from jaxtyping import Bool, Float, Float64
from torch import Tensor
from torch.nn.functional import avg_pool2d

from splatad_ns.drive.log import Origin, Track
from splatad_ns.drive.sensors import Camera, Lidar
from splatad_ns.drive.sweep import Sweep
from splatad_ns.kernels.packets import KIND, POSITION, Template
from splatad_ns.kernels.pipeline import Cloud
from splatad_ns.lighting.frustum import Frustum, dot, on_device, vector
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.shadows import Caster, Kept
from splatad_ns.scene.motion import Motion
from splatad_ns.terrain.file import Terrain
from splatad_ns.terrain.joining.alignment import align
from splatad_ns.terrain.joining.match import Reflectance, matched_look, matched_reflectance
from splatad_ns.terrain.joining.moving_rays import camera_rays, lidar_rays
from splatad_ns.terrain.joining.placement import terrain_from_world
from splatad_ns.terrain.joining.settings import TerrainSettings
from splatad_ns.terrain.joining.survey import SURFACE_VOXEL, Survey, on_actors
from splatad_ns.terrain.joining.voxels import Voxels
from splatad_ns.terrain.picture import SAMPLES, Sight, averaged, gbuffer_of
from splatad_ns.terrain.placed import Placed, rays_of

SAME_SURFACE = 1.0
"""Metres within which a surface of the terrain is taken for the scene's."""
BROADEST = 1.0
"""Metres. A Gaussian whose middle scale is larger is no surface."""
BEHIND = (0.0, 1.5, 3.0)
"""Metres behind a surface of the terrain at which Gaussians still count as lying on it."""
LEAST_AGREEMENT = 0.3
"""Of an `Alignment`. Less gives a warning."""
OPAQUE, WHOLE = 0.5, 0.95
"""The scene's alpha from which it has a surface, and from which no terrain shows through."""
SKY = 1e4
"""Metres at which a pixel without a surface is placed."""


@dataclass(frozen=True)
class Layer:
    """The terrain in a camera, and the share of each pixel that it takes from the scene."""

    gbuffer: GBuffer
    share: Float[Tensor, "H W"]

    def over(self, colour: Tensor, depth: Tensor, alpha: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        ours = self.gbuffer
        mixed = colour.lerp(ours.colour, self.share[..., None])
        return mixed, ours.depth.where(self.share > 0.5, depth), alpha.lerp(1 - ours.sky, self.share)

    def into(self, scene: GBuffer) -> GBuffer:
        ours, taken = self.gbuffer, self.share > 0.5
        return replace(
            scene,
            colour=scene.colour.lerp(ours.colour, self.share[..., None]),
            **{name: getattr(scene, name).lerp(getattr(ours, name), self.share) for name in ("alpha", "sky")},
            **{name: getattr(ours, name).where(taken, getattr(scene, name)) for name in ("depth", "points", "normals")},
            finish=None if ours.finish is None else ours.finish.where(taken, torch.nan),
        )


@dataclass(frozen=True, eq=False)
class Surroundings:
    placed: Placed
    survey: Survey
    reflectance: Reflectance
    agreement: float | None
    """As in `Alignment`."""

    @staticmethod
    def of(
        terrain: Terrain,
        settings: TerrainSettings,
        surveyed: Callable[[], Survey],
        origin: Origin,
        road: Float64[np.ndarray, "N 3"],
    ) -> "Surroundings":
        """`surveyed` takes long, and is called only once the drive has been found to lie in the terrain."""
        guess, survey = terrain_from_world(terrain, settings, origin, road), surveyed()
        found = align(terrain, guess, survey.returns.T.double().cpu().numpy(), settings.refine)
        if found.agreement is not None and found.agreement < LEAST_AGREEMENT:
            warnings.warn(
                f"Only {found.agreement:.0%} of the walls or ground in the log's lidar lie on {settings.file}. "
                "Its placement is probably off by more than refinement can correct.",
                stacklevel=2,
            )
        placed = Placed(terrain, found.terrain_from_world, settings.wind, settings.view_distance)
        placed = matched_look(placed, survey)
        return Surroundings(_cleared(placed, survey), survey, matched_reflectance(placed, survey), found.agreement)

    @cached_property
    def caster(self) -> Caster:
        """What the log measured casts its own shadow, and the terrain's copy of it would shade it."""
        return Kept(partial(self.placed.depth_from, ignored=self.survey.knows))

    def without_air(self, cloud: Cloud, position: Float[Tensor, " 3"]) -> Cloud:
        """Training paints the sky, and what lies far off, on Gaussians in the open air. They fade out as a camera
        leaves the recorded path, from where they would hang before everything else."""
        if (kept := self.survey.nearness(vector(position.cpu())).max(initial=0)) == 1:
            return cloud
        means, scales = cloud.means.T, cloud.scales
        broad = scales.sum(dim=1) - scales.amax(dim=1) - scales.amin(dim=1) > math.log(BROADEST)
        floats = broad | ~(self.survey.measured.hold(means) | self._on_terrain.hold(means))
        floats = floats if cloud.body_ids is None else floats & (cloud.body_ids == 0)
        faded = (cloud.opacities.sigmoid() * kept).logit(1e-9)
        return replace(cloud, opacities=faded.where(floats, cloud.opacities))

    @cached_property
    def _on_terrain(self) -> Voxels:
        """Near the terrain's surfaces that the recorded cameras faced, and behind them, where windows are painted."""

        def met(camera: Frustum) -> Tensor:
            origin, directions, _ = rays_of(camera, self.placed.device)
            distances = self.placed.trace(origin, directions, spread=1 / camera.fx, surfaces=False).distances
            return torch.cat(
                [torch.addcmul(origin, directions, distances + deeper)[:, distances > 0] for deeper in BEHIND], dim=1
            )

        return Voxels.holding(
            (met(each.camera) for each in self.survey.glances), SURFACE_VOXEL, self.placed.device
        ).grown()

    def layer(
        self,
        camera: Camera,
        motion: Motion,
        time: float,
        depth: Tensor,
        alpha: Tensor,
        actors: Sequence[Track],
        recorded: float = 1.0,
    ) -> Layer:
        """`depth` and `alpha` are those of the scene's own picture, and `recorded` is the lighting's."""
        view = Frustum.of(camera, motion.matrix().cpu().double().numpy())
        sight = Sight.of(self.placed, view, time, rays=camera_rays(view.shrunk(1 / SAMPLES), camera, motion))
        fine = gbuffer_of(sight, self.placed, recorded)
        ours = _coarse(fine, view)

        origins, directions, forward = camera_rays(view, camera, motion)
        solid = (alpha > OPAQUE) & (depth > 0)
        ranges = (depth / forward).where(solid, SKY)
        points, distances = torch.addcmul(origins, directions, ranges), ours.depth / forward
        confirmed = self.survey.measured.hold(points) | _coincide(points, ours.points, ours.normals, distances)
        window = (
            (ranges > distances)
            & self._is_known_wall(ours.points, ours.normals)
            & self.survey.pictured.hold(ours.points)
        )
        seen = on_actors(points, actors, time) | (self.survey.pictured.hold(points) & confirmed)
        keeps = solid & seen & ~self._hides(points, ranges, ours.points, ours.normals, distances)
        keeps = keeps * ((alpha - OPAQUE) / (WHOLE - OPAQUE)).clamp_(0, 1)
        keeps = keeps.maximum(self.survey.revisited(view, points)).maximum(window)
        return Layer(ours, 1 - avg_pool2d(keeps[None], 3, 1, 1, count_include_pad=False)[0])

    def sweep(
        self,
        lidar: Lidar,
        motion: Motion,
        time: float,
        fired: Sweep,
        scene: tuple[Tensor, Tensor, Tensor],
        actors: Sequence[Track],
    ) -> tuple[Float[Tensor, " R"], Float[Tensor, " R"], Bool[Tensor, " R"]]:
        """`scene` and the result are each ray's range, its intensity, and whether it returns."""
        (origins, directions), (ranges, intensities, returned) = lidar_rays(fired, motion), scene
        traced = self.placed.trace(origins, directions, spread=max(lidar.divergence), far=lidar.max_range, time=time)
        points, ours = (torch.addcmul(origins, directions, each) for each in (ranges, traced.distances))
        seen = (ranges > 0) & (self.survey.measured.hold(points) | on_actors(points, actors, time))
        window = ~returned & self._is_known_wall(ours, traced.normals)
        keeps = (window | (seen & ~self._hides(points, ranges, ours, traced.normals, traced.distances)))[0]
        echoes, answered = self.reflectance.echoes(traced, directions)
        return (
            ranges.where(keeps, traced.distances[0]),
            intensities.where(keeps, echoes[0]),
            returned.where(keeps, answered[0]),
        )

    def _is_known_wall(self, ours: Tensor, normals: Tensor) -> Tensor:
        """Where the scene has no surface in such a wall, it has a window."""
        return (normals[2].abs() < 0.3) & self.survey.measured.hold(ours)

    def _hides(self, points: Tensor, ranges: Tensor, ours: Tensor, normals: Tensor, distances: Tensor) -> Tensor:
        """Whether the terrain stands before the scene's points, and is not their own copy."""
        before = (distances > 0) & (distances < ranges)
        return before & ~_coincide(points, ours, normals, distances) & ~self.survey.knows(ours)


def _coincide(points: Tensor, ours: Tensor, normals: Tensor, distances: Tensor) -> Tensor:
    """Along a ray that grazes it, the same surface may be met far sooner or later."""
    apart = points - ours
    return (
        (distances > 0)
        & (dot(apart, normals).abs_() < SAME_SURFACE)
        & (dot(apart, apart).sqrt_() < SAME_SURFACE + 0.15 * distances)
    )


def _cleared(placed: Placed, survey: Survey) -> Placed:
    """Without the cars, poles and plants that the log has too, or has seen to be gone."""
    terrain, world_from_terrain = placed.terrain, on_device(np.linalg.inv(placed.terrain_from_world)[:3], placed.device)
    places = torch.addmm(world_from_terrain[:, 3:], world_from_terrain[:, :3], terrain.drawn[:, POSITION].T)
    gone = (terrain.drawn[:, KIND] > Template.WALL) & survey.knows(places)
    return replace(placed, terrain=replace(terrain, packets=terrain.packets.without(gone)))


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
