"""ROS 2's message types, and the parts that most messages share."""

from typing import Any, NamedTuple

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from splatad_ns.geometry import Poses

VISION_MSGS = {
    "ObjectHypothesis": "string class_id; float64 score",
    "ObjectHypothesisWithPose": "ObjectHypothesis hypothesis; geometry_msgs/PoseWithCovariance pose",
    "BoundingBox3D": "geometry_msgs/Pose center; geometry_msgs/Vector3 size",
    "Detection3D": "std_msgs/Header header; ObjectHypothesisWithPose[] results; BoundingBox3D bbox; string id",
    "Detection3DArray": "std_msgs/Header header; Detection3D[] detections",
    "Point2D": "float64 x; float64 y",
    "Pose2D": "Point2D position; float64 theta",
    "BoundingBox2D": "Pose2D center; float64 size_x; float64 size_y",
    "Detection2D": "std_msgs/Header header; ObjectHypothesisWithPose[] results; BoundingBox2D bbox; string id",
    "Detection2DArray": "std_msgs/Header header; Detection2D[] detections",
    "VisionClass": "uint16 class_id; string class_name",
    "LabelInfo": "std_msgs/Header header; VisionClass[] class_map; float32 threshold",
}
"""The fields of vision_msgs 4, which rosbags does not know."""

TYPES = get_typestore(Stores.ROS2_HUMBLE)
for _name, _fields in VISION_MSGS.items():
    TYPES.register(get_types_from_msg(_fields.replace("; ", "\n"), f"vision_msgs/msg/{_name}"))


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
