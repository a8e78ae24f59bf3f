"""Actors as vision_msgs' detections, for programs, and as markers, for RViz and Foxglove."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from splatad_ns.drive.log import Track
from splatad_ns.simulation.bag.messages import make, poses_of
from splatad_ns.simulation.labels.instances import NAMES, Box

CUBE, ADD, DELETE_ALL = 1, 0, 3
"""`Marker`'s codes."""
MARKER_RGBA = (0.1, 0.8, 0.3, 0.4)
(NO_POSE,) = poses_of(np.eye(4))

Posed = Sequence[tuple[Track, Any]]
"""Actors, each with the `Pose` of its box's centre."""


def detections_3d(header: Any, actors: Posed) -> Any:
    """Each has its track's id, and its label as the class."""
    detections = []
    for track, pose in actors:
        box = make("vision_msgs/BoundingBox3D", pose, make("geometry_msgs/Vector3", *track.size))
        detections.append(make("vision_msgs/Detection3D", header, _results(track.label, 1.0, pose), box, track.id))
    return make("vision_msgs/Detection3DArray", header, detections)


def detections_2d(header: Any, boxes: Sequence[Box]) -> Any:
    """Likewise, with the first pixel's centre at (0, 0) as in `CameraInfo`. The score is the share that is visible."""
    detections = []
    for each in boxes:
        centre = make("vision_msgs/Point2D", each.left + (each.width - 1) / 2, each.top + (each.height - 1) / 2)
        box = make("vision_msgs/BoundingBox2D", make("vision_msgs/Pose2D", centre, 0.0), each.width, each.height)
        results = _results(each.label, each.visible_share, NO_POSE)
        detections.append(make("vision_msgs/Detection2D", header, results, box, each.actor))
    return make("vision_msgs/Detection2DArray", header, detections)


def legend(header: Any, instances: Mapping[str, int]) -> Any:
    """What each instance number stands for: a track id, or a part of the scene."""
    names = NAMES | {number: name for name, number in instances.items()}
    return make("vision_msgs/LabelInfo", header, [make("vision_msgs/VisionClass", *pair) for pair in names.items()], 0)


def markers(header: Any, actors: Posed, instances: Mapping[str, int]) -> Any:
    """Translucent boxes that replace the ones before. A viewer can hide each label, which is their namespace."""
    shown = [_marker(header, ADD, track.label, instances[track.id], pose, track.size) for track, pose in actors]
    return make("visualization_msgs/MarkerArray", [_marker(header, DELETE_ALL, "", 0, NO_POSE, (1, 1, 1)), *shown])


def _results(label: str, score: float, pose: Any) -> list[Any]:
    hypothesis = make("vision_msgs/ObjectHypothesis", label, score)
    exact = make("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    return [make("vision_msgs/ObjectHypothesisWithPose", hypothesis, exact)]


def _marker(header: Any, action: int, namespace: str, number: int, pose: Any, size: Sequence[float]) -> Any:
    nothing = np.zeros(0, np.uint8)
    return make(
        "visualization_msgs/Marker",
        header=header,
        ns=namespace,
        id=number,
        type=CUBE,
        action=action,
        pose=pose,
        scale=make("geometry_msgs/Vector3", *size),
        color=make("std_msgs/ColorRGBA", *MARKER_RGBA),
        lifetime=make("builtin_interfaces/Duration", 0, 0),
        frame_locked=False,
        points=[],
        colors=[],
        texture_resource="",
        texture=make("sensor_msgs/CompressedImage", header, "", nothing),
        uv_coordinates=[],
        text="",
        mesh_resource="",
        mesh_file=make("visualization_msgs/MeshFile", "", nothing),
        mesh_use_embedded_materials=False,
    )
