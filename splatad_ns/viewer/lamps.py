"""The handles with which lamps are dragged and aimed."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import viser

from splatad_ns.geometry import Pose
from splatad_ns.lighting.lights import Directional, Light, Spot, angles_of
from splatad_ns.simulation.paths import pose
from splatad_ns.viewer.events import Events
from splatad_ns.viewer.page import place, pose_of


class LampHandles:
    """A handle for each lamp. It hangs from the body that carries the lamp, so its own pose is the lamp's setting.

    Args:
        zoom: The page's metres to one unit of the scene.
        moved: Is given a lamp's index and its new values.
    """

    def __init__(
        self, scene: viser.SceneApi, events: Events, zoom: float, moved: Callable[[int, dict[str, Any]], None]
    ) -> None:
        self._scene, self._events, self._zoom, self._moved = scene, events, zoom, moved
        self._nodes: dict[tuple[int, str], tuple[viser.FrameHandle, viser.TransformControlsHandle]] = {}
        self._placed: dict[int, Pose] = {}

    def show(self, lights: Sequence[Light], world_from_body: Callable[[str | None], Pose | None]) -> None:
        """Places a handle on each lamp whose body exists, and removes the others."""
        shown = set()
        for index, lamp in enumerate(lights):
            if isinstance(lamp, Directional) or (body := world_from_body(lamp.fixed_to)) is None:
                continue
            shown.add(key := (index, lamp.type))
            if is_new := key not in self._nodes:
                self._nodes[key] = self._add(index, lamp.type)
            carrier, handle = self._nodes[key]
            place(carrier, body, self._zoom)
            aim = (lamp.yaw_deg, lamp.pitch_deg) if isinstance(lamp, Spot) else (0, 0)
            wanted = pose(*lamp.position, *map(math.radians, aim))
            if is_new or not np.array_equal(wanted, self._placed.get(index, ())):  # or a drag would be pulled back
                self._placed[index] = wanted
                place(handle, wanted, self._zoom)
        for gone in self._nodes.keys() - shown:
            for node in reversed(self._nodes.pop(gone)):
                node.remove()

    def _add(self, index: int, kind: str) -> tuple[viser.FrameHandle, viser.TransformControlsHandle]:
        name = f"/lights/{kind}-{index}"
        carrier = self._scene.add_frame(name, show_axes=False)
        handle = self._scene.add_transform_controls(
            f"{name}/handle", scale=60, line_width=3, fixed=True, disable_rotations=kind != "spot", depth_test=False
        )
        handle.on_update(partial(self._dragged, index, kind))
        return carrier, handle

    def _dragged(self, index: int, kind: str, handle: viser.TransformControlsHandle) -> None:
        now = pose_of(handle.position, handle.wxyz, self._zoom)
        position, (yaw, elevation) = tuple(now[:3, 3].round(4).tolist()), angles_of(now[:3, 0])
        aim = {"yaw_deg": round(yaw, 1), "pitch_deg": -round(elevation, 1)} if kind == "spot" else {}

        def drop() -> None:
            if (index, kind) in self._nodes:
                self._placed[index] = pose(*position, *map(math.radians, aim.values()))
                self._moved(index, {"position": position} | aim)

        self._events.post_latest(("lamp", index), drop)
