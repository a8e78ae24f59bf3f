"""One actor's labelled box in the page."""

import math
from collections.abc import Callable

import numpy as np
import trimesh.creation
import viser

from splatad_ns.drive.log import Track
from splatad_ns.geometry import Pose
from splatad_ns.simulation import pose
from splatad_ns.viewer.page import SCALE, place
from splatad_ns.viewer.session import Edit

Colour = tuple[int, int, int]
MOVING, PARKED, HIDDEN, SELECTED = (255, 160, 40), (70, 180, 255), (130, 130, 130), (255, 255, 255)

OUTLINE = np.array([[int(bit) - 0.5 for bit in f"{int(corner):03b}"] for corner in "01320451573762647"])
"""One line along every edge of a unit cube, and then across its front. A corner's bits are its x, y and z."""
LABEL_RISE = 0.8
"""Metres above the box. A label hangs down from its point."""


def caption(track: Track) -> str:
    """A track's name in the page: its id and its class."""
    return f"{track.id} ({track.label})"


def offset(edit: Edit) -> Pose:
    """An edit as a pose in the frame of the recorded box."""
    return pose(edit.forward, edit.left, yaw=math.radians(edit.yaw_deg))


class Box:
    """An actor's outline and label. Its nodes are named by `index`, since a `/` in a track id would nest them."""

    def __init__(self, scene: viser.SceneApi, index: int, track: Track, clicked: Callable[[], None]) -> None:
        self._scene, self._name, self._size = scene, f"/actors/{index}", SCALE * np.array(track.size)
        self._colour: Colour | None = None
        self._frame = scene.add_frame(self._name, show_axes=False, visible=False)
        above = (0, 0, self._size[2] / 2 + SCALE * LABEL_RISE)
        self._label = scene.add_label(f"{self._name}/label", caption(track), position=above)
        cube = trimesh.creation.box(self._size)
        self._faces = scene.add_mesh_simple(f"{self._name}/faces", cube.vertices, cube.faces, opacity=0.0)
        self._faces.on_click(lambda _: clicked())

    def hide(self) -> None:
        """Takes the box out of sight."""
        self._frame.visible = False

    def show(self, world_from_box: Pose, colour: Colour, labelled: bool) -> None:
        """Draws the box at a pose, in a colour, with or without its label."""
        place(self._frame, world_from_box)
        self._frame.visible, self._label.visible = True, labelled
        self._faces.visible = colour != SELECTED  # or they would catch the pointer before the handles inside
        if colour != self._colour:
            self._colour = colour
            # viser has no polyline. A spline that is sampled only at its points is one.
            self._scene.add_spline_catmull_rom(
                f"{self._name}/edges", self._size * OUTLINE, line_width=2, color=colour, segments=len(OUTLINE) - 1
            )
