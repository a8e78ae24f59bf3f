"""A viewer in this process, and a client that speaks to it over loopback as its page would."""

import http.client
import io
import shlex
import socket
import threading
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import cache
from time import monotonic
from unittest import mock

import msgspec
import numpy as np
from nerfstudio.scripts.viewer import run_viewer
from nerfstudio.viewer.render_state_machine import RenderStateMachine
from nerfstudio.viewer.viewer import Viewer
from own_rig import Rig, street
from PIL import Image
from viser._icons import svg_from_icon
from websockets.sync.client import connect

from splatad_ns.drive.log import Track
from splatad_ns.drive.selection import select
from splatad_ns.geometry import Trajectory
from splatad_ns.simulation import pose

PATIENCE = 60
"""Seconds after which a wait is taken for a hang."""
CAR, CAR_LABEL = "a/<b id=x>{1+1}", "**car**"
"""The car ahead, named in paths, HTML, MDX and Markdown."""
SHARED_HOST = "shared.invalid"

icon = cache(svg_from_icon)
"""viser searches an archive for each, which takes most of a viewer's start."""


def train_street(ns, folder, sensors=None, steps=30):
    """The built-in drive from files, with a parked box on the road and one far off in the sky."""
    log = street()

    def parked(name, label, size, *place):
        times = np.array(log.span)
        return Track(name, label, size, Trajectory(times, np.stack([log.ego.at(0.0) @ pose(*place)] * 2)))

    tracks = [replace(t, id=CAR, label=CAR_LABEL) if t.id == "turning" else t for t in log.tracks]
    tracks += [parked("007", "car", (4, 2, 2), 7, -3, 1), parked("unseen", "balloon", (4, 30, 20), 160, 0, 40)]
    rig = Rig(folder / "rig", select(replace(log, tracks=tuple(tracks)), sensors))
    return ns.train(folder, steps=steps, drive=["--data", rig.save()])


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def no_tunnel():
    """Stands in for viser's public tunnel, so that no test can open one."""
    with mock.patch("viser._viser.ViserTunnel") as tunnel:
        tunnel.return_value.on_connect.side_effect = lambda connected: connected(1)
        tunnel.return_value.get_url.return_value = f"https://{SHARED_HOST}"
        yield tunnel


@contextmanager
def serving(ns, run, *flags):
    """Runs `ns-viewer` up to its endless sleep, and gives its port."""
    with no_tunnel(), viewer_of(ns, run, *flags) as viewer:
        yield viewer.viser_server.get_port()


@contextmanager
def viewer_of(ns, run, *flags):
    class Started(Exception):
        pass

    with (
        mock.patch("viser._gui_api.svg_from_icon", icon),
        mock.patch.object(run_viewer, "time", **{"sleep.side_effect": Started}),
        mock.patch.object(Viewer, "update_scene", autospec=True) as last_call,
        suppress(Started),
    ):
        ns("ns-viewer", "--load-config", run / "config.yml", "--viewer.websocket-port", free_port(), *flags)
    viewer = last_call.call_args.args[0]
    try:
        yield viewer
    finally:
        for thread in threading.enumerate():
            if isinstance(thread, RenderStateMachine):
                thread.running = False
                thread.join()
        viewer.viser_server.stop()


