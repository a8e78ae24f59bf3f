"""Trajectories, sampled so that they can be looked up on any device without waiting for it."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from splatad_ns.geometry import splines
from splatad_ns.geometry.motion import Motion, rotvec_to_matrix
from splatad_ns.geometry.poses import rotvecs_between
from splatad_ns.geometry.trajectory import Trajectory


class SampledTrajectories(nn.Module):
    """Several bodies' poses and velocities at common knots, of which there are at least two."""

    rotations: Float[Tensor, "K B 3 3"]
    rotvecs: Float[Tensor, "K-1 B 3"]
    positions: Float[Tensor, "K B 3"]
    velocities: Float[Tensor, "K B 6"]

    def __init__(self, trajectories: Sequence[Trajectory], knots: Sequence[float] | np.ndarray) -> None:
        super().__init__()
        self.knots = np.array(knots, dtype=float)
        poses = np.stack([trajectory.at(knots) for trajectory in trajectories], axis=1)
        tables = {
            "rotations": poses[..., :3, :3],
            "rotvecs": rotvecs_between(poses[:-1], poses[1:]),
            "positions": poses[..., :3, 3],
            "velocities": np.stack([trajectory.velocities_at(knots) for trajectory in trajectories], axis=1),
        }
        for name, table in tables.items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.float32), persistent=False)

    def at(self, time: float) -> Motion:
        """The bodies' motion at a time. Beyond the knots, they carry on at the same rate."""
        k, share = (each.item() for each in splines.locate(self.knots, time))
        rotation = rotvec_to_matrix(share * self.rotvecs[k]) @ self.rotations[k]
        linear, angular = splines.linear(self.velocities, self.knots, time).chunk(2, dim=-1)
        return Motion(rotation, self.positions[k].lerp(self.positions[k + 1], share), linear, angular)
