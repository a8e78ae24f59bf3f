"""Where a rigid body is and how it moves at one instant, differentiably."""

import math
from dataclasses import dataclass

import torch
from jaxtyping import Bool, Float
from torch import Tensor
from torch.linalg import cross

from splatad_ns.kernels.pipeline import Bodies


def rotation_matrix(turn: Float[Tensor, "*B 3"]) -> Float[Tensor, "*B 3 3"]:
    """Rodrigues' formula, in a form whose gradient holds at zero."""
    identity = torch.eye(3, dtype=turn.dtype, device=turn.device).expand(*turn.shape, 3)
    skew = cross(identity, turn[..., None, :])
    angle = (turn.square().sum(dim=-1) + 1e-12).sqrt()[..., None, None] / math.pi
    return identity + angle.sinc() * skew + 0.5 * (angle / 2).sinc().square() * (skew @ skew)


def rotation_matrix_of(quats: Float[Tensor, "*B 4"]) -> Float[Tensor, "*B 3 3"]:
    """Of quaternions with w first and any length."""
    w, axis = torch.nn.functional.normalize(quats, dim=-1).split([1, 3], dim=-1)
    identity = torch.eye(3, dtype=quats.dtype, device=quats.device).expand(*axis.shape, 3)
    skew = cross(identity, axis[..., None, :])
    return identity + 2 * (w[..., None] * skew + skew @ skew)


def rotate(rotation: Float[Tensor, "*#B 3 3"], vector: Float[Tensor, "*#B 3"]) -> Float[Tensor, "*B 3"]:
    return (rotation * vector[..., None, :]).sum(dim=-1)


@dataclass(frozen=True)
class Motion:
    """All in the world frame. A point of the body at x moves at linear + angular × (x − position)."""

    rotation: Float[Tensor, "*B 3 3"]
    position: Float[Tensor, "*B 3"]
    linear: Float[Tensor, "*B 3"]
    angular: Float[Tensor, "*B 3"]

    @staticmethod
    def at_rest(world_from_body: Float[Tensor, "*B 4 4"]) -> "Motion":
        position = world_from_body[..., :3, 3]
        return Motion(world_from_body[..., :3, :3], position, torch.zeros_like(position), torch.zeros_like(position))

    def matrix(self) -> Float[Tensor, "*B 4 4"]:
        top = torch.cat([self.rotation, self.position[..., None]], dim=-1)
        return torch.cat([top, torch.eye(4, device=top.device)[3:].expand(*top.shape[:-2], 1, 4)], dim=-2)

    def nudged(self, change: Float[Tensor, "*B 6"]) -> "Motion":
        """Shifted by the first three values, and turned about its own origin by the last three."""
        rotation = rotation_matrix(change[..., 3:]) @ self.rotation
        return Motion(rotation, self.position + change[..., :3], self.linear, self.angular)

    def sped(self, change: Float[Tensor, "*B 6"]) -> "Motion":
        """With three values added to each velocity."""
        return Motion(self.rotation, self.position, self.linear + change[..., :3], self.angular + change[..., 3:])

    def after(self, seconds: Float[Tensor, ""] | float) -> "Motion":
        return self.nudged(torch.cat([self.linear, self.angular], dim=-1) * seconds)

    def carrying(self, mounting: "Motion") -> "Motion":
        """The motion of something fixed to this body, given its pose in the body's frame."""
        arm = rotate(self.rotation, mounting.position)
        linear = self.linear + cross(self.angular, arm)
        return Motion(self.rotation @ mounting.rotation, self.position + arm, linear, self.angular)

    def seen_from(self, sensor: "Motion", present: Bool[Tensor, " B"], moving: bool) -> Bodies:
        """These bodies in a sensor's frame. Unless `moving`, everything stands still for the length of a capture."""
        back = sensor.rotation.T
        position, spin = rotate(back, self.position - sensor.position), rotate(back, self.angular)
        linear = rotate(back, self.linear - sensor.linear) - cross(spin, position)
        angular = spin - rotate(back, sensor.angular)
        pose = Motion(back @ self.rotation, position, linear, angular).matrix()
        return Bodies(pose, linear * moving, angular * moving, present)
