"""The actors' boxes, and the handles and fields that edit the selected one."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import trimesh.creation
import viser

from splatad_ns.drive.log import Track
from splatad_ns.geometry import Pose
from splatad_ns.lighting.lights import angles_of
from splatad_ns.plugin.viewer_panel.timeline import Timeline
from splatad_ns.simulation import pose
from splatad_ns.viewer.events import Events, set_value
from splatad_ns.viewer.page import SCALE, place, pose_of
from splatad_ns.viewer.session import Edit, EditSession

Colour = tuple[int, int, int]
MOVING, PARKED, HIDDEN, SELECTED = (255, 160, 40), (70, 180, 255), (130, 130, 130), (255, 255, 255)

OUTLINE = np.array([[int(bit) - 0.5 for bit in f"{int(corner):03b}"] for corner in "01320451573762647"])
"""One line along every edge of a unit cube, and then across its front. A corner's bits are its x, y and z."""
LABEL_RISE = 0.8
"""Metres above the box. A label hangs down from its point."""
NOBODY = "none"
FIELDS = {"forward": "Forward (m)", "left": "Left (m)", "yaw_deg": "Turn left (°)"}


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
            corners, edges = self._size * OUTLINE, f"{self._name}/edges"
            self._scene.add_spline_catmull_rom(edges, corners, line_width=2, color=colour, segments=len(OUTLINE) - 1)


class Actors:
    def __init__(self, server: viser.ViserServer, events: Events, session: EditSession, timeline: Timeline) -> None:
        self._events, self._session, self._timeline = events, session, timeline
        recording, gui = session.scene.recording, server.gui
        tracks = (*recording.actors, *recording.parked)
        self._ids = {caption(track): track.id for track in tracks}
        self._parked = {track.id for track in recording.parked}

        self._outlined = gui.add_checkbox("Boxes", True)
        self._reach = gui.add_slider("Labels to (m)", 0, 200, 5, 30, hint="From the vehicle")
        self._choice = gui.add_dropdown("Actor", [NOBODY, *self._ids], hint="Or click its box")
        self._hide = gui.add_checkbox("Hide", False, visible=False)
        # viser's number fields raise an error at the minus sign with which a number begins.
        self._fields = {name: gui.add_text(label, "0", visible=False) for name, label in FIELDS.items()}
        self._undo = gui.add_button("Reset this actor", icon=viser.Icon.ARROW_BACK_UP, visible=False)
        for control in (self._outlined, self._reach, self._choice):
            events.on(control)
        self._hide.on_update(partial(self._typed, "hidden"))
        for name, field in self._fields.items():
            field.on_update(partial(self._typed, name))
        events.on(self._undo, lambda: self._change(self._selected, **vars(Edit())))
        events.on(gui.add_button("Reset all actors", icon=viser.Icon.RESTORE), session.reset)

        def select(option: str) -> None:
            events.post(lambda: set_value(self._choice, option))

        self._boxes = {t.id: Box(server.scene, i, t, partial(select, caption(t))) for i, t in enumerate(tracks)}
        # The handles hang from the recorded box, so their own pose is the edit.
        self._anchor = server.scene.add_frame("/selected", show_axes=False, visible=False)
        self._handles = server.scene.add_transform_controls(
            "/selected/handles", scale=90, line_width=4, fixed=True, active_axes=(True, True, False), depth_test=False
        )
        self._handles.on_update(lambda _: self._dragged())
        self._handled = Edit()

    @property
    def _selected(self) -> str | None:
        return self._ids.get(self._choice.value)

    def show(self) -> None:
        """Draws the boxes at the timeline's time, and the editor of the selected actor."""
        time = self._timeline.time
        with self._session.held() as (recorded, _):
            tracks, vehicle = recorded.actors, recorded.ego.at(time)[:3, 3]
        paths = {actor: track.trajectory for actor, track in tracks.items() if self._outlined.value}
        poses = {actor: path.at(time) for actor, path in paths.items() if path.covers(time)}
        selected, edits = self._selected, self._session.edits
        for actor, box in self._boxes.items():
            if actor not in poses:
                box.hide()
                continue
            edit, usual = edits.get(actor, Edit()), PARKED if actor in self._parked else MOVING
            pose = poses[actor] @ offset(edit)
            labelled = actor == selected or math.dist(pose[:3, 3], vehicle) < self._reach.value
            box.show(pose, HIDDEN if edit.hidden else SELECTED if actor == selected else usual, labelled)
        self._show_editor(edits.get(selected or "", Edit()), poses.get(selected or ""))

    def _show_editor(self, edit: Edit, world_from_box: Pose | None) -> None:
        self._hide.visible = self._undo.visible = self._selected is not None
        for field in self._fields.values():
            field.visible = self._hide.visible
        if self._events.idle:  # or else the fields may be ahead of the edit
            set_value(self._hide, edit.hidden)
            for name, field in self._fields.items():
                if _number(field.value) != getattr(edit, name):
                    field.value = str(getattr(edit, name) or 0).removesuffix(".0")
        self._anchor.visible = world_from_box is not None and not edit.hidden
        if world_from_box is not None:
            place(self._anchor, world_from_box)
        if edit != self._handled:  # or else a drag would be pulled back to where it last reported
            self._handled = edit
            place(self._handles, offset(edit))

    def _typed(self, name: str, event: viser.GuiEvent) -> None:
        if event.client:
            value = _number(event.target.value) if name in FIELDS else event.target.value
            self._events.post(partial(self._change, self._selected, **{name: value}))

    def _dragged(self) -> None:
        now, actor = pose_of(self._handles.position, self._handles.wxyz), self._selected
        forward, left, _ = now[:3, 3].round(2).tolist()
        shift = {"forward": forward, "left": left, "yaw_deg": round(angles_of(now[:3, 0])[0], 1)}
        self._events.post_latest(("actor", actor), partial(self._drop, actor, shift))

    def _drop(self, actor: str | None, shift: dict[str, Any]) -> None:
        if actor is not None:
            self._handled = replace(self._session.edits.get(actor, Edit()), **shift)
            self._session.edit(actor, self._handled)

    def _change(self, actor: str | None, **changes: Any) -> None:
        if actor is not None:
            self._session.edit(actor, replace(self._session.edits.get(actor, Edit()), **changes))


def _number(text: str) -> float | str:
    """A sign or a point alone is the start of a number. Other text is left for the scenario to refuse."""
    try:
        return float(text) if text.strip(" +-.") else 0.0
    except ValueError:
        return text
