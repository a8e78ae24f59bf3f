"""Puts the panel together, and keeps what the pages show up to date."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from time import monotonic
from typing import TYPE_CHECKING, cast

from nerfstudio.viewer.viewer import Viewer
from nerfstudio.viewer.viewer_elements import ViewerControl

from splatad_ns.drive.log import SweepCapture
from splatad_ns.drive.sensors import Camera
from splatad_ns.plugin.messages import RunError, note
from splatad_ns.plugin.outputs import Outputs, outputs_of
from splatad_ns.plugin.viewer_panel.actors import Actors
from splatad_ns.plugin.viewer_panel.clouds import Clouds
from splatad_ns.plugin.viewer_panel.commands import CameraPaths, replace_export_tab
from splatad_ns.plugin.viewer_panel.events import Events
from splatad_ns.plugin.viewer_panel.lights import Lights, Setup
from splatad_ns.plugin.viewer_panel.saving import add_saving
from splatad_ns.plugin.viewer_panel.stage import Stage
from splatad_ns.plugin.viewer_panel.timeline import Timeline
from splatad_ns.plugin.viewer_panel.views import Views
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation import Simulator

if TYPE_CHECKING:
    from splatad_ns.plugin.pipeline import SplatADPipeline

TICK = 1 / 30
"""Seconds between two redraws, at the least, while the timeline plays."""
TRAINING_TICK = 3.0
"""Seconds between the redraws that show training's progress."""


class DriveControls(ViewerControl):
    """Every page shows the same time and the same edits."""

    _stage: Stage | None = None
    _views: Views | None = None

    @property
    def shows_picture(self) -> bool:
        return self._views is None or self._views.picture.value

    def outputs(
        self, scene: Scene, steps: int, lens: Camera, viewpoint: Viewpoint, edited: Simulator | None = None
    ) -> Outputs:
        """A viewer's edits take the place of `edited`. Its render holds the training lock, so what it shows is read
        here."""
        if self._stage is None:
            return outputs_of(scene, steps, lens, viewpoint, edited)
        with _uninterrupted():
            outputs, panel = outputs_of(scene, steps, lens, viewpoint, self._stage.edited()), self.viewer.control_panel
            for name in ("rgb", panel.output_render, panel.split_output_render if panel.split else "rgb"):
                outputs.get(name)
        return outputs

    def _setup(self, viewer: Viewer) -> None:
        super()._setup(viewer)
        pipeline, server = cast("SplatADPipeline", viewer.pipeline), viewer.viser_server
        model, recording = pipeline.model, pipeline.model.scene.recording
        self._events = events = Events(server)
        stage = Stage(model.scene, viewer.train_lock or nullcontext(), lambda: model.steps_taken, events.tell)
        CameraPaths(viewer, events, stage.scenario)
        replace_export_tab(viewer)
        sweeps = _recorded_sweeps(pipeline)

        above_the_tabs = viewer.stats_markdown.order
        with server.gui.add_folder("Drive", above_the_tabs + 0.1):
            timeline = Timeline(viewer, events, recording)
            self._views = Views(viewer, events, stage, timeline)
        shows = [self._views.show]
        if recording.actors or recording.parked:
            with server.gui.add_folder("Actors", above_the_tabs + 0.3):
                shows.append(Actors(server, events, stage, timeline).show)
        if recording.cameras:
            with server.gui.add_folder("Lighting", above_the_tabs + 0.4):
                shows.append(Lights(server, events, Setup(stage.light, lambda: (stage.shown(), timeline.time))).show)
        if recording.cameras or recording.actors or recording.parked:
            with server.gui.add_folder("Scenario", above_the_tabs + 0.5):
                add_saving(server, events, stage.scenario, viewer.log_filename.parent)
        if recording.lidars:
            with server.gui.add_folder("Lidar", above_the_tabs + 0.2):
                shows.append(Clouds(server, events, stage, timeline, sweeps).show)
        server.on_client_connect(lambda _: events.post(timeline.render))
        self._stage = stage
        threading.Thread(target=self._run, args=(stage, timeline, shows), daemon=True).start()

    def _run(self, stage: Stage, timeline: Timeline, shows: list[Callable[[], None]]) -> None:
        drawn_at, drawn_steps, pictured = monotonic(), stage.steps(), (timeline.time, stage.edits, stage.lighting)
        while True:
            actions = self._events.take(TICK if self.viser_server.get_clients() else None)
            self._events.attempt(actions)
            trained = stage.steps() != drawn_steps and monotonic() > drawn_at + TRAINING_TICK
            if timeline.advance() or actions or trained:
                drawn_steps = stage.steps()
                if pictured != (pictured := (timeline.time, stage.edits, stage.lighting)):
                    timeline.render()
                self._events.attempt(shows)
                drawn_at = monotonic()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """The viewer interrupts a render from a trace function, which could leave a library's lock held for good, or the
    store of shadow maps half changed."""
    interrupter = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(interrupter)


def _recorded_sweeps(pipeline: "SplatADPipeline") -> tuple[SweepCapture, ...]:
    """A scene needs no dataset, so the viewer opens without one that has gone or changed."""
    try:
        pipeline.check_data()
    except (SystemExit, RunError) as error:
        note(f"the recorded images and sweeps are not shown. {str(error).removeprefix('Error: ')}")
        pipeline.datamanager.do_without_data(pipeline.model.scene.recording)
    return pipeline.datamanager.log.sweeps
