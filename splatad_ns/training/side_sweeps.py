"""Sweeps from beside the path, made from the recorded ones: the same returns, as a lidar on a long arm would meet them.

Rays from the path alone leave a surface free to be a row of slats, and the air between them free to hold anything.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.nn.functional import max_pool2d, pad

from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels.motion import composed
from splatad_ns.kernels.rays import tile_rays
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.sensors import Lidar
from splatad_ns.training.targets import SweepTarget

REACH = ((-1.0, -3.5, 0.0), (1.0, 3.5, 0.4))
"""The least and the most metres by which the lidar is moved forward, left and up."""
CLEARANCE = 1.2
"""Metres that it keeps from every return on its way there. Beyond a wall, its rays would teach that none stands."""
COLUMNS, ROWS_ABOVE = 720, 4
"""Cells around the range image that finds the hidden returns, and how many above a ray are searched. None below is,
since the road there is always nearer."""
IN_FRONT = 0.85
"""A return hides those beside it if it has less than this share of their range."""


def random_arm(lidar: Lidar, rng: np.random.Generator) -> Float[np.ndarray, " 3"]:
    """Where the moved lidar is, in the frame of the recorded one."""
    return rng.uniform(*REACH) @ lidar.ego_from_sensor[:3, :3]


def from_beside(
    truth: SweepTarget, viewpoint: Viewpoint, arm: Float[np.ndarray, " 3"]
) -> tuple[SweepTarget, Viewpoint]:
    """Aims a ray at each return from as far along `arm` as is free. It keeps its time, so actors are where they were.
    One that is hidden from there, or lies beyond the lidar's beams, gets the range 0 of a ray that says nothing."""
    rays, returned = truth.rays, truth.ranges > 0
    pose = np.eye(4)
    pose[:3, 3] = arm
    moved = Motion.of(pose, np.zeros(6), returned.device)
    points = rays.directions * truth.ranges[:, None] + pad(truth.heights[:, None], (2, 0))
    moved.position.mul_(_free_share(points, returned, moved.position))
    points = (points - moved.position).where(returned[:, None], rays.directions)
    ranges, (azimuths, elevations) = points.norm(dim=1).clamp(min=1e-3), _angles(points)

    lowest, highest = rays.lidar.elevation_span
    upright = torch.tensor(rays.lidar.ego_from_sensor[:3, :3].T).to(points, non_blocking=True)
    hidden = _hidden(*_angles(points @ upright), ranges.where(returned, math.inf))
    usable = returned & ~hidden & (lowest <= elevations) & (elevations <= highest)
    level = torch.zeros_like(ranges)
    tiles = tile_rays(azimuths, elevations.clamp(lowest, highest), truth.times, level, rays.lidar.spin_rate)
    aimed = LidarRays(rays.lidar, tiles, points / ranges[:, None], rays.cells)
    target = replace(truth, rays=aimed, ranges=ranges * usable, heights=level, recorded=False)
    return target, replace(viewpoint, motion=composed(viewpoint.motion, moved))


def _free_share(points: Float[Tensor, "R 3"], returned: Bool[Tensor, " R"], arm: Float[Tensor, " 3"]) -> Tensor:
    """How much of the arm lies before the first return in a tube around it."""
    length = arm.norm().clamp(min=1e-6)
    along = points @ arm / length
    in_the_way = returned & (along > 0) & (points.square().sum(dim=1) - along.square() < CLEARANCE**2)
    return pad(((along - CLEARANCE) / length).where(in_the_way, 1), (0, 1), value=1.0).amin().clamp(min=0)


def _angles(points: Float[Tensor, "R 3"]) -> tuple[Float[Tensor, " R"], Float[Tensor, " R"]]:
    x, y, z = points.T
    return y.atan2(x), z.atan2(x.hypot(y))


def _hidden(
    azimuths: Float[Tensor, " R"], elevations: Float[Tensor, " R"], ranges: Float[Tensor, " R"]
) -> Bool[Tensor, " R"]:
    """Which returns have a much nearer one in their cell, beside it or just above."""
    cell, rows = math.tau / COLUMNS, COLUMNS // 2 + 1
    cells = ((elevations + math.pi / 2) / cell).long() * COLUMNS + (azimuths / cell).floor().long() % COLUMNS
    nearness = ranges.new_zeros(rows * COLUMNS).scatter_reduce_(0, cells, 1 / ranges, "amax").view(1, rows, COLUMNS)
    nearness = pad(pad(nearness, (1, 1), mode="circular"), (0, 0, 0, ROWS_ABOVE))
    return max_pool2d(nearness, (ROWS_ABOVE + 1, 3), stride=1).flatten()[cells] * ranges * IN_FRONT > 1
