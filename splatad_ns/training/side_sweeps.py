"""Sweeps from beside the path, made from the recorded ones: the same returns, as a lidar on a long arm would meet them.

Rays from the path alone leave a surface free to be a row of slats, and the air between them free to hold anything.
"""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float

from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels.motion import composed
from splatad_ns.kernels.rays import tile_rays
from splatad_ns.kernels.side_sweep import Returns, aimed, free_share
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.sensors import Lidar
from splatad_ns.training.targets import SweepTarget

REACH = ((-1.0, -3.5, 0.0), (1.0, 3.5, 0.4))
"""The least and the most metres by which the lidar is moved forward, left and up."""


def random_arm(lidar: Lidar, rng: np.random.Generator) -> Float[np.ndarray, " 3"]:
    """Where the moved lidar is, in the frame of the recorded one."""
    return rng.uniform(*REACH) @ lidar.ego_from_sensor[:3, :3]


def from_beside(
    truth: SweepTarget, viewpoint: Viewpoint, arm: Float[np.ndarray, " 3"]
) -> tuple[SweepTarget, Viewpoint]:
    """Aims a ray at each return from as far along `arm` as is free: beyond a wall, the rays would teach that none
    stands. A ray keeps its time, so actors are where they were. One whose return is hidden from there, or lies beyond
    the lidar's beams, gets the range 0 of a ray that says nothing."""
    lidar, returns = truth.rays.lidar, Returns(truth.rays.directions, truth.ranges, truth.heights)
    pose = np.eye(4)
    pose[:3, 3] = arm
    moved = Motion.of(pose, np.zeros(6), truth.ranges.device)
    moved.position.mul_(free_share(returns, moved.position))
    upright = torch.tensor(lidar.ego_from_sensor[:3, :3]).to(truth.ranges, non_blocking=True)
    directions, azimuths, elevations, ranges = aimed(returns, moved.position, upright, lidar.elevation_span)

    level = torch.zeros_like(ranges)
    tiles = tile_rays(azimuths, elevations, truth.times, level, lidar.spin_rate)
    rays = LidarRays(lidar, tiles, directions, truth.rays.cells)
    target = replace(truth, rays=rays, ranges=ranges, heights=level, recorded=False)
    return target, replace(viewpoint, motion=composed(viewpoint.motion, moved))
