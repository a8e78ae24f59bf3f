"""The actors' boxes, and the handles and fields that edit the selected one."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import viser

from splatad_ns.geometry import Pose
from splatad_ns.lighting.lights import angles_of
from splatad_ns.plugin.viewer_panel.boxes import HIDDEN, MOVING, PARKED, SELECTED, Box, caption, offset
from splatad_ns.plugin.viewer_panel.timeline import Timeline
from splatad_ns.viewer.events import Events, set_value
from splatad_ns.viewer.page import place, pose_of
from splatad_ns.viewer.session import Edit, EditSession

NOBODY = "none"
FIELDS = {"forward": "Forward (m)", "left": "Left (m)", "yaw_deg": "Turn left (°)"}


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
