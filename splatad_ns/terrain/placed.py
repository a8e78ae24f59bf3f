"""Terrain in a world: it answers that world's rays, and casts its shadows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Float64
from torch import Tensor

from splatad_ns.geometry import Pose
from splatad_ns.kernels.packets import KIND, Template
from splatad_ns.kernels.terrain import Traced, trace_terrain
from splatad_ns.lighting.frustum import Frustum, dot, on_device, vector
from splatad_ns.lighting.shadows import CachedCaster, Caster, view_by_view
from splatad_ns.terrain.daylight import Daylight
from splatad_ns.terrain.file import Terrain

BREEZE = (3.0, 1.0)
"""Metres per second, east and north."""
VIEW_DISTANCE = 2000.0


@dataclass(frozen=True, eq=False)
class Placed:
    """A terrain with its pose in a world, its wind and its daylight."""

    terrain: Terrain
    terrain_from_world: Pose = field(default_factory=lambda: np.eye(4))
    wind: tuple[float, float] = BREEZE
    view_distance: float = VIEW_DISTANCE
    daylight: Daylight = field(default_factory=Daylight)

    @property
    def device(self) -> torch.device:
        return self.terrain.device

    def trace(self, origins: Float[Tensor, "3 #H #W"], directions: Float[Tensor, "3 H W"], **options: Any) -> Traced:
        """Traces rays that are in the world's frame, as its normals are. The options are those of `trace_terrain`."""
        options.setdefault("wind", self.wind)
        options.setdefault("far", self.view_distance)
        if np.array_equal(self.terrain_from_world, np.eye(4)):
            return trace_terrain(self.terrain.packets, origins.expand_as(directions), directions, **options)
        rotation, translation = on_device(self.terrain_from_world[:3], self.device).split([3, 1], dim=1)
        origins, directions = _rotated(rotation, origins) + translation[..., None], _rotated(rotation, directions)
        traced = trace_terrain(self.terrain.packets, origins.expand_as(directions), directions, **options)
        if len(traced.surfaces):
            traced.normals.copy_(_rotated(rotation.T, traced.normals))
        return traced

    def ground_at(self, places: Float[np.ndarray, "N 2"]) -> Float64[np.ndarray, " N"]:
        """The height of the land at each x and y, under whatever stands on it. NaN where there is none."""
        centre, radius = self._bounding_sphere
        low, high = centre[2] - radius, centre[2] + radius
        origins = on_device(np.column_stack([places, np.full(len(places), high)]).T, self.device)[:, None]
        down = on_device((0, 0, -1), self.device)[:, None, None].expand_as(origins)
        distances = self._bare.trace(origins, down, far=high - low, girth=1.0, surfaces=False).distances[0]
        return high - distances.where(distances > 0, torch.nan).double().cpu().numpy()

    @cached_property
    def caster(self) -> Caster:
        """The terrain as a shadow caster. Its shadows stand still in the wind, so each page is rendered once."""
        return CachedCaster(view_by_view(self.depth_from))

    @cached_property
    def _bare(self) -> "Placed":
        packets = self.terrain.packets.without(self.terrain.drawn[:, KIND] > Template.WATER)
        return replace(self, terrain=replace(self.terrain, packets=packets))

    @cached_property
    def _bounding_sphere(self) -> tuple[Float64[np.ndarray, " 3"], float]:
        """Its centre in the world, and its radius."""
        low, high = self.terrain.bounds.double().cpu().numpy()
        middle = np.linalg.solve(self.terrain_from_world, (*(low + high) / 2, 1))[:3]
        return middle, float(np.linalg.norm(high - low) / 2)

    def depth_from(
        self, light: Frustum, ignored: Callable[[Float[Tensor, "3 H W"]], Tensor] | None = None
    ) -> Float[Tensor, "H W"] | None:
        """Renders the depth from a light, for a `Caster`. `ignored` picks out points that cast no shadow."""
        middle, radius = self._bounding_sphere
        if not light.touches(middle[None], np.array([radius]))[0]:
            return None
        start = 0.0
        reach = {"near": light.near, "far": light.far, "spread": light.lens.pixel_angle}
        if light.parallel:  # its rays begin before all of the terrain
            start = float(light.local(middle)[2]) - radius
            light = replace(light, position=vector(np.add(light.position, start * np.array(light.axes[2]))))
            reach = {"far": 2 * radius, "girth": light.lens.pixel_angle}
        rays = light.rays(self.device)
        distances = self.trace(rays.origins, rays.directions, wind=(0.0, 0.0), surfaces=False, **reach).distances
        passes = distances == 0
        if ignored:
            passes |= ignored(rays.points(distances))
        return distances.mul_(rays.forward).add_(start).masked_fill_(passes, torch.inf)


def _rotated(rotation: Float[Tensor, "3 3"], vectors: Float[Tensor, "3 H W"]) -> Float[Tensor, "3 H W"]:
    """Not a matrix product, which a GPU may be set to round to ten bits."""
    return torch.stack([dot(row[:, None, None], vectors) for row in rotation])
