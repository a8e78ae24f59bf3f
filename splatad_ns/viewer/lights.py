"""The Lighting group of controls, which `ns-viewer` and `splatad view` share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import numpy as np
import viser

from splatad_ns.geometry import Pose
from splatad_ns.lighting.frustum import vector
from splatad_ns.lighting.lights import EGO, Directional, Light, Point, Spot, angles_of
from splatad_ns.lighting.settings import PRESETS, Headlights, Lighting, Normals, checked
from splatad_ns.simulation import Simulator
from splatad_ns.viewer.events import Events, set_value
from splatad_ns.viewer.lamps import LampHandles
from splatad_ns.viewer.page import pose_of

AS_RECORDED, OWN, NOTHING = "as recorded", "as given", "none"
AHEAD, ABOVE, RANGE, BRIGHTNESS = 8.0, 1.5, 40.0, 35.0
"""A new lamp's metres ahead of the view and above it, its range and its intensity."""
GAMMA = 2.2
"""Of the colour picker."""


@dataclass(frozen=True)
class Setup:
    """What the controls need of the scene."""

    apply: Callable[[Lighting | None], None]
    """It may refuse."""
    drive: Callable[[], tuple[Simulator, float]] | None = None
    """With the time. A splat file has none."""
    zoom: float = 1.0
    """The page's metres to one unit of the scene."""


