"""The page and the poses in it. Its unit of length is a tenth of a metre."""

import math

import numpy as np
import viser
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation
from viser._messages import RunJavascriptMessage

from splatad_ns.geometry import Pose, rigid
from splatad_ns.sensors import Camera

SCALE = 10.0
"""As in nerfstudio's viewer."""
RISE = 0.3
"""Metres above the sensor, so that its thumbnail does not cover the view."""
LOOK_AHEAD = 5.0
"""Metres to the point about which the view orbits."""
WIDEST_VIEW = math.radians(120)
"""The page's camera is a pinhole, and shows at most this much of a fisheye's view."""
STREET_SCALE = f"""
const camera = viewer.cameraRef.current, controls = viewer.cameraControlRef.current;
camera.near = {0.1 * SCALE};
camera.far = {5000 * SCALE};
camera.updateProjectionMatrix();
controls.maxDistance = {1000 * SCALE};
for (const name of ["truck", "forward", "elevate"]) {{
    const move = Object.getPrototypeOf(controls)[name].bind(controls);
    controls[name] = (length, ...rest) => move(controls.currentAction ? length : {4 * SCALE} * length, ...rest);
}}
"""
"""The stock page draws to 100 m, orbits at up to 20 m and walks at 0.2 m/s. viser has no settings for these."""
UP = np.array([0.0, 0.0, 1.0])


def set_up_page(server: viser.ViserServer) -> None:
    """Sizes the page for a street, with no Share button and no title bar, whose logo is on another host."""
    server.gui.configure_theme(control_layout="collapsible", dark_mode=True, show_logo=False, show_share_button=False)
    server._websock_server.queue_message(RunJavascriptMessage(STREET_SCALE))


def place(node: viser.SceneNodeHandle, parent_from_node: Pose, zoom: float = 1.0) -> None:
    """Moves a node, and sends nothing for one that is there. `zoom` is the page's metres to the scene's unit."""
    position = SCALE * zoom * parent_from_node[:3, 3]
    wxyz = Rotation.from_matrix(parent_from_node[:3, :3]).as_quat(scalar_first=True)
    if not (np.array_equal(position, node.position) and np.array_equal(wxyz, node.wxyz)):
        node.position, node.wxyz = position, wxyz


def pose_of(position: ArrayLike, wxyz: ArrayLike, zoom: float = 1.0) -> Pose:
    """The pose of a node or a camera in the page."""
    return rigid(Rotation.from_quat(wxyz, scalar_first=True), np.divide(position, SCALE * zoom))


def look(
    client: viser.ClientHandle, camera: Camera, world_from_camera: Pose, distance: float, zoom: float = 1.0
) -> None:
    """Shows all that `camera` would see. The view orbits the point `distance` metres ahead, about the vertical if the
    camera's roll allows."""
    right, down, forward, position = world_from_camera[:3].T
    up = UP - (UP @ right) * right
    across_fov, down_fov = (min(angle, WIDEST_VIEW) for angle in camera.lens.field_of_view)
    half_height = max(math.tan(down_fov / 2), math.tan(across_fov / 2) / client.camera.aspect)
    with client.atomic():
        client.camera.position = SCALE * zoom * position
        client.camera.look_at = SCALE * zoom * (position + distance * forward)
        client.camera.up_direction = up / np.linalg.norm(up) if up @ down < -0.1 else -down
        client.camera.fov = 2 * math.atan(half_height)
