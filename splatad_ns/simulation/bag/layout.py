"""Which topics and frames a bag has: those of the bag that the scene came from, or else names like Autoware's."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from splatad_ns.drive.ros_names import RosNames, RosSensor
from splatad_ns.geometry import Pose
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.sensors.camera import LEVEL_FROM_OPTICAL
from splatad_ns.simulation.bag.images import can_encode
from splatad_ns.simulation.simulator import Simulator

CLOCK, TF, TF_STATIC = "/clock", "/tf", "/tf_static"
BOXES, MARKERS, LEGEND = "/splatad/boxes", "/splatad/markers", "/splatad/instance_names"
LONGEST_TOKEN = 100
"""Characters of a sensor's name that go into a topic's, which may have 247."""


@dataclass(frozen=True, eq=False)
class Outlet:
    """Where a sensor's messages go, and in what form."""

    topic: str
    frame: str
    labels: str
    """The namespace of its labels' topics."""
    info_topic: str = ""
    depth_topic: str = ""
    encoding: str = "rgb8"
    compression: str | None = None


@dataclass(frozen=True, eq=False)
class Layout:
    world_frame: str
    ego_frame: str
    pose_topic: str | None
    outlets: dict[str, Outlet]
    """By the sensor's name."""
    mountings: dict[str, Pose]
    """`ego_from_frame`, by the name of each frame that is fixed to the vehicle, its own included."""


class _Names:
    """Hands out names, of which no two are the same."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)

    def new(self, wish: str) -> str:
        """The wish if it is free, or else with a number after it."""
        name = next(name for n in count(1) if (name := wish if n == 1 else f"{wish}_{n}") not in self._taken)
        self._taken.add(name)
        return name


def layout_of(simulator: Simulator, sensors: Sequence[Camera | Lidar]) -> Layout:
    """Names these sensors' topics and frames. It warns of whatever it cannot keep of the scene's own bag."""
    source = simulator.recording.ros_names or RosNames()
    world, ego = source.world_frame.lstrip("/"), source.ego_frame.lstrip("/")
    kept = {each.name: source.sensors[each.name] for each in sensors if _is_from_bag(simulator, source, each)}
    tokens = _tokens([*simulator.cameras, *simulator.lidars], [sensor.name for sensor in sensors])
    topics = _Names([CLOCK, TF, TF_STATIC, BOXES, MARKERS, LEGEND])
    frames = _Names([world, ego, *(each.frame.lstrip("/") for each in source.sensors.values())])
    mountings, outlets = {ego: np.eye(4)}, {}

    def topic(wish: str, is_kept: bool) -> str:
        name = topics.new(_topic(wish))
        if is_kept and name.lstrip("/") != wish.lstrip("/"):
            _warn(f"The topic {wish} is written as {name}, since ROS 2 forbids its name or another topic has it.")
        return name

    def frame(sensor: Camera | Lidar, own: RosSensor | None) -> str:
        is_camera, mounting = isinstance(sensor, Camera), sensor.ego_from_sensor
        name = own.frame.lstrip("/") if own else ""
        if own and is_camera and not own.optical:
            mounting = mounting @ LEVEL_FROM_OPTICAL.T
        # Points can be given in any frame on the vehicle, but an image only in its camera's.
        is_elsewhere = is_camera and not np.allclose(mountings.get(name, mounting), mounting, atol=1e-6)
        if name in ("", world) or is_elsewhere:
            is_optical = is_camera and (own is None or own.optical)
            before, name = name, frames.new(f"{tokens[sensor.name]}_{'optical_' if is_optical else ''}link")
            if before:
                _warn(f"{sensor.name} is given the frame {name}, since its recorded frame {before} lies elsewhere.")
        mountings.setdefault(name, mounting)
        return name

    pose_topic = topic(source.pose_topic, True) if source.pose_topic else None
    for sensor in sorted(sensors, key=lambda each: (each.name not in kept, isinstance(each, Lidar))):
        own, token = kept.get(sensor.name), tokens[sensor.name]
        labels = f"/splatad/labels/{token}"
        if isinstance(sensor, Lidar):
            cloud = topic(own.topic if own else f"/sensing/lidar/{token}/pointcloud_raw_ex", bool(own))
            outlets[sensor.name] = Outlet(cloud, frame(sensor, own), labels)
            continue
        image = topic(own.topic if own else f"/sensing/camera/{token}/image_raw", bool(own))
        namespace = image.removesuffix("/compressed").rpartition("/")[0]
        info = topic((own.info_topic if own else None) or f"{namespace}/camera_info", bool(own))
        depth = topic(f"{namespace}/{'range' if sensor.lens.is_radial else 'depth'}", False)
        form = (_encoding(sensor, own), own.compression) if own else ("rgb8", None)
        outlets[sensor.name] = Outlet(image, frame(sensor, own), labels, info, depth, *form)
    return Layout(world, ego, pose_topic, outlets, mountings)


def _is_from_bag(simulator: Simulator, source: RosNames, sensor: Camera | Lidar) -> bool:
    recorded = simulator.cameras if isinstance(sensor, Camera) else simulator.lidars
    return sensor.name in recorded and sensor.name in source.sensors


def _encoding(camera: Camera, own: RosSensor) -> str:
    if can_encode(own.encoding, camera.width):
        return own.encoding
    _warn(f"{camera.name} is written as rgb8: images {camera.width} pixels wide cannot be encoded as {own.encoding}.")
    return "rgb8"


def _tokens(recorded: Sequence[str], others: Sequence[str]) -> dict[str, str]:
    """A part of a topic's name for each sensor. A recorded one has the same, whichever others are rendered."""
    names, tokens = _Names(), {}
    for group in (recorded, others):
        for name in sorted(group, key=lambda name: _token(name) != name):
            if name not in tokens:
                tokens[name] = names.new(_token(name[:LONGEST_TOKEN]))
    return tokens


def _token(text: str) -> str:
    """ROS 2 allows ASCII letters, digits and single underscores, and no digit first."""
    words = re.findall(r"[A-Za-z0-9]+", text)
    return "_".join(words if words and words[0][0].isalpha() else ["sensor", *words])


def _topic(name: str) -> str:
    """An absolute name. ROS 1 allowed more than ROS 2 does."""
    parts = [part for part in name.split("/") if part]
    is_allowed = re.compile(r"(?!.*__)[A-Za-z_][A-Za-z0-9_]*").fullmatch
    return "/" + "/".join(part if is_allowed(part) else _token(part) for part in parts)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)
