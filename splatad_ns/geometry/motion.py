"""Rotations, and where a rigid body is and how it moves at one instant. All is differentiable."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.linalg import cross


def rotvec_to_matrix(rotvec: Float[Tensor, "*B 3"]) -> Float[Tensor, "*B 3 3"]:
    """Rodrigues' formula, in a form whose gradient holds at zero."""
    identity = torch.eye(3, dtype=rotvec.dtype, device=rotvec.device).expand(*rotvec.shape, 3)
    skew = cross(identity, rotvec[..., None, :])
    angle = (rotvec.square().sum(dim=-1) + 1e-12).sqrt()[..., None, None] / math.pi
    return identity + angle.sinc() * skew + 0.5 * (angle / 2).sinc().square() * (skew @ skew)


def quaternion_to_matrix(quats: Float[Tensor, "*B 4"]) -> Float[Tensor, "*B 3 3"]:
    """The rotations of quaternions with w first and any length."""
    w, axis = torch.nn.functional.normalize(quats, dim=-1).split([1, 3], dim=-1)
    identity = torch.eye(3, dtype=quats.dtype, device=quats.device).expand(*axis.shape, 3)
    skew = cross(identity, axis[..., None, :])
    return identity + 2 * (w[..., None] * skew + skew @ skew)


def quaternion_product(a: Float[Tensor, "N 4"], b: Float[Tensor, "N 4"]) -> Float[Tensor, "N 4"]:
    """The rotation b followed by a, all as quaternions with w first."""
    (s, u), (t, v) = a.split([1, 3], dim=1), b.split([1, 3], dim=1)
    return torch.cat([s * t - (u * v).sum(dim=1, keepdim=True), s * v + t * u + cross(u, v)], dim=1)


def rotate(rotation: Float[Tensor, "*#B 3 3"], vector: Float[Tensor, "*#B 3"]) -> Float[Tensor, "*B 3"]:
    """Applies one rotation to all vectors, or one to each."""
    return (rotation * vector[..., None, :]).sum(dim=-1)


@dataclass(frozen=True)
class Motion:
    """Poses and velocities in the world's frame. A body's point at x moves at linear + angular × (x − position)."""

    rotation: Float[Tensor, "*B 3 3"]
    position: Float[Tensor, "*B 3"]
    linear: Float[Tensor, "*B 3"]
    angular: Float[Tensor, "*B 3"]

    @staticmethod
    def at_rest(world_from_body: Float[Tensor, "*B 4 4"]) -> "Motion":
        """Bodies that stand still at these poses."""
        position = world_from_body[..., :3, 3]
        return Motion(world_from_body[..., :3, :3], position, torch.zeros_like(position), torch.zeros_like(position))

    @staticmethod
    def of(poses: Float[np.ndarray, "*B 4 4"], velocities: Float[np.ndarray, "*B 6"], device: torch.device) -> "Motion":
        """Takes poses, and linear and angular velocities, to a device in one copy."""
        columns = [poses[..., :3, :], velocities[..., :3, None], velocities[..., 3:, None]]
        table = torch.from_numpy(np.concatenate(columns, axis=-1, dtype=np.float32)).to(device, non_blocking=True)
        return Motion(table[..., :3], *table[..., 3:].unbind(dim=-1))

    def matrix(self) -> Float[Tensor, "*B 4 4"]:
        """The poses as 4×4 matrices."""
        top = torch.cat([self.rotation, self.position[..., None]], dim=-1)
        return torch.cat([top, torch.eye(4, device=top.device)[3:].expand(*top.shape[:-2], 1, 4)], dim=-2)

    def poses(self) -> Float[np.ndarray, "*B 4 4"]:
        """The poses as float64 matrices on the host. This waits for the device."""
        return on_host(self.matrix()).numpy()

    def retract(self, change: Float[Tensor, "*B 6"]) -> "Motion":
        """Adds a translation to each pose, and rotates it about its own origin by a rotation vector."""
        rotation = rotvec_to_matrix(change[..., 3:]) @ self.rotation
        return Motion(rotation, self.position + change[..., :3], self.linear, self.angular)

    def add_velocity(self, change: Float[Tensor, "*B 6"]) -> "Motion":
        """Adds a linear and an angular velocity."""
        return Motion(self.rotation, self.position, self.linear + change[..., :3], self.angular + change[..., 3:])

    def after(self, seconds: Float[Tensor, ""] | float) -> "Motion":
        """The motion a short time later, at constant velocities."""
        return self.retract(torch.cat([self.linear, self.angular], dim=-1) * seconds)

    def compose(self, extrinsics: "Motion") -> "Motion":
        """The motion of something fixed to this body, given its pose in the body's frame."""
        arm = rotate(self.rotation, extrinsics.position)
        linear = self.linear + cross(self.angular, arm)
        return Motion(self.rotation @ extrinsics.rotation, self.position + arm, linear, self.angular)

    def seen_from(self, sensor: "Motion") -> tuple[Float[Tensor, "B 4 4"], Float[Tensor, "B 3"], Float[Tensor, "B 3"]]:
        """The bodies' poses in a sensor's frame, and the velocities with which a body's point at q in that frame moves
        at linear + angular × q."""
        back = sensor.rotation.T
        position, spin = rotate(back, self.position - sensor.position), rotate(back, self.angular)
        linear = rotate(back, self.linear - sensor.linear) - cross(spin, position)
        angular = spin - rotate(back, sensor.angular)
        return Motion(back @ self.rotation, position, linear, angular).matrix(), linear, angular


def on_host(values: Tensor) -> Tensor:
    """Learned values in float64 on the CPU, without gradients."""
    return values.detach().cpu().double()


def retracted(poses: Float[np.ndarray, "*B 4 4"], changes: Float[Tensor, "*B 6"]) -> Float[np.ndarray, "*B 4 4"]:
    """`Motion.retract` for poses on the host, in float64."""
    return Motion.at_rest(torch.tensor(poses, dtype=torch.float64)).retract(on_host(changes)).poses()
