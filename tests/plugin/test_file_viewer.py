"""`splatad view`, through a client that speaks as its page would."""

import sys
import threading
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest
from splat_files import ball, write_ply
from viewing import Page, free_port, icon, no_tunnel, resembles, small, status, websocket_status

from splatad_ns.cli.main import main
from splatad_ns.simulation import Scenario, Simulator
from splatad_ns.viewer.app import FileViewer
from splatad_ns.viewer.page import SCALE

HANDLE = "/lights/point-0/handle"
LEFT, RIGHT = np.s_[14:18, 18:22, 1], np.s_[14:18, 26:30, 1]
"""Of the ball in a page's picture."""


def view(*arguments):
    with mock.patch.object(sys, "argv", ["splatad", "view", *map(str, arguments)]):
        main()


@contextmanager
def opened(*arguments):
    """The command runs on a thread until it is interrupted."""
    viewers, started, done, step = [], threading.Event(), threading.Event(), FileViewer.step

    def step_until_done(viewer):
        viewers.append(viewer), started.set()
        if done.is_set():
            raise KeyboardInterrupt
        step(viewer)

    thread = threading.Thread(target=view, args=(*arguments, "--size", 96, "--port", free_port()), daemon=True)
    with (
        no_tunnel(),
        mock.patch.object(FileViewer, "step", step_until_done),
        mock.patch("viser._gui_api.svg_from_icon", icon),
    ):
        thread.start()
        try:
            assert started.wait(60) and viewers[0].server.get_host() == "127.0.0.1"
            with Page.at(viewers[0].server.get_port()) as page:
                yield page
        finally:
            done.set()
            thread.join()


def downloaded(page, path):
    page.latest.pop(("FileTransferPart", None), None)
    page.set("Download scenario")
    page.until(lambda: page.get("FileTransferPart"))
    path.write_bytes(page.get("FileTransferPart")["content"])
    return Scenario.load(path)


@pytest.fixture
def ply(tmp_path):
    return write_ply(tmp_path / "ball.ply", ball(up=(0, 0, 1), radius=0.5), comments=["Vertical Axis: z"])


def test_a_dragged_lamp_lights_a_splat_file_and_the_switch_takes_it_away(ply, tmp_path):
    (tmp_path / "dark.yaml").write_text("lighting: {recorded: 0}")
    with opened(ply, "--lighting", tmp_path / "dark.yaml") as page:
        assert page.picture().max() < 5 and not page.control("Headlights")
        port = page.client.socket.getpeername()[1]
        assert (status(port, "/.." * 20 + str(ply)), websocket_status(port, Origin="http://site.invalid")) == (404, 403)
        page.set("Add a point light")
        page.until(lambda: page.get("TransformControlsMessage", HANDLE))
        for left, lit, dark in ((6, LEFT, RIGHT), (-6, RIGHT, LEFT)):
            place = {"position": [-2 * SCALE, left * SCALE, 0.0], "wxyz": [1.0, 0, 0, 0]}
            page.send("TransformControlsUpdateMessage", name=HANDLE, **place)
            page.until(lambda lit=lit, dark=dark: page.picture()[lit].mean() > 25 + 2 * page.picture()[dark].mean())
        (lamp,) = downloaded(page, tmp_path / "s.yaml").entry.lighting.lights
        assert lamp.position == pytest.approx((-1 / 3, -1, 0), abs=0.03)  # the page shows the ball with a radius of 3

        page.set("Relight", False)
        page.until(lambda: page.picture()[LEFT].mean() > 50 and page.get("RemoveSceneNodeMessage", HANDLE))
        assert not page.notices


def test_a_scene_follows_the_time_and_takes_the_presets(small_run, tmp_path):
    simulator = Simulator.load(small_run[0], "cpu")
    early, late, night = (
        small(simulator.with_lighting(lighting).render_camera("front", time).rgb)
        for time, lighting in ((0, None), (0.8, None), (0.8, "night"))
    )
    with opened(small_run[0]) as page:
        page.until(lambda: resembles(page.picture(), early, late))
        page.set("Time (s)", 0.8)
        page.until(lambda: resembles(page.picture(), late, early))
        page.set("Relight")
        page.until(lambda: resembles(page.picture(), night, late))

        page.set("Add a spot light")
        page.until(lambda: page.control("On the vehicle")["visible"])
        (free,) = downloaded(page, tmp_path / "s.yaml").apply(simulator).lighting.lights
        page.set("On the vehicle")
        page.until(lambda: downloaded(page, tmp_path / "s.yaml").entry.lighting.lights[0].fixed_to == "ego")
        carried = Scenario.load(tmp_path / "s.yaml").apply(simulator).lights(0.8)[0]
        assert (*carried.position, carried.yaw_deg) == pytest.approx((*free.position, free.yaw_deg), abs=1e-3)

        page.set("Exposure (stops)", float("nan"))
        assert "exposure" in page.notice()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("cloud.ply", "cloud.ply is not a splat file"),
        ("cut.ply", "cut.ply is cut short"),
        ("route.yaml", "of no kind that can be shown"),
        ("gone.safetensors", "gone.safetensors is missing"),
        ("ball.ply --size 5", "--size must be"),
        ("ball.ply --scenario route.yaml", "no drive, so it takes no ego"),
        ("ball.ply --lighting fixed.yaml", "no 'ego' to fix a light to"),
        ("ball.ply --lighting route.yaml", "has no lighting"),
    ],
)
def test_what_cannot_be_shown_is_refused_in_one_line(ns, ply, monkeypatch, arguments, message):
    monkeypatch.chdir(ply.parent)
    write_ply("cloud.ply", {axis: np.zeros(3) for axis in "xyz"})
    ply.with_name("cut.ply").write_bytes(ply.read_bytes()[:5000])
    ply.with_name("route.yaml").write_text("ego: {shift: {left: 1}}")
    ply.with_name("fixed.yaml").write_text("lighting: {sun: {fixed_to: ego}}")
    assert message in ns.refusal(view, *arguments.split())
