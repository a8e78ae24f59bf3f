"""Which of a bag's topics are its cameras and lidars, and what they are called."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import median

from splatad_ns.dataparsers.bag.lenses import info_topic, is_rectified, lacks_lens, shared_namespaces
from splatad_ns.dataparsers.bag.rig import RigFile
from splatad_ns.dataparsers.bag.storage import Storage
from splatad_ns.dataparsers.bag.survey import CAMERA_TYPES, LIDAR_TYPES, Stream, Survey
from splatad_ns.dataparsers.bag.transforms import Tree
from splatad_ns.drive.drive_json.points import RING_NAMES, TIME_NAMES
from splatad_ns.drive.drive_json.schema import LONGEST_NAME
from splatad_ns.drive.log import LogError

DECODERS = {
    "VelodyneScan": "velodyne_pointcloud's transform node, Nebula, or the Python package velodyne-decoder",
    "PandarScan": "Nebula",
    "UdpFrame": "hesai_ros_driver",
    "PacketMsg": "ouster_ros's os_cloud node",
    "RslidarPacket": "rslidar_sdk",
    "rslidarScan": "rslidar_sdk",
    "RobosenseScan": "Nebula",
    "NebulaPackets": "Nebula",
    "FFMPEGPacket": "ffmpeg_image_transport",
    "CompressedVideo": "foxglove_compressed_video_transport",
}
"""By the name of a type that holds raw packets or video: what turns it into clouds or images."""
FEWEST_POINTS = 1000
"""In a lidar's usual sweep. Radars publish fewer."""
NOT_OF_A_LIDAR = {"rgb", "rgba", "rcs", "doppler"}
"""Fields of the clouds of depth cameras and radars."""
MESSAGE_WORDS = re.compile(r"(image|points|pointcloud|point_cloud|cloud)(_\w*|\d)?")
KIND_WORDS = re.compile(r"sensing|sensors?|cameras?|lidars?")

Reasons = dict[str, str]
"""By topic: why it is left out."""


def sensor_topics(storage: Storage, named: Collection[str]) -> list[str]:
    """The topics to look at: the `named` ones that have images or clouds, or else all that do."""
    topics = [topic for topic, kind in storage.types.items() if kind in (*CAMERA_TYPES, *LIDAR_TYPES)]
    if chosen := [topic for topic in topics if topic in named]:
        return chosen
    for is_camera in (False, True):
        decoded = any((storage.types[topic] in CAMERA_TYPES) == is_camera for topic in topics)
        for topic, kind in storage.types.items():
            if not decoded and (name := kind.rpartition("/")[2]) in DECODERS and is_camera == _is_video(name):
                content, product = ("video", "Image") if is_camera else ("raw packets", "PointCloud2")
                others = " To do without it, name the other sensors with --topics." if topics else ""
                raise LogError(
                    f"{storage.path} has only {content} on {topic} ({kind}). Decode that with {DECODERS[name]}, and "
                    f"record the {product} messages.{others}"
                )
    if not topics:
        held = ", ".join(f"{topic} ({kind})" for topic, kind in sorted(storage.types.items())[:20])
        raise LogError(f"{storage.path} has no images and no point clouds, but {held}. Give a bag of the sensors.")
    return topics


def choose(storage: Storage, survey: Survey, tree: Tree, rig: RigFile, named: Collection[str]) -> list[Stream]:
    """The lidars, the densest first, and then the cameras. Unless they are `named`, each sensor is taken once, by the
    topic that is nearest to what it measured."""
    streams = list(survey.streams.values())
    unusable = {each.topic: reason for each in streams if (reason := _obstacle(each, survey, rig))}
    if fault := next((topic for topic in unusable if topic in named), None):
        raise LogError(f"{storage.path}: {fault} cannot be used, since {unusable[fault]}.")
    usable = [each for each in streams if each.topic not in unusable]
    cameras, lidars = [each for each in usable if each.is_camera], [each for each in usable if not each.is_camera]
    # Training on a lidar alone would be a surprise if the bag has a camera. A lidar's own panoramas have 16 bits.
    lost = [s.topic for s in streams if s.is_camera and not (s.kind.is_depth or s.kind.encoding == "mono16")]
    if (lost and not cameras) or not usable:
        topic = next(iter(lost or unusable))
        others = " To do without it, name the other sensors with --topics." if usable else ""
        raise LogError(f"{storage.path}: {topic} cannot be used, since {unusable[topic]}.{others}")
    left_out = unusable
    if not any(each.topic in named for each in streams):
        left_out |= dict(_spare_cameras(cameras, survey, rig)) | dict(_spare_lidars(lidars, tree, rig))
    worth_saying = [each.topic for each in streams if each.topic in left_out and not each.kind.is_depth]
    if listed := "; ".join(f"{topic}, since {left_out[topic]}" for topic in worth_saying):
        warnings.warn(f"These topics are left out: {listed}. --topics chooses others.", stacklevel=2)
    return [each for each in (*sorted(lidars, key=_points, reverse=True), *cameras) if each.topic not in left_out]


