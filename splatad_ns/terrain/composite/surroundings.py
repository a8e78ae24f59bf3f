"""A terrain as it has been fitted around a trained scene."""

import math
import warnings
from collections.abc import Callable, Iterator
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
from splatad_ns.lighting.frustum import transformed, vector
from splatad_ns.lighting.shadows import CachedCaster, Caster, view_by_view
from splatad_ns.terrain.composite.match import Reflectance, matched_look, matched_reflectance
from splatad_ns.terrain.composite.visibility import SURFACE_VOXEL, VisibilityMap
from splatad_ns.terrain.file import Terrain
from splatad_ns.terrain.georeference.alignment import align
from splatad_ns.terrain.georeference.placement import terrain_from_world
from splatad_ns.terrain.georeference.settings import TerrainSettings
from splatad_ns.terrain.placed import Placed

BROADEST = 1.0
"""Metres. A Gaussian whose middle scale is larger is no surface."""
BEHIND = (0.0, 1.5, 3.0)
"""Metres behind a surface of the terrain at which Gaussians still count as lying on it."""
LEAST_FITNESS = 0.3
"""The fitness of ICP below which a warning is given."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    placed: Placed
    visibility: VisibilityMap
    reflectance: Reflectance
    fitness: float | None
    """That of its `Alignment`."""

    @staticmethod
    def of(
        terrain: Terrain,
        settings: TerrainSettings,
        surveyed: Callable[[], VisibilityMap],
        origin: Origin,
        road: Float64[np.ndarray, "N 3"],
    ) -> "Surroundings":
        """Places a terrain and matches it to a log. `surveyed` is slow, so it is called once the drive is placed."""
        guess = terrain_from_world(terrain, settings, origin, road)
        visibility = surveyed()
        found = align(terrain, guess, visibility.returns.T.double().cpu().numpy(), settings.refine)
        if found.fitness is not None and found.fitness < LEAST_FITNESS:
            warnings.warn(
                f"Only {found.fitness:.0%} of the walls or ground in the log's lidar lie on {settings.file}. "
                "Its placement is probably off by more than refinement can correct.",
                stacklevel=2,
            )
        placed = Placed(terrain, found.terrain_from_world, settings.wind, settings.view_distance)
        placed = matched_look(placed, visibility)
        reflectance = matched_reflectance(placed, visibility)
        return Surroundings(_cleared(placed, visibility), visibility, reflectance, found.fitness)

    @cached_property
    def caster(self) -> Caster:
        """The terrain's shadows, without what the log measured: the scene casts those, and a copy would shade it."""
        return CachedCaster(view_by_view(partial(self.placed.depth_from, ignored=self.visibility.knows)))

    def without_floaters(self, gaussians: Gaussians, position: Float[Tensor, " 3"]) -> Gaussians:
        """Fades out the floaters as a camera leaves the recorded path. Training paints what lies far
        off on them, and from elsewhere they would hang before everything."""
        if (kept := self.visibility.nearness(vector(position.cpu())).max(initial=0)) == 1:
            return gaussians
        means, scales = gaussians.means.T, gaussians.scales
        broad = scales.sum(dim=1) - scales.amax(dim=1) - scales.amin(dim=1) > math.log(BROADEST)
        floaters = broad | ~(self.visibility.measured.contains(means) | self._on_terrain.contains(means))
        floaters = floaters if gaussians.body_ids is None else floaters & (gaussians.body_ids == 0)
        faded = (gaussians.opacities.sigmoid() * kept).logit(1e-9)
        return replace(gaussians, opacities=faded.where(floaters, gaussians.opacities))

    @cached_property
    def _on_terrain(self) -> Voxels:
        """Near the terrain's surfaces that the recorded cameras faced, and behind them, where windows are painted."""
        return Voxels.of(self._terrain_in_keyframes(), SURFACE_VOXEL, self.placed.device).dilated()

    def _terrain_in_keyframes(self) -> Iterator[Float[Tensor, "3 P"]]:
        for keyframe in self.visibility.keyframes:
            rays, spread = keyframe.camera.rays(self.placed.device), keyframe.camera.lens.pixel_angle
            distances = self.placed.trace(rays.origins, rays.directions, spread=spread, surfaces=False).distances
            yield torch.cat([rays.points(distances + deeper)[:, distances > 0] for deeper in BEHIND], dim=1)


def _cleared(placed: Placed, visibility: VisibilityMap) -> Placed:
    """Without the cars, poles and plants that the log has too, or has seen to be gone."""
    terrain = placed.terrain
    places = transformed(np.linalg.inv(placed.terrain_from_world), terrain.drawn[:, POSITION].T)
    gone = (terrain.drawn[:, KIND] > Template.WALL) & visibility.knows(places)
    return replace(placed, terrain=replace(terrain, packets=terrain.packets.without(gone)))
