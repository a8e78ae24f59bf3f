"""The ego vehicle's sensors. Its frame has its origin on the ground."""

import math
from dataclasses import replace

import numpy as np

from splatad_ns.drive.builtin.poses import level_pose
from splatad_ns.drive.builtin.shapes import Vector
from splatad_ns.sensors import Camera, DistortedLens, Distortion, Lidar, Readout

FRAME_TIME = 0.1
_READOUT_TIME = 0.03
_FIELD_OF_VIEW = math.radians(70)
"""Across the image's longer side."""
_CIRCLE, _FISHEYE = math.radians(190), (0.03, -0.006, 0.001, -0.0002)
"""The angle across the fisheye's image circle, and its coefficients."""

# Yaw in degrees, readout direction, trigger delay in seconds, and the gain on linear red, green and blue.
_CAMERAS: dict[str, tuple[float, Readout, float, Vector]] = {
    "front": (0, "top_to_bottom", 0.0, (1.0, 1.0, 1.0)),
    "front_left": (55, "top_to_bottom", -0.015, (1.14, 1.09, 1.02)),
    "front_right": (-55, "bottom_to_top", 0.015, (0.88, 0.91, 0.97)),
    "back_left": (120, "left_to_right", -0.03, (0.95, 0.97, 0.92)),
    "back_right": (-120, "right_to_left", 0.03, (1.03, 1.06, 1.12)),
    "back": (180, "top_to_bottom", 0.045, (0.95, 0.9, 0.88)),
}
MAX_CAMERAS = len(_CAMERAS)


def cameras(count: int, width: int, height: int, fisheye: bool = False) -> tuple[Camera, ...]:
    """The first `count` cameras of the rig, each with images of this size. The fisheye's are `width` square."""
    focal = max(width, height) / 2 / math.tan(_FIELD_OF_VIEW / 2)
    level_from_optical = np.array([[0.0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
    rig = []
    for name, (degrees, readout, _, _) in list(_CAMERAS.items())[:count]:
        yaw = math.radians(degrees)
        pose = level_pose(1 + 0.5 * math.cos(yaw), 0.5 * math.sin(yaw), 1.75, yaw) @ level_from_optical
        rig.append(Camera(name, pose, width, height, focal, focal, width / 2, height / 2, _READOUT_TIME, readout))
    if fisheye:
        pose = level_pose(1.5, 0, 1.75) @ level_from_optical
        lens = DistortedLens.spanning(width, width, _CIRCLE, Distortion("fisheye", _FISHEYE, _CIRCLE / 2))
        rig.append(replace(Camera.of("fisheye", pose, lens), readout_time=_READOUT_TIME))
    return tuple(rig)


def trigger_delay(camera: Camera) -> float:
    """Seconds after the middle of a sweep at which the camera fires: about when the lidar looks its way."""
    return _CAMERAS[camera.name][2] if camera.name in _CAMERAS else 0.0


def colour_gain(camera: Camera) -> Vector:
    """A camera's exposure and white balance on linear RGB. One that is not of the rig is neutral."""
    return _CAMERAS[camera.name][3] if camera.name in _CAMERAS else (1.0, 1.0, 1.0)


def lidar(beams: int, columns: int) -> Lidar:
    """The rig's lidar. Its rings go from the lowest up, crowd about the horizon, and leave from two blocks."""
    rank = np.linspace(-1, 0.75, beams)
    elevations = np.radians(-1 + 9 * rank + 15 * rank**3)
    heights = np.where(rank < -0.2, -0.03, 0.04) + 0.01 * rank
    return Lidar(
        name="top",
        ego_from_sensor=level_pose(1.0, 0.0, 2.0),
        elevations=tuple(elevations.tolist()),
        heights=tuple(heights.tolist()),
        azimuth_step=math.tau / columns,
        period=FRAME_TIME,
        max_range=100.0,
    )
