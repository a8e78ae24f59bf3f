"""The simulated lidar cloud, and the recorded one beside it."""

from collections.abc import Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
import viser
from jaxtyping import Float, UInt8

from splatad_ns.drive.log import SweepCapture
from splatad_ns.drive.motion import compensate
from splatad_ns.plugin.viewer_panel.timeline import Timeline
from splatad_ns.sensors import Sweep
from splatad_ns.sensors.lidar_models import LIDAR_MODELS
from splatad_ns.simulation import Lidar, Trajectory, lidar_model
from splatad_ns.viewer.events import Events
from splatad_ns.viewer.page import SCALE
from splatad_ns.viewer.session import EditSession

COLOURINGS = {"intensity": ("viridis", 0.0, 1.0), "range": ("turbo", 0.0, 60.0), "height": ("turbo", -3.0, 2.0)}
"""The colour map and the values at its ends. Ranges and heights are in metres from the lidar."""
PLAIN = (255, 60, 220)
"""Of the recorded cloud when both are shown. It is in neither colour map."""


class Returns(NamedTuple):
    points: Float[np.ndarray, "N 3"]
    """In the world."""
    intensity: Float[np.ndarray, " N"]
    range: Float[np.ndarray, " N"]
    height: Float[np.ndarray, " N"]

    @staticmethod
    def of(sweep: Sweep, lidar: Lidar, ego: Trajectory, time: float) -> "Returns":
        """Deskews the returns of a sweep into the world."""
        sweep = sweep.take(sweep.returned)
        points, level = compensate(sweep, lidar, ego, time), (ego.at(time) @ lidar.ego_from_sensor)[2, 3]
        return Returns(points, sweep.intensities, sweep.ranges, points[:, 2] - level)

    def colours(self, colouring: str) -> UInt8[np.ndarray, "N 3"]:
        """Each point's colour under one of the `COLOURINGS`."""
        name, low, high = COLOURINGS[colouring]
        return matplotlib.colormaps[name]((getattr(self, colouring) - low) / (high - low), bytes=True)[:, :3]


class Clouds:
    """The Lidar group of controls. `sweeps` is empty if the dataset has gone."""

    def __init__(
        self,
        server: viser.ViserServer,
        events: Events,
        session: EditSession,
        timeline: Timeline,
        sweeps: Sequence[SweepCapture],
    ) -> None:
        self._server, self._session, self._timeline, self._sweeps = server, session, timeline, sweeps
        recording, gui = session.scene.recording, server.gui
        names = [lidar.name for lidar in recording.lidars]
        self._choices: dict[str, list[tuple[str, str | None]]] = {
            **({"All of the rig's": [(name, None) for name in names]} if len(names) > 1 else {}),
            **{f"{name} (rig)": [(name, None)] for name in names},
            **{f"{model} (preset)": [(names[0], model)] for model in LIDAR_MODELS},
        }
        """The rig's lidars to show, each with the preset that takes its place."""
        self._simulated = gui.add_checkbox("Simulated", not recording.cameras)
        hint = "The sweep nearest in time, in pink beside a simulated one" if sweeps else "The dataset is not there"
        self._recorded = gui.add_checkbox("Recorded", False, disabled=not sweeps, hint=hint)
        self._lidar = gui.add_dropdown("Sensor", list(self._choices))
        self._colouring = gui.add_dropdown("Colour by", list(COLOURINGS), "height")
        self._size = gui.add_slider("Point size (cm)", 1, 20, 1, 5)
        self._controls = (self._simulated, self._recorded, self._lidar, self._colouring, self._size)
        for control in self._controls:
            events.on(control)
        self._shown: dict[str, object] = {"simulated": None, "recorded": None}

    def show(self) -> None:
        """Draws the simulated and the recorded cloud anew, if what they depend on has changed."""
        time, chosen = self._timeline.time, self._choices[self._lidar.value]
        settings = [control.value for control in self._controls]
        with self._session.held() as (_, simulator):
            rig, ego, fired = simulator.lidars, simulator.ego, []
            if stale := self._is_stale("simulated", self._simulated.value and (settings, time, simulator)):
                for name, model in chosen if self._simulated.value else ():
                    lidar = lidar_model(model, rig[name].ego_from_sensor) if model else rig[name]
                    fired.append((simulator.render_lidar(lidar, time, like=name), lidar))
        if stale:
            self._draw("simulated", [Returns.of(sweep, lidar, ego, time) for sweep, lidar in fired])

        nearest = [sweep for name, _ in chosen if self._recorded.value and (sweep := self._nearest(name, time))]
        if self._is_stale("recorded", nearest and (settings, nearest, ego)):
            returns = [Returns.of(each.load(), rig[each.sensor.name], ego, each.time) for each in nearest]
            self._draw("recorded", returns, plain=self._simulated.value)

    def _nearest(self, name: str, time: float) -> SweepCapture | None:
        own = (sweep for sweep in self._sweeps if sweep.sensor.name == name)
        return min(own, key=lambda sweep: abs(sweep.time - time), default=None)

    def _is_stale(self, cloud: str, wanted: object) -> bool:
        shown, self._shown[cloud] = self._shown[cloud], wanted or None
        return shown != self._shown[cloud]

    def _draw(self, cloud: str, parts: list[Returns], plain: bool = False) -> None:
        points = np.concatenate([np.empty((0, 3)), *(part.points for part in parts)])
        colours = PLAIN if plain or not parts else np.concatenate([p.colours(self._colouring.value) for p in parts])
        size = SCALE * self._size.value / 100
        self._server.scene.add_point_cloud(f"/lidar/{cloud}", SCALE * points, colours, size)
