"""One pass through a bag, which keeps its poses, lenses and boxes, and where each image and cloud is."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64, Int64

from splatad_ns.dataparsers.bag import clouds, images
from splatad_ns.dataparsers.bag.storage import NANOSECONDS, Message, Storage, frame_name, stamp_of
from splatad_ns.drive.limits import check_frames
from splatad_ns.drive.trajectory import from_quaternions
from splatad_ns.geometry import Poses

CAMERA_TYPES = (images.RAW, images.COMPRESSED)
LIDAR_TYPES = (clouds.CLOUD, *clouds.LIVOX)
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
TF_TYPES = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
ODOMETRY_TYPE = "nav_msgs/msg/Odometry"
POSE_TYPES = (ODOMETRY_TYPE, "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/PoseWithCovarianceStamped")
BOX_TYPE = "vision_msgs/msg/Detection3DArray"
MARGIN = 2 * NANOSECONDS
"""Poses are read this far beyond the wanted part of a bag."""


class Record(NamedTuple):
    """One image or cloud. Times are nanoseconds."""

    received: int
    stamp: int
    size: tuple[int, ...]
    """Its width and height, or its number of points."""


@dataclass
class Stream:
    """A camera's or a lidar's topic."""

    topic: str
    is_camera: bool
    frame: str = ""
    records: list[Record] = field(default_factory=list)
    kind: images.Kind = field(default_factory=images.Kind)
    fields: tuple[str, ...] = ()
    """Of a lidar's points."""
    damaged: list[str] = field(default_factory=list)
    """What is wrong with each message that is not among the records."""


@dataclass
class Link:
    """The poses of one frame in another, from tf or from a topic of poses."""

    topic: str
    parent: str
    child: str
    """Empty if the messages do not say."""
    _times: array = field(default_factory=lambda: array("q"))
    _values: array = field(default_factory=lambda: array("d"))

    def add(self, received: int, stamp: int, position: Message, rotation: Message) -> None:
        """Keeps a pose, unless it is none: filters publish zeros or NaN until they have begun."""
        values = numbers_of(position, rotation)
        if abs(sum(value * value for value in values[3:]) - 1) < 0.01 and abs(sum(values[:3])) < np.inf:
            self._times.extend((received, stamp))
            self._values.extend(values)

    @property
    def times(self) -> Int64[np.ndarray, "T 2"]:
        """When each pose was received, and its stamp."""
        return np.array(self._times).reshape(-1, 2)

    @property
    def poses(self) -> Poses:
        values: Float64[np.ndarray, "T 7"] = np.array(self._values).reshape(-1, 7)
        return from_quaternions(values[:, 3:], values[:, :3])


class Box(NamedTuple):
    id: str
    label: str
    frame: str
    received: int
    stamp: int
    size: tuple[float, float, float]
    pose: tuple[float, ...]
    """As `numbers_of` gives it."""


class Survey:
    """What a bag holds. Of cameras and lidars, only the `sensors` are looked at."""

    def __init__(self, storage: Storage, sensors: Collection[str]) -> None:
        self._storage, types, (start, stop) = storage, storage.types, storage.window
        self.streams = {topic: Stream(topic, types[topic] in CAMERA_TYPES) for topic in sorted(sensors)}
        self.infos: dict[str, Message] = {}
        """The first `CameraInfo` of each topic."""
        self.boxes: dict[str, list[Box]] = defaultdict(list)
        self._links: dict[tuple[str, str, str], Link] = {}

        # These are sent once, so they may lie anywhere.
        static = [topic for topic in types if types[topic] in TF_TYPES and is_static(topic)]
        for topic, received, message in storage.messages(static):
            if message:
                self._add_poses(topic, received, message)
        for topic in (topic for topic in types if types[topic] == INFO_TYPE):
            if info := next((message for *_, message in storage.messages([topic]) if message), None):
                self.infos[topic] = info

        others = [t for t in types if types[t] in (*TF_TYPES, *POSE_TYPES, BOX_TYPE)]
        wanted = {*self.streams, *others} - set(static)
        for topic, received, message in storage.messages(wanted, max(start - MARGIN, 0), stop + MARGIN):
            if topic in self.streams:
                if start <= received < stop:
                    self._add_capture(self.streams[topic], received, message)
            elif message and types[topic] == BOX_TYPE:
                self.boxes[topic] += _boxes(received, message)
            elif message:
                self._add_poses(topic, received, message)

    def links(self, types: Collection[str]) -> list[Link]:
        """Those from topics of these types."""
        return [link for link in self._links.values() if self._storage.types[link.topic] in types and len(link.times)]

    def _add_capture(self, stream: Stream, received: int, message: Message) -> None:
        place = f"{self._storage.path}: {stream.topic}"
        try:
            if message is None:
                raise ValueError("its bytes do not fit its type")
            if not stream.records:
                stream.frame = frame_name(message.header.frame_id)
                if stream.is_camera:
                    stream.kind = images.kind_of(message)
                else:
                    stream.fields = tuple(clouds.columns_of(message))
            if not stream.is_camera:
                size: tuple[int, ...] = (clouds.count_of(message),)
            else:
                size = () if stream.kind.obstacle or stream.kind.is_depth else images.size_of(message)
        except Exception as error:  # as in `reading`
            stream.damaged.append(f"at {self._storage.seconds_in(received):.2f} s: {' '.join(str(error).split())}")
            return
        stream.records.append(Record(received, stamp_of(message), size))
        if len(stream.records) % 1000 == 1:
            check_frames(place, len(stream.records))

    def _add_poses(self, topic: str, received: int, message: Message) -> None:
        if self._storage.types[topic] in TF_TYPES:
            poses = [(each, each.transform.translation, each.transform.rotation) for each in message.transforms]
        else:
            pose = getattr(message.pose, "pose", message.pose)  # past any covariance
            poses = [(message, pose.position, pose.orientation)]
        for stamped, position, rotation in poses:
            key = topic, frame_name(stamped.header.frame_id), frame_name(getattr(stamped, "child_frame_id", ""))
            if key not in self._links:
                self._links[key] = Link(*key)
            self._links[key].add(received, stamp_of(stamped), position, rotation)


def is_static(topic: str) -> bool:
    """Whether a topic of transforms is `/tf_static`, in any namespace."""
    return topic.endswith("tf_static")


def numbers_of(position: Message, rotation: Message) -> tuple[float, ...]:
    """A position's x, y and z, and a quaternion with w first."""
    return position.x, position.y, position.z, rotation.w, rotation.x, rotation.y, rotation.z


def _boxes(received: int, message: Message) -> Iterator[Box]:
    """Those that have a track id. Before version 4 of vision_msgs, its field and a class's had other names."""
    frame = frame_name(message.header.frame_id)
    for detection in message.detections:
        if name := getattr(detection, "id", "") or getattr(detection, "tracking_id", ""):
            guesses = [getattr(result, "hypothesis", result) for result in detection.results]
            best = max(guesses, key=lambda guess: guess.score, default=None)
            label = str(getattr(best, "class_id", "") or getattr(best, "id", "") or "object")
            size, centre = detection.bbox.size, detection.bbox.center
            pose = numbers_of(centre.position, centre.orientation)
            yield Box(name, label, frame, received, stamp_of(message), (size.x, size.y, size.z), pose)
