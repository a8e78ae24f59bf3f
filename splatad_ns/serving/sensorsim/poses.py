"""The protocol's poses, and the motion between the two that each thing has in a frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float32, Float64
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from splatad_ns.errors import InputError
from splatad_ns.geometry import Poses, rigid
from splatad_ns.serving.sensorsim.messages import Message, proto
from splatad_ns.serving.world import check_near


@dataclass(frozen=True)
class Moves:
    """Bodies that each move and turn at a constant rate during a frame. All is in the world's frame."""

    starts: Float64[np.ndarray, "N 4 4"]
    shifts: Float64[np.ndarray, "N 3"]
    turns: Float64[np.ndarray, "N 3"]
    """Rotation vectors."""

    @staticmethod
    def of(name: str, pairs: Sequence[Message]) -> "Moves":
        """From one or more `PosePair`s, which errors call by this name."""
        values = np.array([[_numbers(pair.start_pose), _numbers(pair.end_pose)] for pair in pairs])
        if not np.isfinite(values).all() or np.abs(np.linalg.norm(values[..., 3:], axis=-1) - 1).max() > 0.01:
            raise InputError(f"{name} needs a start_pose and an end_pose, each finite and with a unit quaternion.")
        first, last = (Rotation.from_quat(values[:, side, 3:]) for side in (0, 1))
        check_near(name, values[..., :3])
        shifts, turns = values[:, 1, :3] - values[:, 0, :3], (last * first.inv()).as_rotvec()
        return Moves(rigid(first, values[:, 0, :3]), shifts, turns)

    def at(self, shares: ArrayLike) -> Float64[np.ndarray, "N 4 4"]:
        """The poses after a share of the frame, which is one for all bodies or one for each."""
        shares = np.reshape(shares, (-1, 1))
        poses = rigid(Rotation.from_rotvec(shares * self.turns)) @ self.starts
        poses[:, :3, 3] = self.starts[:, :3, 3] + shares * self.shifts
        return poses


def seen_from_end(
    points: Float32[np.ndarray, "R 3"], shares: Float32[np.ndarray, " R"], sensor: Moves
) -> Float32[np.ndarray, "R 3"]:
    """Motion compensation: takes points from the frames that one sensor had after these shares of its move, to the
    frame that it has at the end. All turns share an axis, which saves making a pose for each point."""
    end_from_world = sensor.at(1)[0, :3, :3].T
    shift, turn = end_from_world @ sensor.shifts[0], end_from_world @ sensor.turns[0]
    angle, early = float(np.linalg.norm(turn)), shares - np.float32(1)
    crossing = np.cross(np.eye(3), turn / (angle or 1)).astype(np.float32)
    aside = crossing @ points.T
    turned = points.T + np.sin(angle * early) * aside + (1 - np.cos(angle * early)) * (crossing @ aside)
    return (turned + shift.astype(np.float32)[:, None] * early).T


def pose_messages(poses: Poses) -> list[Message]:
    """A `Pose` for each of several matrices."""
    places, quats = poses[:, :3, 3].tolist(), Rotation.from_matrix(poses[:, :3, :3]).as_quat().tolist()
    return [
        proto.Pose(vec=dict(zip("xyz", place, strict=True)), quat=dict(zip("xyzw", quat, strict=True)))
        for place, quat in zip(places, quats, strict=True)
    ]


def trajectory_message(microseconds: Sequence[int], poses: Poses) -> Message:
    """A `Trajectory`, without the times before 0, which the protocol cannot hold."""
    timed = dict(zip(microseconds, pose_messages(poses), strict=True))
    return proto.Trajectory(poses=[{"pose": pose, "timestamp_us": time} for time, pose in timed.items() if time >= 0])


def _numbers(pose: Message) -> tuple[float, ...]:
    place, quat = pose.vec, pose.quat
    return place.x, place.y, place.z, quat.x, quat.y, quat.z, quat.w
