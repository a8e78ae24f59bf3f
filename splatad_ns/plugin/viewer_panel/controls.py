"""Puts the panel together, and keeps what the pages show up to date."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from time import monotonic
from typing import cast

from nerfstudio.viewer.viewer import Viewer
from nerfstudio.viewer.viewer_elements import ViewerControl

from splatad_ns.drive.log import SweepCapture
from splatad_ns.errors import InputError
from splatad_ns.plugin.datamanager import SplatADDataManager
from splatad_ns.plugin.messages import note, noting_warnings
from splatad_ns.plugin.outputs import Request
from splatad_ns.plugin.viewer_panel.actors import Actors
from splatad_ns.plugin.viewer_panel.clouds import Clouds
from splatad_ns.plugin.viewer_panel.commands import CameraPaths, replace_export_tab
from splatad_ns.plugin.viewer_panel.timeline import Timeline, Views
from splatad_ns.scene.recording import Recording
from splatad_ns.viewer.events import Events
from splatad_ns.viewer.lights import Lights, Setup
from splatad_ns.viewer.session import EditSession, add_saving

TICK = 1 / 30
"""Seconds between two redraws, at the least, while the timeline plays."""
TRAINING_TICK = 3.0
"""Seconds between the redraws that show training's progress."""


class DriveControls(ViewerControl):
    """Every page shows the same time and the same edits."""

    def _setup(self, viewer: Viewer) -> None:
        super()._setup(viewer)
        model, server = viewer.pipeline.model, viewer.viser_server
        recording = model.scene.recording
        self._events = events = Events(server)
        session = EditSession(model.scene, viewer.train_lock or nullcontext(), lambda: model.steps_taken, events.tell)
        CameraPaths(viewer, events, session.scenario)
        replace_export_tab(viewer)
        sweeps = _recorded_sweeps(cast(SplatADDataManager, viewer.pipeline.datamanager), recording)

        above_the_tabs = viewer.stats_markdown.order
        with server.gui.add_folder("Drive", above_the_tabs + 0.1):
            timeline = Timeline(viewer, events, recording)
            views = Views(viewer, events, session, timeline)
        shows = [views.show]
        if recording.actors or recording.parked:
            with server.gui.add_folder("Actors", above_the_tabs + 0.3):
                shows.append(Actors(server, events, session, timeline).show)
        if recording.cameras:
            with server.gui.add_folder("Lighting", above_the_tabs + 0.4):
                setup = Setup(session.light, lambda: (session.shown(), timeline.time))
                shows.append(Lights(server, events, setup).show)
        if recording.cameras or recording.actors or recording.parked:
            with server.gui.add_folder("Scenario", above_the_tabs + 0.5):
                add_saving(server, events, session.scenario, viewer.log_filename.parent)
        if recording.lidars:
            with server.gui.add_folder("Lidar", above_the_tabs + 0.2):
                shows.append(Clouds(server, events, session, timeline, sweeps).show)
        server.on_client_connect(lambda _: events.post(timeline.render))

        def request() -> Request:
            panel = viewer.control_panel
            shown = (panel.output_render, panel.split_output_render) if panel.split else (panel.output_render,)
            return Request(session.edited(), shown) if views.picture.value else Request(blank=True)

        model.request = request
        threading.Thread(target=self._run, args=(session, timeline, shows), daemon=True).start()

    def _run(self, session: EditSession, timeline: Timeline, shows: list[Callable[[], None]]) -> None:
        drawn_at, drawn_steps, pictured = monotonic(), session.steps(), (timeline.time, session.edits, session.lighting)
        while True:
            actions = self._events.take(TICK if self.viser_server.get_clients() else None)
            self._events.attempt(actions)
            trained = session.steps() != drawn_steps and monotonic() > drawn_at + TRAINING_TICK
            if timeline.advance() or actions or trained:
                drawn_steps = session.steps()
                if pictured != (timeline.time, session.edits, session.lighting):
                    pictured = (timeline.time, session.edits, session.lighting)
                    timeline.render()
                self._events.attempt(shows)
                drawn_at = monotonic()


def _recorded_sweeps(data: SplatADDataManager, recording: Recording) -> tuple[SweepCapture, ...]:
    """A scene needs no dataset, so the viewer opens without one that has gone or changed."""
    try:
        with noting_warnings():
            data.check(recording)
    except (InputError, OSError) as error:
        note(f"the recorded images and sweeps are not shown. {error}")
        data.do_without_data(recording)
    return data.log.sweeps
