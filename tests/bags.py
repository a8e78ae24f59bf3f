"""A log as the messages that a ROS rig would record, and those as a bag of any kind.

A message is `(topic, type, receive time, fields)`, with its fields as plain nested dicts.
"""

import io
import pickle
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

SYSTEM_PYTHON = "/usr/bin/python3"
LATENCY = 0.07
DATATYPES = {"i1": 1, "u1": 2, "i2": 3, "u2": 4, "i4": 5, "u4": 6, "f4": 7, "f8": 8}
TF, ODOMETRY, INFO = "tf2_msgs/msg/TFMessage", "nav_msgs/msg/Odometry", "sensor_msgs/msg/CameraInfo"
IMAGE, COMPRESSED, CLOUD = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "PointCloud2"))
LIVOX, BOXES = "livox_ros_driver2/msg/CustomMsg", "vision_msgs/msg/Detection3DArray"
DEFINITIONS = {
    TF: "geometry_msgs/TransformStamped[] transforms",
    "livox_ros_driver2/msg/CustomPoint": "uint32 offset_time;float32 x;float32 y;float32 z;uint8 reflectivity;"
    "uint8 tag;uint8 line",
    LIVOX: "std_msgs/Header header;uint64 timebase;uint32 point_num;uint8 lidar_id;uint8[3] rsvd;CustomPoint[] points",
    "vision_msgs/msg/ObjectHypothesis": "string class_id;float64 score",
    "vision_msgs/msg/ObjectHypothesisWithPose": "ObjectHypothesis hypothesis;geometry_msgs/PoseWithCovariance pose",
    "vision_msgs/msg/BoundingBox3D": "geometry_msgs/Pose center;geometry_msgs/Vector3 size",
    "vision_msgs/msg/Detection3D": "std_msgs/Header header;ObjectHypothesisWithPose[] results;"
    "BoundingBox3D bbox;string id",
    BOXES: "std_msgs/Header header;Detection3D[] detections",
}


def header(stamp, frame):
    return {"stamp": dict(zip(("sec", "nanosec"), divmod(int(stamp), 10**9), strict=True)), "frame_id": frame}


def stamp_of(fields):
    return fields["header"]["stamp"]["sec"] * 10**9 + fields["header"]["stamp"]["nanosec"]


def pose_fields(matrix, names=("position", "orientation")):
    parts = matrix[:3, 3].tolist(), Rotation.from_matrix(matrix[:3, :3]).as_quat().tolist()
    return {name: dict(zip("xyzw", part, strict=False)) for name, part in zip(names, parts, strict=True)}


def transform(stamp, parent, child, matrix):
    fields = pose_fields(matrix, ("translation", "rotation"))
    return {"header": header(stamp, parent), "child_frame_id": child, "transform": fields}


def cloud(stamp, frame, columns, point_step=None, height=1):
    """`columns` maps each name to its offset, its type and its values."""
    offsets, kinds, values = zip(*columns.values(), strict=True)
    step = point_step or offsets[-1] + int(kinds[-1][-1])
    table = np.zeros(len(values[0]), {"names": list(columns), "formats": kinds, "offsets": offsets, "itemsize": step})
    for name, column in zip(columns, values, strict=True):
        table[name] = column
    fields = [{"name": n, "offset": o, "datatype": DATATYPES[k[-2:]], "count": 1} for n, (o, k, _) in columns.items()]
    width = len(table) // height
    size = {"height": height, "width": width, "point_step": step, "row_step": step * width}
    big = kinds[0].startswith(">")
    return {"header": header(stamp, frame), "fields": fields, "data": table.tobytes(), "is_bigendian": big, **size}


def xyz(sweep, kind="f4"):
    return {
        axis: (4 * place, kind, values)
        for place, (axis, values) in enumerate(zip("xyz", sweep.points().T, strict=True))
    }


def velodyne(sweep, middle, frame):
    """Stamped by the last packet, so that the times are negative."""
    s = sweep.take(sweep.returned)
    last = float(sweep.times.max())
    more = {
        "intensity": (16, "f4", s.intensities * 255),
        "ring": (20, "u2", s.rings),
        "time": (24, "f4", s.times - last),
    }
    return CLOUD, cloud(middle + round(last * 1e9), frame, xyz(s) | more, 32)


def raw_image(pixels):
    height, width, _ = pixels.shape
    return IMAGE, {
        "height": height,
        "width": width,
        "encoding": "bgr8",
        "step": 3 * width,
        "data": pixels[..., ::-1].tobytes(),
    }


