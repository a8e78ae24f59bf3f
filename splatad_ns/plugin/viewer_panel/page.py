"""Poses in the page, whose unit of length is a tenth of a metre."""

import math

import numpy as np
import viser
from nerfstudio.viewer.viewer import VISER_NERFSTUDIO_SCALE_RATIO
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from splatad_ns.drive.poses import rigid
from splatad_ns.drive.sensors import Camera
from splatad_ns.simulation.paths import Matrix

SCALE = VISER_NERFSTUDIO_SCALE_RATIO
UP = np.array([0.0, 0.0, 1.0])


def place(node: viser.SceneNodeHandle, parent_from_node: Matrix, zoom: float = 1.0) -> None:
    """Sends nothing for a node that is there already. `zoom` is the page's metres to a unit of the scene."""
    position = SCALE * zoom * parent_from_node[:3, 3]
    wxyz = np.roll(Rotation.from_matrix(parent_from_node[:3, :3]).as_quat(), 1)
    if not (np.array_equal(position, node.position) and np.array_equal(wxyz, node.wxyz)):
        node.position, node.wxyz = position, wxyz


def pose_of(position: ArrayLike, wxyz: ArrayLike, zoom: float = 1.0) -> Matrix:
    """Of a node or a camera in the page."""
    return rigid(Rotation.from_quat(np.roll(wxyz, -1)), np.divide(position, SCALE * zoom))


def look(
    client: viser.ClientHandle, lens: Camera, world_from_camera: Matrix, distance: float, zoom: float = 1.0
) -> None:
    """Shows all that `lens` would see. The view orbits the point `distance` metres ahead, about the vertical if the
    camera's roll allows."""
    right, down, forward, position = world_from_camera[:3].T
    up = UP - (UP @ right) * right
    half_height = max(lens.height / lens.fy, lens.width / lens.fx / client.camera.aspect) / 2
    with client.atomic():
        client.camera.position = SCALE * zoom * position
        client.camera.look_at = SCALE * zoom * (position + distance * forward)
        client.camera.up_direction = up / np.linalg.norm(up) if up @ down < -0.1 else -down
        client.camera.fov = 2 * math.atan(half_height)