def names_of(streams: Sequence[Stream], rig: RigFile) -> dict[str, str]:
    """By topic: the rig file's name, or the shortest of its own that no other sensor has. So
    `/sensing/camera/front/image_raw` is `front`."""
    given = {each.topic: name for each in streams if (name := rig.sensor(each.topic).name)}
    choices = {each.topic: _names(each.topic) for each in streams if each.topic not in given}
    uses = Counter([*given.values(), *(name for names in choices.values() for name in set(names))])
    if repeated := [name for name, count in Counter(given.values()).items() if count > 1]:
        raise LogError(f"{rig.path} names two sensors '{repeated[0]}'. Give each a name of its own.")
    return given | {topic: next((n for n in names if uses[n] == 1), names[-1]) for topic, names in choices.items()}


def _names(topic: str) -> list[str]:
    words = topic.removesuffix("/compressed").strip("/").split("/")
    sensor = words[:-1] if len(words) > 1 and MESSAGE_WORDS.fullmatch(words[-1]) else words
    place = [word for word in sensor if not KIND_WORDS.fullmatch(word)] or sensor
    return [name[-LONGEST_NAME:] for name in ("_".join(place), "_".join(sensor), "_".join(words), topic)]


def _is_video(type_name: str) -> bool:
    return type_name in ("FFMPEGPacket", "CompressedVideo")


def _points(lidar: Stream) -> float:
    return median(record.size[0] for record in lidar.records)


def _obstacle(stream: Stream, survey: Survey, rig: RigFile) -> str | None:
    if not stream.records:
        return f"it is damaged {stream.damaged[0]}" if stream.damaged else "it has no message from --start to --end"
    if not stream.is_camera:
        return None if _points(stream) else "its clouds are empty"
    if stream.kind.is_depth:
        return "it holds no photos"
    return stream.kind.obstacle or lacks_lens(stream, survey, rig)


def _spare_cameras(cameras: Sequence[Stream], survey: Survey, rig: RigFile) -> Iterator[tuple[str, str]]:
    """Topics that share a `CameraInfo` show one camera. A topic that the rig file describes is always wanted."""
    groups, has_colour = defaultdict(list), not all(camera.kind.is_grey for camera in cameras)
    for camera in cameras:
        if camera.kind.is_grey and has_colour and camera.topic not in rig.keys.cameras:
            yield camera.topic, "it is grey"
        else:
            groups[info_topic(camera, survey, rig) or camera.topic].append(camera)
    for info, group in groups.items():
        most = max(len(camera.records) for camera in group)
        ranks = {
            camera.topic: (
                camera.topic in rig.keys.cameras,
                shared_namespaces(camera.topic, info),
                len(camera.records) > 0.9 * most,
                not is_rectified(camera, rig),
                not camera.kind.encoding.startswith("bayer"),
                camera.kind.compression is None,
            )
            for camera in group
        }
        best = max(ranks, key=ranks.__getitem__)
        spare = [topic for topic in ranks if topic != best and topic not in rig.keys.cameras]
        yield from ((topic, f"{best} shows the same camera") for topic in spare)


def _spare_lidars(lidars: Sequence[Stream], tree: Tree, rig: RigFile) -> Iterator[tuple[str, str]]:
    """Clouds are also published filtered, merged, and moved into the vehicle's frame or the map's."""
    groups = defaultdict(list)
    for lidar in (each for each in lidars if each.topic not in rig.keys.lidars):
        if len(lidars) > 1 and (_points(lidar) < FEWEST_POINTS or not NOT_OF_A_LIDAR.isdisjoint(lidar.fields)):
            yield lidar.topic, "it does not look like a lidar's"
        elif tree.is_common(lidar.frame) and not all(tree.is_common(each.frame) for each in lidars):
            yield lidar.topic, f"its points are in the frame {lidar.frame}, and not in a lidar's"
        else:
            groups[lidar.frame].append(lidar)
    described = {lidar.frame: lidar for lidar in lidars if lidar.topic in rig.keys.lidars}
    for frame, group in groups.items():
        best = described.get(frame) or max(group, key=_detail)
        yield from ((each.topic, f"{best.topic} has the same frame") for each in group if each is not best)


def _detail(lidar: Stream) -> tuple[bool, bool, float]:
    has_times, has_rings = (not set(names).isdisjoint(lidar.fields) for names in (TIME_NAMES, RING_NAMES))
    return has_times, has_rings, _points(lidar) * len(lidar.records)