def status(port, path="/", **headers):
    """Of a request to our own server on loopback, sent as written."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)) as connection:
        connection.request("GET", path, headers=headers)
        return connection.getresponse().status


def websocket_status(port, **headers):
    """101 if it is accepted."""
    upgrade = {"Sec-WebSocket-Key": "A" * 22 + "==", "Sec-WebSocket-Version": "13"}
    return status(port, Upgrade="websocket", Connection="Upgrade", **upgrade, **headers)


def small(image, size=(48, 28)):
    image = Image.open(io.BytesIO(image)) if isinstance(image, bytes) else Image.fromarray(image)
    return np.array(image.convert("RGB").resize(size, Image.Resampling.BOX), dtype=float)


def resembles(shown, wanted, other):
    """Whether, where two pictures differ most, a third is the first and not the second."""
    change = np.abs(wanted - other).sum(axis=-1)
    where = change > change.max() / 2
    return np.abs(shown - wanted)[where].mean() < np.abs(shown - other)[where].mean() / 2


class Page:
    """Keeps the latest message of each type about each node, and each control's properties."""

    def __init__(self, client):
        self.client, self.latest, self.controls, self.notices = client, {}, {}, []

    @staticmethod
    @contextmanager
    def at(port):
        with connect(f"ws://127.0.0.1:{port}", max_size=None, max_queue=None, proxy=None, close_timeout=0) as client:
            page = Page(client)
            view = {"wxyz": [1.0, 0, 0, 0], "position": [0.0, 0, 0], "look_at": [0.0, 1, 1], "fov": 1.0}
            page.send("ViewerCameraMessage", **view, up_direction=[0.0, 0, 1], aspect=48 / 28)
            page.until(lambda: page.get("SetCameraFovMessage") and page.get("BackgroundImageMessage"))
            yield page

    def send(self, kind, **fields):
        self.client.send(msgspec.msgpack.encode({"type": kind, **fields}))

    def get(self, kind, node=None):
        return self.latest.get((kind, node))

    def control(self, label):
        """Ours are added after nerfstudio's."""
        return next((each for each in reversed(self.controls.values()) if each.get("label") == label), None)

    def set(self, label, value=True):
        self.control(label)["value"] = value
        self.send("GuiUpdateMessage", id=self.control(label)["id"], updates={"value": value})

    def select(self, option):
        """Each change is awaited, since viser may handle two messages in either order."""
        for value in ("none", option):
            if self.control("Actor")["value"] != value:
                self.set("Actor", value)
                self.until(
                    lambda value=value: self.control("Hide")["visible"] == self.has_handles() == (value == option)
                )

    def has_handles(self):
        return self.get("SetSceneNodeVisibilityMessage", "/selected")["visible"]

    def until(self, condition):
        deadline = monotonic() + PATIENCE
        while not condition():
            assert monotonic() < deadline, f"The page never showed it, and was told {self.notices}."
            with suppress(TimeoutError):
                for message in msgspec.msgpack.decode(self.client.recv(timeout=1)):
                    self._keep(message)

    def notice(self):
        self.until(lambda: self.notices)
        return self.notices.pop(0)

    def command(self, button):
        """The words of the command that a button shows, as a shell would read them."""
        self.latest.pop(("GuiAddMarkdownMessage", None), None)
        self.set(button)
        self.until(lambda: self.get("GuiAddMarkdownMessage"))
        _, line, _ = self.get("GuiAddMarkdownMessage")["markdown"].splitlines()
        return shlex.split(line)

    def add_keyframes(self):
        for index, height in enumerate((10.0, 20.0)):
            self.look_from([0.0, 0, height])
            self.set("Add Keyframe")
            self.until(lambda index=index: self.get("CameraFrustumMessage", f"/render_cameras/{index}"))
        self.until(
            lambda: (
                self.control("Duration (sec)")["value"] == 2
                and self.get("CatmullRomSplineMessage", "/render_camera_spline")
            )
        )

    def look_from(self, position):
        """Along the world's x."""
        view = {"wxyz": [0.5, -0.5, 0.5, -0.5], "position": position, "look_at": [99.0, 0, position[2]], "fov": 1.0}
        self.send("ViewerCameraMessage", **view, up_direction=[0.0, 0, 1], aspect=48 / 28)

    def picture(self):
        return small(self.get("BackgroundImageMessage")["rgb_bytes"])

    def cloud(self, name):
        """Points in metres, and their colours."""
        message = self.get("PointCloudMessage", f"/lidar/{name}") or {"points": b"", "colors": b""}
        points, colours = np.frombuffer(message["points"], np.float32), np.frombuffer(message["colors"], np.uint8)
        return points.reshape(-1, 3) / 10, colours.reshape(-1, 3)

    def shows_cloud(self, name, points):
        shown, _ = self.cloud(name)
        return len(points) > 0 and shown.shape == points.shape and np.allclose(shown, points, atol=1e-3)

    def _keep(self, message):
        kind = message["type"]
        self.latest[kind, message.get("name")] = message
        if kind.startswith("GuiAdd"):
            self.controls[message["id"]] = message
        elif kind == "GuiUpdateMessage":
            self.controls.get(message["id"], {}).update(message["updates"])
        elif kind == "GuiRemoveMessage":
            self.controls.pop(message["id"], None)
        elif kind == "NotificationMessage":
            self.notices.append(message["body"])
