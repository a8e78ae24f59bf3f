"""A terrain as it has been fitted around a trained scene."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from jaxtyping import Float, Float64
from torch import Tensor

from splatad_ns.drive.log import Origin
from splatad_ns.geometry.voxel_set import Voxels
from splatad_ns.kernels.packets import KIND, POSITION, Template
from splatad_ns.kernels.pipeline import Gaussians
from splatad_ns.lighting.frustum import Frustum, on_device, vector
from splatad_ns.lighting.shadows import CachedCaster, Caster
from splatad_ns.terrain.composite.match import Reflectance, matched_look, matched_reflectance
from splatad_ns.terrain.composite.survey import SURFACE_VOXEL, VisibilityMap
from splatad_ns.terrain.file import Terrain
from splatad_ns.terrain.georeference.alignment import align
from splatad_ns.terrain.georeference.placement import terrain_from_world
from splatad_ns.terrain.georeference.settings import TerrainSettings
from splatad_ns.terrain.placed import Placed, rays_of

BROADEST = 1.0
"""Metres. A Gaussian whose middle scale is larger is no surface."""
BEHIND = (0.0, 1.5, 3.0)
"""Metres behind a surface of the terrain at which Gaussians still count as lying on it."""
LEAST_AGREEMENT = 0.3
"""Of an `Alignment`. Less gives a warning."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    placed: Placed
    survey: VisibilityMap
    reflectance: Reflectance
    agreement: float | None
    """As in `Alignment`."""

    @staticmethod
    def of(
        terrain: Terrain,
        settings: TerrainSettings,
        surveyed: Callable[[], VisibilityMap],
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
        return CachedCaster(partial(self.placed.depth_from, ignored=self.survey.knows))

    def without_floaters(self, gaussians: Gaussians, position: Float[Tensor, " 3"]) -> Gaussians:
        """Fades out the Gaussians in the open air as a camera leaves the recorded path. Training paints what lies far
        off on them, and from elsewhere they would hang before everything."""
        if (kept := self.survey.nearness(vector(position.cpu())).max(initial=0)) == 1:
            return gaussians
        means, scales = gaussians.means.T, gaussians.scales
        broad = scales.sum(dim=1) - scales.amax(dim=1) - scales.amin(dim=1) > math.log(BROADEST)
        floats = broad | ~(self.survey.measured.hold(means) | self._on_terrain.hold(means))
        floats = floats if gaussians.body_ids is None else floats & (gaussians.body_ids == 0)
        faded = (gaussians.opacities.sigmoid() * kept).logit(1e-9)
        return replace(gaussians, opacities=faded.where(floats, gaussians.opacities))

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


def _cleared(placed: Placed, survey: VisibilityMap) -> Placed:
    """Without the cars, poles and plants that the log has too, or has seen to be gone."""
    terrain, world_from_terrain = placed.terrain, on_device(np.linalg.inv(placed.terrain_from_world)[:3], placed.device)
    places = torch.addmm(world_from_terrain[:, 3:], world_from_terrain[:, :3], terrain.drawn[:, POSITION].T)
    gone = (terrain.drawn[:, KIND] > Template.WALL) & survey.knows(places)
    return replace(placed, terrain=replace(terrain, packets=terrain.packets.without(gone)))
