"""The time that the picture, the boxes and the clouds all show."""

import math
from time import monotonic

import viser
from nerfstudio.viewer.viewer import Viewer

from splatad_ns.scene.recording import Recording
from splatad_ns.viewer.events import Events, set_value

STEP = 0.01
"""Seconds."""
SPEEDS = {"0.1×": 0.1, "0.25×": 0.25, "0.5×": 0.5, "1×": 1.0, "2×": 2.0}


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