class Lights:
    """The controls of a `Lighting`. Its settings are kept while it is off."""

    def __init__(self, server: viser.ViserServer, events: Events, setup: Setup, given: Lighting | None = None) -> None:
        self._events, self._setup, self._on, gui = events, setup, given is not None, server.gui
        self._presets = {name: checked(name) for name in PRESETS} | {AS_RECORDED: Lighting()}
        self._presets |= {OWN: given} if given and given not in self._presets.values() else {}
        self._lighting = given or self._presets["night" if setup.drive else "dusk"]
        self._handles = LampHandles(server.scene, events, setup.zoom, self._change_light)
        self._fields: list[tuple[viser.GuiInputHandle[Any], Callable[[], Any]]] = []

        self._field(gui.add_checkbox("Relight", self._on), lambda: self._on, lambda on: self._use(self._lighting, on))
        first = next(name for name, each in self._presets.items() if each == self._lighting)
        self._listen(gui.add_dropdown("Preset", list(self._presets), first), self._start_from)
        self._setting(gui.add_slider("Exposure (stops)", -6.0, 6.0, 0.1, 0.0), "exposure")
        self._setting(gui.add_slider("Recorded light", 0.0, 1.0, 0.01, 0.0), "recorded")
        self._setting(gui.add_dropdown("Normals", get_args(Normals)), "normals")
        if setup.drive:
            self._setting(gui.add_dropdown("Headlights", get_args(Headlights)), "headlights")
            self._setting(gui.add_checkbox("Street lamps", False), "street_lamps", bool)
        self._setting(gui.add_checkbox("Sun", False), "sun", bool)
        self._sun_field(gui.add_slider("Sun from (°)", 0.0, 360.0, 1.0, 0.0), "azimuth_deg", self._sun_azimuth)
        height = gui.add_slider("Sun height (°)", 0.0, 90.0, 1.0, 0.0)
        self._sun_field(height, "elevation_deg", lambda sun: sun.elevation_deg)

        for label, kind in (("Add a point light", Point), ("Add a spot light", Spot)):
            gui.add_button(label, icon=viser.Icon.BULB).on_click(partial(self._clicked, kind))
        self._choice = gui.add_dropdown("Light", [NOTHING])
        events.on(self._choice)
        brightness = gui.add_slider("Brightness (stops)", -10.0, 10.0, 0.1, 0.0)
        self._light_field(
            brightness, "intensity", self._stops, lambda stops: self._usual_intensity * 2 ** min(stops, 99)
        )
        self._light_field(gui.add_rgb("Colour", (255, 255, 255)), "colour", _to_picker, _from_picker)
        self._light_field(gui.add_checkbox("Shadows", True), "shadows")
        if setup.drive:
            carried = gui.add_checkbox("On the vehicle", False)
            self._field(carried, lambda: self._selected and self._selected.fixed_to == EGO, self._fix_to_vehicle)
        self._remove = gui.add_button("Remove this light", icon=viser.Icon.TRASH)
        events.on(self._remove, lambda: self._replace_light(self._index))
        self.show()

    def show(self) -> None:
        """Brings the controls and the lamps' handles in line with the settings."""
        lights = self._lighting.lights
        self._handles.show(lights if self._on else (), self._body)
        self._list_lights()
        self._remove.visible = self._selected is not None
        for control, read in self._fields:
            control.visible = (value := read()) is not None
            if value is not None and self._events.idle:  # or else the control may be ahead of the setting
                set_value(control, value)

    @property
    def _index(self) -> int | None:
        options, chosen = self._choice.options, self._choice.value
        return options.index(chosen) if chosen in options and self._lighting.lights else None

    @property
    def _selected(self) -> Light | None:
        return None if self._index is None else self._lighting.lights[self._index]

    @property
    def _usual_intensity(self) -> float:
        return 1.0 if isinstance(self._selected, Directional) else BRIGHTNESS / self._setup.zoom**2

    def _listen(self, control: viser.GuiInputHandle[Any], write: Callable[[Any], None]) -> None:
        control.on_update(lambda e: self._events.post(partial(write, e.target.value)) if e.client else None)

    def _field(self, control: viser.GuiInputHandle[Any], read: Callable[[], Any], write: Callable[[Any], None]) -> None:
        """It is hidden while `read` gives `None`."""
        self._fields.append((control, read))
        self._listen(control, write)

    def _setting(
        self, control: viser.GuiInputHandle[Any], name: str, shown: Callable[[Any], Any] = lambda x: x
    ) -> None:
        self._field(control, lambda: shown(getattr(self._lighting, name)), lambda value: self._change(**{name: value}))

    def _sun_field(self, control: viser.GuiInputHandle[Any], name: str, shown: Callable[[Directional], float]) -> None:
        def write(value: float) -> None:
            self._change(sun=dict(self._lighting.sun or ()) | {name: value})

        self._field(control, lambda: self._lighting.sun and shown(self._lighting.sun), write)

    def _light_field(
        self,
        control: viser.GuiInputHandle[Any],
        name: str,
        shown: Callable[[Any], Any] = lambda x: x,
        meant: Callable[[Any], Any] = lambda x: x,
    ) -> None:
        def write(value: Any) -> None:
            self._change_light(self._index, {name: meant(value)})

        self._field(control, lambda: self._selected and shown(getattr(self._selected, name)), write)

    def _use(self, lighting: Lighting, on: bool = True) -> None:
        self._setup.apply(lighting if on else None)
        self._lighting, self._on = lighting, on
        self._list_lights()

    def _change(self, **changes: Any) -> None:
        self._use(checked(dict(self._lighting) | changes))

    def _start_from(self, preset: str) -> None:
        if preset in self._presets:
            self._use(self._presets[preset].changed(lights=self._lighting.lights))

    def _list_lights(self) -> None:
        names = tuple(f"{index + 1}: {light.type}" for index, light in enumerate(self._lighting.lights)) or (NOTHING,)
        if names != tuple(self._choice.options):
            self._choice.options = names
            self._choice.value, self._choice.visible = names[-1], names != (NOTHING,)
        elif names == (NOTHING,):
            self._choice.visible = False

    def _replace_light(self, index: int | None, *others: object) -> None:
        if index is not None:
            self._change(lights=(*self._lighting.lights[:index], *others, *self._lighting.lights[index + 1 :]))

    def _change_light(self, index: int | None, changes: dict[str, Any]) -> None:
        if index is not None and index < len(self._lighting.lights):
            self._replace_light(index, dict(self._lighting.lights[index]) | changes)

    def _clicked(self, kind: type[Point | Spot], event: viser.GuiEvent) -> None:
        if event.client:
            view = pose_of(event.client.camera.position, event.client.camera.wxyz, self._setup.zoom)
            self._events.post(lambda: self._add(kind, view))

    def _add(self, kind: type[Point | Spot], world_from_view: Pose) -> None:
        zoom, ahead = self._setup.zoom, world_from_view[:3, 2]
        position = (world_from_view[:3, 3] + (AHEAD * ahead + (0, 0, ABOVE)) / zoom).round(4)
        lamp = {"position": vector(position), "intensity": BRIGHTNESS / zoom**2, "range": min(RANGE / zoom, 1000)}
        aim = {"type": "spot", "yaw_deg": round(angles_of(ahead)[0], 1), "pitch_deg": 30}
        self._replace_light(len(self._lighting.lights), lamp | (aim if kind is Spot else {"type": "point"}))

    def _fix_to_vehicle(self, fixed: bool) -> None:
        """The light stays where it is now."""
        light, vehicle = self._selected, self._body(EGO)
        if light and vehicle is not None and (body := self._body(light.fixed_to)) is not None:
            moved = light.carried(np.linalg.inv(vehicle) @ body if fixed else body)
            self._replace_light(self._index, moved.changed(fixed_to=EGO if fixed else None))

    def _body(self, name: str | None) -> Pose | None:
        if name is None or self._setup.drive is None:
            return np.eye(4)
        simulator, time = self._setup.drive()
        if name == EGO:
            return simulator.ego.at(time)
        return simulator.actors[name].trajectory.at(time) if name in simulator.actors else None

    def _sun_azimuth(self, sun: Directional) -> float:
        if sun.azimuth_deg is None and self._setup.drive and not sun.fixed_to:
            simulator, _ = self._setup.drive()
            sun = sun.behind(simulator.ego.at(simulator.span[0]))
        return round(angles_of(sun.towards_light)[0], 1) % 360

    def _stops(self, intensity: float) -> float:
        return round(math.log2(max(intensity / self._usual_intensity, 1e-6)), 2)


def _to_picker(colour: tuple[float, ...]) -> tuple[int, ...]:
    return tuple(round(255 * min(value, 1) ** (1 / GAMMA)) for value in colour)


def _from_picker(colour: tuple[int, ...]) -> tuple[float, ...]:
    return tuple(round((max(value, 0) / 255) ** GAMMA, 7) for value in colour)
