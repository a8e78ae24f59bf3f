"""Values that change over time, on any device and without waiting for it: splines, and sampled trajectories."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from torch import Tensor

from splatad_ns.geometry.motion import Motion
from splatad_ns.geometry.poses import rotvecs_between
from splatad_ns.geometry.trajectory import Trajectory


def locate(knots: Sequence[float] | np.ndarray, times: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The knot before each time, and the share of the way to the next. Beyond the knots, that share leaves 0 to 1."""
    knots = np.asarray(knots)
    before = np.clip(np.searchsorted(knots, times, side="right") - 1, 0, len(knots) - 2)
    return before, (times - knots[before]) / (knots[before + 1] - knots[before])


def linear(values: Float[Tensor, "K *rest"], knots: Sequence[float] | np.ndarray, times: ArrayLike) -> Tensor:
    """Interpolates values that are given at two or more knots. Beyond those, they stay as they last were."""
    before, share = locate(knots, times)
    share = share.clip(0, 1)
    return values[before].lerp(values[before + 1], values.new_tensor(share).view(-1, *[1] * (values.ndim - 1)))


def linear_weights(knots: Sequence[float] | np.ndarray, time: float) -> tuple[int, list[float]]:
    """The knot before a time, and the weights that `linear` gives to it and to the next."""
    before, share = (each.item() for each in locate(knots, time))
    share = min(max(share, 0.0), 1.0)
    return before, [1 - share, share]


def cubic_weights(controls: int, places: ArrayLike) -> tuple[np.ndarray, Float[np.ndarray, "*batch 4"]]:
    """The first of the four control points that `cubic_b_spline` sums at each place, and their weights."""
    places = np.clip(places, 0, controls - 3)
    first = np.minimum(places.astype(int), controls - 4)
    u = places - first
    weights = [(1 - u) ** 3, 3 * u**3 - 6 * u**2 + 4, -3 * u**3 + 3 * u**2 + 3 * u + 1, u**3]
    return first, np.stack(weights, axis=-1) / 6


def cubic_b_spline(controls: Float[Tensor, "K C"], places: ArrayLike) -> Float[Tensor, "*batch C"]:
    """A uniform cubic B-spline, at places from 0 to K − 3. Beyond those, it stays as it last was."""
    first, weights = cubic_weights(len(controls), places)
    return (controls[first[..., None] + np.arange(4)] * controls.new_tensor(weights)[..., None]).sum(dim=-2)


class SampledTrajectories:
    """Several bodies' poses and velocities at common knots, of which there are at least two. They stay on the host."""

    def __init__(self, trajectories: Sequence[Trajectory], knots: Sequence[float] | np.ndarray) -> None:
        self.knots = np.array(knots, dtype=float)
        self.poses = np.stack([trajectory.at(knots) for trajectory in trajectories], axis=1)
        self.rotvecs = rotvecs_between(self.poses[:-1], self.poses[1:])
        self.velocities = np.stack([trajectory.velocities_at(knots) for trajectory in trajectories], axis=1)

    def at(self, time: float, device: torch.device) -> Motion:
        """The bodies' motion at a time. Beyond the knots, they carry on at the same rate."""
        k, share = (each.item() for each in locate(self.knots, time))
        (first, last), (before, after) = self.poses[k : k + 2], self.velocities[k : k + 2]
        poses = first + share * (last - first)
        poses[:, :3, :3] = Rotation.from_rotvec(share * self.rotvecs[k]).as_matrix() @ first[:, :3, :3]
        return Motion.of(poses, before + min(max(share, 0), 1) * (after - before), device)
