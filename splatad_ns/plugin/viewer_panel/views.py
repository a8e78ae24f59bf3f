"""Puts the page's camera where one of the rig's is, or behind or above the vehicle, and keeps it there."""

import math
from collections.abc import Iterable

import numpy as np
import viser
from nerfstudio.viewer.viewer import Viewer

from splatad_ns.plugin.viewer_panel.timeline import Timeline
from splatad_ns.simulation import pinhole, pose
from splatad_ns.viewer.events import Events
from splatad_ns.viewer.page import LOOK_AHEAD, look
from splatad_ns.viewer.session import EditSession

OUTSIDE = {
    "Behind the vehicle": (pinhole("", pose(-12, 0, 6, pitch=math.radians(18)), 4, 3, math.radians(75)), 20.0),
    "Above the vehicle": (pinhole("", pose(0, 0, 60, pitch=math.radians(80)), 4, 3, math.radians(75)), 60.0),
}
"""Cameras on the vehicle, and the metres ahead of each about which the view orbits."""


class Views:
    def __init__(self, viewer: Viewer, events: Events, session: EditSession, timeline: Timeline) -> None:
        self._viewer, self._session, self._timeline = viewer, session, timeline
        self._cameras = {f"{camera.name} (camera)": camera.name for camera in session.scene.recording.cameras}
        self._followed = timeline.time
        gui = viewer.viser_server.gui
        self._choice = gui.add_dropdown("View from", [*self._cameras, *OUTSIDE])
        self._follow = gui.add_checkbox("Follow", True, hint="Return to this view whenever the time changes")
        self.picture = gui.add_checkbox("Picture", bool(self._cameras), hint="A cloud is easier to read without it")
        events.on(self.picture, timeline.render)
        events.on(self._choice, self._jump)
        events.on(self._follow, lambda: self._jump() if self._follow.value else None)
        events.on(gui.add_button("Jump to view", icon=viser.Icon.FOCUS_2), self._jump)
        viewer.viser_server.on_client_connect(lambda client: events.post(lambda: self._welcome(client)))

    def show(self) -> None:
        """Returns to the chosen view if the time has moved and Follow is on."""
        moved, self._followed = self._followed != self._timeline.time, self._timeline.time
        if moved and self._follow.value and not self._viewer.render_tab_state.preview_render:
            self._jump()

    def _welcome(self, client: viser.ClientHandle) -> None:
        """A page that comes later joins the others, in place of the opening view."""
        if self._timeline.time != self._timeline.opening or self._choice.value != next(iter(self._cameras), None):
            self._jump([client])

    def _jump(self, clients: Iterable[viser.ClientHandle] | None = None) -> None:
        name = self._cameras.get(self._choice.value)
        with self._session.held() as (simulator, _):
            camera, distance = OUTSIDE[self._choice.value] if name is None else (simulator.cameras[name], LOOK_AHEAD)
            world_from_camera = simulator.ego.at(self._timeline.time) @ camera.ego_from_sensor
        if name is not None:  # The picture takes the appearance of this training image's camera.
            captures = self._session.scene.recording.captures
            self._viewer.current_camera_idx = int(np.argmax([capture.sensor == name for capture in captures]))
        for client in clients or self._viewer.viser_server.get_clients().values():
            look(client, camera, world_from_camera, distance)
        self._timeline.render()
