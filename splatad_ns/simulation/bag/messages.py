"""The parts that most of ROS 2's messages share."""

from typing import Any, NamedTuple

from scipy.spatial.transform import Rotation

from splatad_ns.formats.ros_types import TYPES
from splatad_ns.geometry import Poses


class Message(NamedTuple):
    """As a bag stores it."""

    topic: str
    kind: str
    """The name of its type."""
    data: bytes | memoryview

    @staticmethod
    def of(topic: str, content: Any) -> "Message":
        """Serialises what `make` gave."""
        return Message(topic, content.__msgtype__, TYPES.serialize_cdr(content, content.__msgtype__))


def make(kind: str, /, *values: Any, **fields: Any) -> Any:
    """A message of a type such as `std_msgs/Header`."""
    return TYPES.types[kind.replace("/", "/msg/")](*values, **fields)


def time_of(stamp: int) -> Any:
    """From nanoseconds."""
    return make("builtin_interfaces/Time", *divmod(stamp, 10**9))


def header_of(stamp: int, frame: str) -> Any:
    """From nanoseconds, and the name of a frame."""
    return make("std_msgs/Header", time_of(stamp), frame)


def poses_of(matrices: Poses) -> list[Any]:
    """A `Pose` for each of these matrices."""
    matrices = matrices.reshape(-1, 4, 4)
    quaternions = Rotation.from_matrix(matrices[:, :3, :3]).as_quat(canonical=True).tolist() if len(matrices) else []
    return [
        make("geometry_msgs/Pose", make("geometry_msgs/Point", *position), make("geometry_msgs/Quaternion", *xyzw))
        for position, xyzw in zip(matrices[:, :3, 3].tolist(), quaternions, strict=True)
    ]
