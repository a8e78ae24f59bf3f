"""Terrain in a world: it answers that world's rays, and casts its shadows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Float64
from torch import Tensor

from splatad_ns.kernels.packets import KIND, Template
from splatad_ns.kernels.terrain import Traced, trace_terrain
from splatad_ns.lighting.frustum import Frustum, dot, on_device
from splatad_ns.lighting.shadows import CachedCaster, Caster
from splatad_ns.terrain.daylight import Daylight
from splatad_ns.terrain.file import Terrain

BREEZE = (3.0, 1.0)
"""Metres per second, east and north."""
VIEW_DISTANCE = 2000.0


@dataclass(frozen=True, eq=False)
class Placed:
    terrain: Terrain
    terrain_from_world: Float64[np.ndarray, "4 4"] = field(default_factory=lambda: np.eye(4))
    wind: tuple[float, float] = BREEZE
    view_distance: float = VIEW_DISTANCE
    daylight: Daylight = field(default_factory=Daylight)

    @property
    def device(self) -> torch.device:
        return self.terrain.device

    def trace(self, origins: Float[Tensor, "3 #H #W"], directions: Float[Tensor, "3 H W"], **options: Any) -> Traced:
        """`trace_terrain`, with rays and normals in the world's frame."""
        options.setdefault("wind", self.wind)
        options.setdefault("far", self.view_distance)
        if np.array_equal(self.terrain_from_world, np.eye(4)):
            return trace_terrain(self.terrain.packets, origins.expand_as(directions), directions, **options)
        turn, shift = on_device(self.terrain_from_world[:3], self.device).split([3, 1], dim=1)
        origins, directions = _turned(turn, origins) + shift[..., None], _turned(turn, directions)
        traced = trace_terrain(self.terrain.packets, origins.expand_as(directions), directions, **options)
        if len(traced.surfaces):
            traced.normals.copy_(_turned(turn.T, traced.normals))
        return traced

    def ground_at(self, places: Float[np.ndarray, "N 2"]) -> Float64[np.ndarray, " N"]:
        """The height of the land at each x and y, under whatever stands on it. NaN where there is none."""
        low, high = self._ball[0][2] - self._ball[1], self._ball[0][2] + self._ball[1]
        origins = on_device(np.column_stack([places, np.full(len(places), high)]).T, self.device)[:, None]
        down = on_device((0, 0, -1), self.device)[:, None, None].expand_as(origins)
        distances = self._bare.trace(origins, down, far=high - low, girth=1.0, surfaces=False).distances[0]
        return high - distances.where(distances > 0, torch.nan).double().cpu().numpy()

    @cached_property
    def caster(self) -> Caster:
        """Its shadows stand still in the wind, so each page of them is rendered once."""
        return CachedCaster(self.depth_from)

    @cached_property
    def _bare(self) -> "Placed":
        packets = self.terrain.packets.without(self.terrain.drawn[:, KIND] > Template.WATER)
        return replace(self, terrain=replace(self.terrain, packets=packets))

    @cached_property
    def _ball(self) -> tuple[Float64[np.ndarray, " 3"], float]:
        """One that holds it all, in the world."""
        low, high = self.terrain.bounds.double().cpu().numpy()
        middle = np.linalg.solve(self.terrain_from_world, (*(low + high) / 2, 1))[:3]
        return middle, float(np.linalg.norm(high - low) / 2)

    def depth_from(
        self, light: Frustum, ignored: Callable[[Float[Tensor, "3 H W"]], Tensor] | None = None
    ) -> Float[Tensor, "H W"] | None:
        """As a `Caster`. `ignored` picks out points that cast no shadow."""
        middle, radius = self._ball
        if not light.touches(middle[None], np.array([radius]))[0]:
            return None
        if light.parallel:
            start, forward = float(light.local(middle)[2]) - radius, torch.ones((), device=self.device)
            (x, y), (right, down, ahead) = light.grid(self.device), on_device(light.axes, self.device)[..., None, None]
            corner = on_device(np.add(light.position, start * np.array(light.axes[2])), self.device)[:, None, None]
            origins = corner + right * x + down * y
            directions, reach = ahead.expand_as(origins), {"far": 2 * radius, "girth": 1 / light.fx}
        else:
            start, (origins, directions, forward) = 0.0, rays_of(light, self.device)
            reach = {"near": light.near, "far": light.far, "spread": 1 / light.fx}
        distances = self.trace(origins, directions, wind=(0.0, 0.0), surfaces=False, **reach).distances
        passes = distances == 0
        if ignored:
            passes |= ignored(torch.addcmul(origins, directions, distances))
        return distances.mul_(forward).add_(start).masked_fill_(passes, torch.inf)


def rays_of(camera: Frustum, device: torch.device) -> tuple[Float[Tensor, "3 1 1"], Float[Tensor, "3 H W"], Tensor]:
    """Their origin and directions in the world, and the z that each gains in a metre."""
    (x, y), (right, down, ahead) = camera.grid(device), on_device(camera.axes, device)[..., None, None]
    forward = (x * x + (y * y + 1)).rsqrt_()
    directions = (right * x + (down * y + ahead)).mul_(forward)
    return on_device(camera.position, device)[:, None, None], directions, forward


def _turned(turn: Float[Tensor, "3 3"], vectors: Float[Tensor, "3 H W"]) -> Float[Tensor, "3 H W"]:
    """Not a matrix product, which a GPU may be set to round to ten bits."""
    return torch.stack([dot(row[:, None, None], vectors) for row in turn])
