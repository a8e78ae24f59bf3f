"""The page's controls, and the loop that renders what each browser looks at."""

import math
from functools import partial
from time import monotonic
from typing import get_args

import numpy as np
import viser

from splatad_ns.lighting.settings import Lighting
from splatad_ns.sensors import Camera, Pinhole
from splatad_ns.simulation import Scenario
from splatad_ns.simulation.splat_scene import Up
from splatad_ns.viewer.events import Events
from splatad_ns.viewer.lights import Lights, Setup
from splatad_ns.viewer.page import look, pose_of, set_up_page
from splatad_ns.viewer.server import GuardedServer
from splatad_ns.viewer.session import add_download
from splatad_ns.viewer.subjects import Drive, Splats, Subject

DRAFT_SECONDS, SETTLED = 0.12, 0.25
"""The time that a picture should take while something moves, and the calm after which a full one is rendered."""
SMALLEST = 160
"""Pixels along a draft's longer side."""


class FileViewer:
    """Every page has a view of its own, and all share the time and the lighting.

    Args:
        scenario: What `subject` was edited by, and the lighting to start with.
        size: The pixels along the longer side of a full picture.
    """

    def __init__(self, subject: Subject, scenario: Scenario, host: str, port: int, size: int) -> None:
        subject.light(lighting := scenario.entry.lighting)
        self._subject, self._scenario, self._size, self._draft_size = subject, scenario, size, min(2 * SMALLEST, size)
        self.server = server = GuardedServer(host, port, verbose=False)
        self._events = events = Events(server)
        self._stale, self._drafted = set[int](), set[int]()
        set_up_page(server)

        if isinstance(subject, Drive):
            first, last = (round(time, 2) for time in subject.simulator.span)
            slider = server.gui.add_slider("Time (s)", first, max(last, first + 0.01), 0.01, round(subject.time, 2))
            events.on(slider, lambda: self._seek(subject, slider.value))
        elif isinstance(subject, Splats):
            up = server.gui.add_dropdown("Up", get_args(Up), subject.scene.up, hint="The file's vertical axis")
            events.on(up, lambda: self._turn(subject, up.value))
        events.on(server.gui.add_button("Reset view", icon=viser.Icon.FOCUS_2), self._reset_views)
        with server.gui.add_folder("Lighting"):
            drive = (lambda: (subject.simulator, subject.time)) if isinstance(subject, Drive) else None
            self._lights = Lights(server, events, Setup(self._light, drive, subject.zoom), lighting)
        add_download(server, events, lambda: self._scenario)
        server.on_client_connect(self._welcome)

    def step(self) -> None:
        """Applies what has happened and renders drafts. If nothing has for a moment, renders a full picture."""
        actions = self._events.take(SETTLED)
        self._events.attempt([*actions, self._lights.show] if actions else ())
        clients, stale, self._stale = self.server.get_clients(), self._stale, set()
        self._drafted |= stale
        wanted = stale or ([self._drafted.pop()] if self._drafted and not actions else [])
        self._events.attempt(partial(self._draw, clients[each], bool(stale)) for each in wanted if each in clients)

    def _welcome(self, client: viser.ClientHandle) -> None:
        def moved() -> None:
            self._stale.add(client.client_id)

        client.camera.on_update(lambda _: self._events.post(moved))
        self._events.post(lambda: self._open(client))

    def _open(self, client: viser.ClientHandle) -> None:
        camera, distance = self._subject.opening()
        look(client, camera, camera.ego_from_sensor, distance, self._subject.zoom)
        self._stale.add(client.client_id)

    def _reset_views(self) -> None:
        for client in self.server.get_clients().values():
            self._open(client)

    def _seek(self, drive: Drive, time: float) -> None:
        """The views travel with the vehicle."""
        if math.isfinite(time):
            ego, before, drive.time = drive.simulator.ego, drive.time, float(np.clip(time, *drive.simulator.span))
            for client in self.server.get_clients().values():
                camera = self._camera(client, self._size)
                moved = ego.at(drive.time) @ np.linalg.inv(ego.at(before)) @ camera.ego_from_sensor
                look(client, camera, moved, drive.opening()[1])
                self._stale.add(client.client_id)

    def _turn(self, splats: Splats, up: Up) -> None:
        splats.scene = splats.scene.turned(up)
        self._reset_views()

    def _light(self, lighting: Lighting | None) -> None:
        self._subject.light(lighting)
        self._scenario = self._scenario.with_lighting(lighting)
        self._stale |= self.server.get_clients().keys()

    def _camera(self, client: viser.ClientHandle, size: int) -> Camera:
        view = client.camera
        width, height = (max(round(size * min(share, 1)), 2) for share in (view.aspect, 1 / view.aspect))
        across = 2 * math.atan(math.tan(view.fov / 2) * width / height)
        world_from_view = pose_of(view.position, view.wxyz, self._subject.zoom)
        return Camera.of("", world_from_view, Pinhole.spanning(width, height, across))

    def _draw(self, client: viser.ClientHandle, draft: bool) -> None:
        if not 0 < client.camera.aspect < math.inf:  # a page that is folded away has no area
            return
        start = monotonic()
        picture = self._subject.render(self._camera(client, self._draft_size if draft else self._size))
        client.scene.set_background_image(picture, jpeg_quality=75 if draft else 92)
        if draft:
            change = (DRAFT_SECONDS / max(monotonic() - start, 1e-3)) ** 0.25
            self._draft_size = min(max(round(self._draft_size * change), SMALLEST), self._size)
