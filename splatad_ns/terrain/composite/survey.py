"""What a log saw. A scene holds no sweeps and no images, so they are rendered again from the recorded poses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splatad_ns.drive.log import Track
from splatad_ns.geometry.voxel_set import Voxels, voxel_means
from splatad_ns.lighting.frustum import Frustum, Vector, on_device

SURFACE_VOXEL, SPACE_VOXEL = 0.5, 1.0
"""Metres."""
MOST_RAYS, LONGEST_RAY = 8000, 80.0
"""Of each sweep, that clear the space along them."""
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
    """A recorded image, made small."""

    camera: Frustum
    colour: Float[Tensor, "3 H W"]
    depth: Float[Tensor, "H W"]
    """Infinite in the sky."""
    points: Float[Tensor, "3 H W"]
    static: Bool[Tensor, "H W"]
    """Where it shows a surface that is no actor's."""

    def shows(self, points: Float[Tensor, "3 *P"]) -> Bool[Tensor, " *P"]:
        """Whether they lie in the picture and are not hidden in it."""
        camera, device = self.camera, points.device
        x, y, z = on_device(camera.axes, device) @ (points.flatten(1) - on_device(camera.position, device)[:, None])
        column, row = x / z * camera.fx + camera.cx, y / z * camera.fy + camera.cy
        inside = (z > 0) & (column >= -2) & (column < camera.width + 2) & (row >= -2) & (row < camera.height + 2)
        places = (
            row.nan_to_num_().clamp_(0, camera.height - 1).long(),
            column.nan_to_num_().clamp_(0, camera.width - 1).long(),
        )
        return (inside & (z <= self._farthest[places])).view(points.shape[1:])

    @cached_property
    def _farthest(self) -> Float[Tensor, "H W"]:
        return torch.nn.functional.max_pool2d(self.depth.where(self.static, torch.inf)[None], 5, 1, 2)[0] * 1.15 + 1


@dataclass(frozen=True, eq=False)
class VisibilityMap:
    sweeps: Sequence[StaticReturns]
    glances: Sequence[Keyframe]
    device: torch.device

    @cached_property
    def returns(self) -> Float[Tensor, "3 P"]:
        parts = [voxel_means(sweep.points, SURFACE_VOXEL / 2) for sweep in self.sweeps]
        return voxel_means(torch.cat([torch.empty(3, 0, device=self.device), *parts], dim=1), SURFACE_VOXEL)

    @cached_property
    def measured(self) -> Voxels:
        """Near the surfaces that the lidars met."""
        return Voxels.holding([self.returns], SURFACE_VOXEL, self.device).grown()

    @cached_property
    def pictured(self) -> Voxels:
        """Near those that the cameras saw."""
        return Voxels.holding(
            (each.points[:, each.static] for each in self.glances), SURFACE_VOXEL, self.device
        ).grown()

    @cached_property
    def crossed(self) -> Voxels:
        """The space through which the lidars' rays went."""
        return Voxels.holding(map(_along_rays, self.sweeps), SPACE_VOXEL, self.device)

    def knows(self, points: Float[Tensor, "3 *P"]) -> Bool[Tensor, " *P"]:
        """Whether the lidars have told what is there, be it a surface or air."""
        return self.measured.hold(points) | self.crossed.hold(points)

    def revisited(self, camera: Frustum, points: Float[Tensor, "3 H W"]) -> Float[Tensor, "H W"]:
        """From 0 to 1: how nearly a recorded camera saw each point from where this one does."""
        share = torch.zeros_like(points[0])
        weights = self.nearness(camera.position)
        for index in np.flatnonzero(weights):
            share = share.maximum(self.glances[index].shows(points) * weights[index])
        return share

    def nearness(self, position: Vector) -> Float[np.ndarray, " G"]:
        """To each recorded camera, from 1 for the same view to 0 for another."""
        gaps = np.array([math.dist(each.camera.position, position) for each in self.glances])
        return ((OTHER_VIEW - gaps) / (OTHER_VIEW - SAME_VIEW)).clip(0, 1)


def on_actors(points: Float[Tensor, "3 *P"], tracks: Sequence[Track], time: float) -> Bool[Tensor, " *P"]:
    flat, inside = points.flatten(1), torch.zeros(points[0].numel(), dtype=torch.bool, device=points.device)
    for track in tracks:
        if track.trajectory.times[0] <= time <= track.trajectory.times[-1]:
            now, later = track.trajectory.at([time, time + BOX_SECONDS])
            box_from_world = np.linalg.inv(now)
            half = np.divide(track.size, 2) + BOX_MARGIN + np.abs(box_from_world @ later)[:3, 3]
            turn, shift = on_device(box_from_world[:3] / half[:, None], points.device).split([3, 1], dim=1)
            inside |= torch.addmm(shift, turn, flat).abs_().amax(dim=0) < 1
    return inside.view(points.shape[1:])


def _along_rays(sweep: StaticReturns) -> Float[Tensor, "3 P"]:
    rays = sweep.points[:, :: sweep.points.shape[1] // MOST_RAYS + 1] - sweep.origin
    lengths, steps = rays.norm(dim=0), torch.arange(0, LONGEST_RAY, 0.7 * SPACE_VOXEL, device=rays.device)
    ray, step = (steps < lengths[:, None] - SPACE_VOXEL).nonzero().T
    return sweep.origin + rays[:, ray] * (steps[step] / lengths[ray])
