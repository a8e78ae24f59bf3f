"""Rotations, and where a rigid body is and how it moves at one instant. All is differentiable."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.linalg import cross

from splatad_ns.geometry.poses import rigid

MOTION_FLOATS = 18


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
    """Poses and velocities in the world's frame. A body's point at x moves at linear + angular × (x − position).
    `kernels/motion.py` combines them."""

    table: Float[Tensor, "*B 18"]
    """The rotation by rows, the position, and the linear and the angular velocity."""

    @staticmethod
    def at_rest(world_from_body: Float[Tensor, "*B 4 4"]) -> "Motion":
        """Bodies that stand still at these poses."""
        still = world_from_body.new_zeros(*world_from_body.shape[:-2], 3)
        return Motion.moving(world_from_body, still, still)

    @staticmethod
    def moving(
        poses: Float[Tensor, "*B 4 4"], linear: Float[Tensor, "*B 3"], angular: Float[Tensor, "*B 3"]
    ) -> "Motion":
        """Bodies at these poses, with these velocities."""
        return Motion(torch.cat([poses[..., :3, :3].flatten(-2), poses[..., :3, 3], linear, angular], dim=-1))

    @staticmethod
    def of(poses: Float[np.ndarray, "*B 4 4"], velocities: Float[np.ndarray, "*B 6"], device: torch.device) -> "Motion":
        """Takes poses, and linear and angular velocities, to a device in one copy."""
        columns = [poses[..., :3, :3].reshape(*poses.shape[:-2], 9), poses[..., :3, 3], velocities]
        return Motion(
            torch.from_numpy(np.concatenate(columns, axis=-1, dtype=np.float32)).to(device, non_blocking=True)
        )

    @property
    def rotation(self) -> Float[Tensor, "*B 3 3"]:
        return self.table[..., :9].unflatten(-1, (3, 3))

    @property
    def position(self) -> Float[Tensor, "*B 3"]:
        return self.table[..., 9:12]

    @property
    def linear(self) -> Float[Tensor, "*B 3"]:
        return self.table[..., 12:15]

    @property
    def angular(self) -> Float[Tensor, "*B 3"]:
        return self.table[..., 15:]

    def matrix(self) -> Float[Tensor, "*B 4 4"]:
        """The poses as 4×4 matrices."""
        top = torch.cat([self.rotation, self.position[..., None]], dim=-1)
        return torch.cat([top, torch.eye(4, device=top.device)[3:].expand(*top.shape[:-2], 1, 4)], dim=-2)

    def poses(self) -> Float[np.ndarray, "*B 4 4"]:
        """The poses as float64 matrices on the host. This waits for the device."""
        return Motion(on_host(self.table)).matrix().numpy()


def on_host(values: Tensor) -> Tensor:
    """Learned values in float64 on the CPU, without gradients."""
    return values.detach().cpu().double()


def retracted(poses: Float[np.ndarray, "*B 4 4"], changes: Float[Tensor, "*B 6"]) -> Float[np.ndarray, "*B 4 4"]:
    """Adds a translation to each pose, and rotates it about its own origin by a rotation vector, in float64."""
    shifts, rotvecs = np.split(on_host(changes).numpy(), 2, axis=-1)
    return rigid(Rotation.from_rotvec(rotvecs) * Rotation.from_matrix(poses[..., :3, :3]), poses[..., :3, 3] + shifts)