def png_image(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG", compress_level=1)
    return COMPRESSED, {"format": "rgb8; png compressed bgr8", "data": file.getvalue()}


def camera_info(camera):
    (fx, fy, cx, cy), lens = camera.opencv_intrinsics.values(), camera.distortion
    return {
        "width": camera.width,
        "height": camera.height,
        "distortion_model": "equidistant" if lens and lens.model == "fisheye" else "plumb_bob",
        "d": list(lens.coefficients) if lens else [0.0] * 5,
        "k": [fx, 0, cx, 0, fy, cy, 0, 0, 1],
        "r": np.eye(3).ravel().tolist(),
        "p": [fx, 0, cx, 0, 0, fy, cy, 0, 0, 0, 1, 0],
    }


class Recording:
    """The messages of a log, for tests to alter before they are written."""

    def __init__(self, log, poses="/tf", boxes=False, sweep_as=velodyne, image_as=raw_image):
        self.log, self.messages = log, []
        start = self.stamp(min(log.span[0], log.ego.times[0]))
        mounted = [transform(0, "base_link", self.frame(each), each.ego_from_sensor) for each in log.sensors]
        self.add("/tf_static", TF, {"transforms": mounted}, start)
        for time, pose in zip(log.ego.times, self.in_map(log.ego.world_from_body), strict=True):
            stamp = self.stamp(time)
            if poses == "/tf":
                self.add(poses, TF, {"transforms": [transform(stamp, "map", "base_link", pose)]}, stamp)
            elif poses:
                fields = {
                    "header": header(stamp, "map"),
                    "child_frame_id": "base_link",
                    "pose": {"pose": pose_fields(pose)},
                }
                self.add(poses, ODOMETRY, fields)
        for image in log.images:
            kind, fields = image_as(image.load())
            dated, base = (
                {"header": header(self.stamp(image.time), self.frame(image.sensor))},
                f"/camera/{image.sensor.name}",
            )
            self.add(f"{base}/image_raw{'/compressed' * (kind == COMPRESSED)}", kind, fields | dated)
            self.add(f"{base}/camera_info", INFO, camera_info(image.sensor) | dated)
        for sweep in log.sweeps:
            message = sweep_as(sweep.load(), self.stamp(sweep.time), self.frame(sweep.sensor))
            self.add(f"/lidar/{sweep.sensor.name}/points", *message)
        for track in log.tracks if boxes else ():
            for time, pose in zip(track.trajectory.times, self.in_map(track.trajectory.world_from_body), strict=True):
                box = {"center": pose_fields(pose), "size": dict(zip("xyz", track.size, strict=True))}
                found = {
                    "id": track.id,
                    "bbox": box,
                    "results": [{"hypothesis": {"class_id": track.label, "score": 1}}],
                }
                self.add("/boxes", BOXES, {"header": header(self.stamp(time), "map"), "detections": [found]})

    def frame(self, sensor):
        return sensor.name + "_optical" * (sensor in self.log.cameras)

    def stamp(self, time):
        return self.log.origin.time_ns + round(time * 1e9)

    def in_map(self, poses):
        poses = poses.copy()
        poses[:, :3, 3] += self.log.origin.position
        return poses

    def add(self, topic, kind, fields, stamp=None):
        received = (stamp_of(fields) if stamp is None else stamp) + round(LATENCY * 1e9)
        self.messages.append((topic, kind, received, fields))

    def on(self, topic):
        """The fields of the messages whose topics contain these letters."""
        return [fields for name, _, _, fields in self.messages if topic in name]

    def drop(self, topic):
        self.messages = [message for message in self.messages if topic not in message[0]]

    def copy(self, topic, new, **changes):
        self.messages += [
            (new, kind, at, fields | changes) for name, kind, at, fields in self.messages if name == topic
        ]

    def write(self, path):
        """A ROS 1 bag, or a ROS 2 folder of the storage that the suffix names. Returns the bag's file."""
        is_ros1, types = path.suffix == ".bag", _types(path.suffix == ".bag")
        storage = rosbag2.StoragePlugin.MCAP if path.suffix == ".mcap" else rosbag2.StoragePlugin.SQLITE3
        writer = (
            rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path.with_suffix(""), version=9, storage_plugin=storage)
        )
        serialise, connections = types.serialize_ros1 if is_ros1 else types.serialize_cdr, {}
        with writer:
            for topic, kind, received, fields in self.in_order():
                if topic not in connections:
                    connections[topic] = writer.add_connection(topic, kind, typestore=types)
                writer.write(connections[topic], received, serialise(_made(types, kind, fields), kind))
        return path if is_ros1 else next(path.with_suffix("").glob(f"*{path.suffix}"))

    def write_with_ros(self, path):
        script = Path(__file__).with_name("ros_own_writer.py")
        subprocess.run([SYSTEM_PYTHON, "-I", script, path], input=pickle.dumps(self.in_order()), check=True)
        return path

    def in_order(self):
        return sorted(self.messages, key=lambda message: message[2])


@cache
def has_ros():
    command = [SYSTEM_PYTHON, "-I", "-c", "import rosbag, nav_msgs.msg, sensor_msgs.msg, tf2_msgs.msg"]
    return Path(SYSTEM_PYTHON).exists() and subprocess.run(command, capture_output=True).returncode == 0


@cache
def _types(is_ros1):
    types = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    for name, text in DEFINITIONS.items():
        if name not in types.fielddefs:
            types.register(get_types_from_msg(text.replace(";", "\n"), name))
    return types


def _made(types, kind, fields):
    """A field that is left out is zero or empty."""
    values = {name: _value(types, node, fields.get(name.lower())) for name, node in types.fielddefs[kind][1]}
    return types.types[kind](**values)


def _value(types, node, value):
    kind, detail = node
    if kind == Nodetype.NAME:
        return _made(types, detail, value or {})
    if kind == Nodetype.BASE:
        return value or ("" if detail[0] == "string" else 0)
    (inner_kind, inner), length = detail
    if inner_kind == Nodetype.NAME:
        return [_made(types, inner, each) for each in value or ()]
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    return np.array([0] * length if value is None else value, inner[0])
