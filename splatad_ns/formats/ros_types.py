"""The message types of ROS 2 that are read and written. It needs the extra named bags."""

from rosbags.typesys import Stores, get_types_from_msg, get_typestore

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

LIVOX = {
    "CustomPoint": "uint32 offset_time; float32 x; float32 y; float32 z; uint8 reflectivity; uint8 tag; uint8 line",
    "CustomMsg": "std_msgs/Header header; uint64 timebase; uint32 point_num; uint8 lidar_id; uint8[3] rsvd; "
    "CustomPoint[] points",
}
PACKAGES = {"vision_msgs": VISION_MSGS, "livox_ros_driver2": LIVOX, "livox_interfaces": LIVOX}
"""The fields of the types that rosbags does not know. Those of vision_msgs are of its version 4."""

TYPES = get_typestore(Stores.ROS2_HUMBLE)
for _package, _types in PACKAGES.items():
    for _name, _fields in _types.items():
        TYPES.register(get_types_from_msg(_fields.replace("; ", "\n"), f"{_package}/msg/{_name}"))
