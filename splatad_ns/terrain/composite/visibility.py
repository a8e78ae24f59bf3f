"""The visibility map of a log. A scene holds no captures, so they are rendered again from the recorded poses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splatad_ns.drive.log import Track
from splatad_ns.geometry import in_box, to_child
from splatad_ns.geometry.voxel_set import Voxels, voxel_means
from splatad_ns.lighting.frustum import Frustum, Vector, transformed

SURFACE_VOXEL, SPACE_VOXEL = 0.5, 1.0
"""The sides of the voxels that hold surfaces and free space, in metres."""
MOST_RAYS, LONGEST_RAY = 8000, 80.0
"""How many rays of each sweep mark free space, and for how many metres."""
BOX_MARGIN, BOX_SECONDS = 0.4, 0.06
"""Around an actor: metres, and the time by which a ray may be early or late."""
SAME_VIEW, OTHER_VIEW = 3.5, 6.0
"""Metres from a recorded camera, up to which a view is the same and from which it is another."""


@dataclass(frozen=True, eq=False)
class StaticReturns:
    """A recorded sweep's returns from the static world."""

    origin: Float[Tensor, "3 1"]
    points: Float[Tensor, "3 R"]
    intensities: Float[Tensor, " R"]


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A recorded camera's view, rendered at a low resolution, with its depth."""

    camera: Frustum
    colour: Float[Tensor, "3 H W"]
    depth: Float[Tensor, "H W"]
    """Infinite in the sky."""
    points: Float[Tensor, "3 H W"]
    static: Bool[Tensor, "H W"]
    """Where it shows a surface that is no actor's."""

    def shows(self, points: Float[Tensor, "3 *P"]) -> Bool[Tensor, " *P"]:
        """Which points of the world lie in the picture, and are not hidden in it."""
        lens = self.camera.lens
        x, y, z = self.camera.local_tensor(points.flatten(1))
        columns, rows = lens.project(x, y, z, torch)
        depths = lens.depth(x, y, z)
        inside = (depths > 0) & lens.contains(columns, rows, margin=2)
        rows = rows.nan_to_num_().clamp_(0, lens.height - 1).long()
        columns = columns.nan_to_num_().clamp_(0, lens.width - 1).long()
        return (inside & (depths <= self._farthest[rows, columns])).view(points.shape[1:])

    @cached_property
    def _farthest(self) -> Float[Tensor, "H W"]:
        return torch.nn.functional.max_pool2d(self.depth.where(self.static, torch.inf)[None], 5, 1, 2)[0] * 1.15 + 1


@dataclass(frozen=True, eq=False)
class VisibilityMap:
    """Which surfaces a log's sensors saw, and which space its lidars found free."""

    sweeps: Sequence[StaticReturns]
    keyframes: Sequence[Keyframe]
    device: torch.device

    @cached_property
    def returns(self) -> Float[Tensor, "3 P"]:
        parts = [voxel_means(sweep.points, SURFACE_VOXEL / 2) for sweep in self.sweeps]
        return voxel_means(torch.cat([torch.empty(3, 0, device=self.device), *parts], dim=1), SURFACE_VOXEL)

    @cached_property
    def measured(self) -> Voxels:
        """The voxels near the surfaces that the lidars met."""
        return Voxels.of([self.returns], SURFACE_VOXEL, self.device).dilated()

    @cached_property
    def pictured(self) -> Voxels:
        """The voxels near the surfaces that the cameras saw."""
        clouds = (each.points[:, each.static] for each in self.keyframes)
        return Voxels.of(clouds, SURFACE_VOXEL, self.device).dilated()

    @cached_property
    def crossed(self) -> Voxels:
        """The space through which the lidars' rays went."""
        return Voxels.of(map(_along_rays, self.sweeps), SPACE_VOXEL, self.device)

    def knows(self, points: Float[Tensor, "3 *P"]) -> Bool[Tensor, " *P"]:
        """Which points the lidars have observed, be it as a surface or as free space."""
        return self.measured.contains(points) | self.crossed.contains(points)

    def revisited(self, camera: Frustum, points: Float[Tensor, "3 H W"]) -> Float[Tensor, "H W"]:
        """How nearly a keyframe saw each point from where this camera does, from 0 to 1."""
        share = torch.zeros_like(points[0])
        weights = self.nearness(camera.position)
        for index in np.flatnonzero(weights):
            share = share.maximum(self.keyframes[index].shows(points) * weights[index])
        return share

    def nearness(self, position: Vector) -> Float[np.ndarray, " G"]:
        """How near a position is to each keyframe, from 1 for the same view to 0 for another."""
        gaps = np.array([math.dist(each.camera.position, position) for each in self.keyframes])
        return ((OTHER_VIEW - gaps) / (OTHER_VIEW - SAME_VIEW)).clip(0, 1)


def on_actors(points: Float[Tensor, "3 *P"], tracks: Sequence[Track], time: float) -> Bool[Tensor, " *P"]:
    """Which points of the world lie in or just beside an actor's box at this time."""
    flat, inside = points.flatten(1), torch.zeros(points[0].numel(), dtype=torch.bool, device=points.device)
    for track in tracks:
        if track.trajectory.covers(time):
            now, later = track.trajectory.at([time, time + BOX_SECONDS])
            padding = BOX_MARGIN + np.abs(to_child(now, later[:3, 3]))
            inside |= in_box(transformed(np.linalg.inv(now), flat).T, track.size, padding)
    return inside.view(points.shape[1:])


def _along_rays(sweep: StaticReturns) -> Float[Tensor, "3 P"]:
    rays = sweep.points[:, :: sweep.points.shape[1] // MOST_RAYS + 1] - sweep.origin
    lengths, steps = rays.norm(dim=0), torch.arange(0, LONGEST_RAY, 0.7 * SPACE_VOXEL, device=rays.device)
    ray, step = (steps < lengths[:, None] - SPACE_VOXEL).nonzero().T
    return sweep.origin + rays[:, ray] * (steps[step] / lengths[ray])
