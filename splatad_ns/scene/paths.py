"""Recorded trajectories, sampled so that they can be looked up on any device without waiting for it."""

import bisect
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from splatad_ns.drive.trajectory import Trajectory
from splatad_ns.scene.motion import Motion, rotation_matrix

VELOCITY_WINDOW = 0.1
"""Seconds over which a velocity is measured: about one sweep."""


class Paths(nn.Module):
    """Several bodies' poses and velocities at common knots, of which there are at least two."""

    rotations: Float[Tensor, "K B 3 3"]
    turns: Float[Tensor, "K-1 B 3"]
    positions: Float[Tensor, "K B 3"]
    velocities: Float[Tensor, "K B 6"]

    def __init__(self, trajectories: Sequence[Trajectory], knots: Sequence[float]) -> None:
        super().__init__()
        self.knots = [float(knot) for knot in knots]
        before, now, after = (
            np.stack([trajectory.at(np.add(knots, side * VELOCITY_WINDOW)) for trajectory in trajectories], axis=1)
            for side in (-0.5, 0, 0.5)
        )
        travel = np.concatenate([(after - before)[..., :3, 3], _turns(before, after)], axis=-1)
        tables = {"rotations": now[..., :3, :3], "turns": _turns(now[:-1], now[1:]), "positions": now[..., :3, 3]}
        for name, table in (tables | {"velocities": travel / VELOCITY_WINDOW}).items():
            self.register_buffer(name, torch.tensor(table, dtype=torch.float32), persistent=False)

    def at(self, time: float) -> Motion:
        """Beyond the knots, the bodies carry on at the same rate."""
        k, share = locate(self.knots, time)
        rotation = rotation_matrix(share * self.turns[k]) @ self.rotations[k]
        linear, angular = self.interpolate(self.velocities, time).chunk(2, dim=-1)
        return Motion(rotation, self.positions[k].lerp(self.positions[k + 1], share), linear, angular)

    def interpolate(self, table: Float[Tensor, "K *rest"], time: float) -> Float[Tensor, "*rest"]:
        """A value that is given at each knot. Beyond the knots, it stays as it last was."""
        k, share = locate(self.knots, time)
        return table[k].lerp(table[k + 1], min(max(share, 0.0), 1.0))


def locate(knots: Sequence[float], time: float) -> tuple[int, float]:
    """The knot before a time, and the share of the way to the next. Beyond the knots, that leaves 0 to 1."""
    k = min(max(bisect.bisect(knots, time) - 1, 0), len(knots) - 2)
    return k, (time - knots[k]) / (knots[k + 1] - knots[k])


def _turns(start: Float[np.ndarray, "K B 4 4"], end: Float[np.ndarray, "K B 4 4"]) -> Float[np.ndarray, "K B 3"]:
    """The rotation vectors, in the world frame, that lead from one set of poses to the other."""
    steps = end[..., :3, :3] @ start[..., :3, :3].swapaxes(-1, -2)
    return Rotation.from_matrix(steps.reshape(-1, 3, 3)).as_rotvec().reshape(*steps.shape[:-2], 3)
