"""The time that the picture, the boxes and the clouds all show, and the view that follows the vehicle through it."""

import math
from collections.abc import Iterable
from time import monotonic

import numpy as np
import viser
from nerfstudio.viewer.viewer import Viewer

from splatad_ns.scene.recording import Recording
from splatad_ns.simulation import pinhole, pose
from splatad_ns.viewer.events import Events, set_value
from splatad_ns.viewer.page import LOOK_AHEAD, look
from splatad_ns.viewer.session import EditSession

STEP = 0.01
"""Seconds."""
SPEEDS = {"0.1×": 0.1, "0.25×": 0.25, "0.5×": 0.5, "1×": 1.0, "2×": 2.0}
OUTSIDE = {
    "Behind the vehicle": (pinhole("", pose(-12, 0, 6, pitch=math.radians(18)), 4, 3, math.radians(75)), 20.0),
    "Above the vehicle": (pinhole("", pose(0, 0, 60, pitch=math.radians(80)), 4, 3, math.radians(75)), 60.0),
}
"""Cameras on the vehicle, and the metres ahead of each about which the view orbits."""


class Timeline:
    """The slider in seconds, with Play. nerfstudio's own, which runs from 0 to 1, is hidden and kept in step."""

    def __init__(self, viewer: Viewer, events: Events, recording: Recording) -> None:
        self._viewer, gui = viewer, viewer.viser_server.gui
        self.start, self.end = recording.span
        self.time = self.opening = recording.captures[0].time
        self._played_until: float | None = None

        first, last = round(self.start, 2), max(round(self.end, 2), round(self.start + STEP, 2))
        marks = tuple((time, f"{time:z.1f}") for time in (first, last))
        self._slider = gui.add_slider("Time (s)", first, last, STEP, round(self.time, 2), marks)
        self._play = gui.add_button("Play", icon=viser.Icon.PLAYER_PLAY_FILLED, disabled=self.start == self.end)
        self._pause = gui.add_button("Pause", icon=viser.Icon.PLAYER_PAUSE_FILLED, visible=False)
        self._speed = gui.add_dropdown("Speed", list(SPEEDS), "1×")
        # The value is taken from the event, since playing may set the slider again before the action runs.
        self._slider.on_update(lambda event: self._dragged(events, event))
        events.on(self._play, lambda: self._set_playing(True))
        events.on(self._pause, lambda: self._set_playing(False))
        viewer.control_panel._time_enabled = False
        viewer.control_panel._time.set_hidden(True)
        self.render()

    def advance(self) -> bool:
        """Moves the time on if it is playing, or to that of the Render tab's preview. Returns whether it moved."""
        before, preview = self.time, self._viewer.render_tab_state
        if preview.preview_render:
            self._seek(self.start + preview.preview_time * (self.end - self.start))
        elif self._played_until is not None:
            passed, self._played_until = monotonic() - self._played_until, monotonic()
            played = self.time - self.start + passed * SPEEDS[self._speed.value]
            self._seek(self.start + played % (self.end - self.start))
        if self.time != before:
            set_value(self._slider, round(self.time, 2))
        return self.time != before

    def render(self) -> None:
        """Has nerfstudio render every page anew, by setting its slider."""
        self._viewer.control_panel._time.value = (self.time - self.start) / (self.end - self.start or 1)

    def _dragged(self, events: Events, event: viser.GuiEvent) -> None:
        if event.client and math.isfinite(time := event.target.value):
            events.post(lambda: self._seek(time))

    def _seek(self, time: float) -> None:
        self.time = min(max(time, self.start), self.end)

    def _set_playing(self, playing: bool) -> None:
        self._played_until = monotonic() if playing and self.start < self.end else None
        self._play.visible, self._pause.visible = not playing, playing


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
