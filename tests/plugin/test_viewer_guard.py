"""Whom the viewer's server lets in, and which files a page can have read or written. All of it is on loopback."""

import json
import shutil
import socket
from dataclasses import replace
from unittest import mock
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
import viser
from nerfstudio.utils import install_checks
from PIL import Image
from viewing import CAR, CAR_LABEL, SHARED_HOST, Page, free_port, no_tunnel, serving, status, websocket_status

from splatad_ns.simulation import Simulator
from splatad_ns.viewer.server import GuardedServer


@pytest.fixture(scope="module")
def server():
    with no_tunnel():
        server = GuardedServer("127.0.0.1", free_port(), verbose=False)
        yield server
        server.stop()


def test_only_the_clients_own_files_are_served(server, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("mine")
    outside = ["/.." * 20 + str(secret), "/%2e%2e" * 20 + str(secret), f"/{secret}", "/../package.json", "/assets"]
    assert [status(server.get_port(), path) for path in outside] == [404] * 5
    assert [status(server.get_port(), path) for path in ("/", "/?darkMode", "/logo.svg")] == [200] * 3


def test_the_page_has_no_analytics_and_it_and_its_workers_may_reach_no_other_host(server):
    worker = next(path for path in server.client_files if "WebsocketServerWorker" in path)
    for path in (worker, "/"):
        with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{server.get_port()}{path}") as response:
            policy, text = response.headers["Content-Security-Policy"], response.read().decode()
        assert policy.startswith("default-src 'self';") and "connect-src" not in policy
    assert "googletagmanager" not in text and text.count("<script") == text.count('<script type="module"') == 1


@pytest.mark.parametrize(
    ("host", "origin", "admitted"),
    [
        ("127.0.0.1:7007", "http://127.0.0.1:7007", True),
        ("LOCALHOST:9000", "http://localhost:9000", True),  # through ssh -L
        ("[::1]:9000", "http://[::1]:9000", True),
        ("127.0.0.1:7007", None, True),
        ("127.0.0.1:7007", "https://site.invalid", False),
        ("127.0.0.1:7007", "http://127.0.0.1:8888", False),
        ("127.0.0.1:7007", "null", False),
        ("site.invalid:7007", "http://site.invalid:7007", False),  # its DNS points here
        ("localhost.site.invalid", None, False),
        ("192.0.2.1:7007", None, False),
        ("[", None, False),
    ],
)
def test_a_foreign_host_or_origin_is_refused(server, host, origin, admitted):
    headers = {"Host": host} | ({"Origin": origin} if origin else {})
    found = status(server.get_port(), **headers), websocket_status(server.get_port(), **headers)
    assert found == ((200, 101) if admitted else (403, 403))


@pytest.mark.parametrize("given", ["0.0.0.0", "rig.invalid"])
def test_a_host_that_the_user_gave_is_admitted_by_address_and_by_name(monkeypatch, given):
    monkeypatch.setenv("SPLATAD_VIEWER_HOSTS", "one.invalid, Proxy.invalid")
    monkeypatch.setattr(socket, "getfqdn", lambda: "gpu.invalid")
    with mock.patch.object(viser.ViserServer, "__init__", return_value=None):  # nothing listens
        server = GuardedServer(given, 7007)
    for name in (given, "192.0.2.1", "localhost", "gpu.invalid", socket.gethostname(), "proxy.invalid"):
        assert server.admits([f"{name}:80"], [f"http://{name}:80"])
        assert not server.admits([f"{name}:80"], ["http://site.invalid"])
    assert server.admits(["localhost:7007"], ["https://proxy.invalid"])
    assert not any(server.admits(hosts, []) for hosts in (["site.invalid"], [], ["localhost", "site.invalid"]))


def test_the_flag_opens_the_tunnel_and_admits_its_host(ns, street):
    with serving(ns, street, "--viewer.make-share-url", True) as port:
        assert viser._viser.ViserTunnel.call_count == 1
        assert websocket_status(port, Host=SHARED_HOST, Origin=f"https://{SHARED_HOST}") == 101


def test_the_legacy_viewer_is_refused(ns, street, tmp_path):
    with mock.patch("nerfstudio.viewer_legacy.server.viewer_state.ViserServer", side_effect=AssertionError):
        viewing = ns.refusal("ns-viewer", "--load-config", street / "config.yml", "--vis", "viewer_legacy")
        training = ns.refusal("ns-train", *ns.training(tmp_path, "--vis", "viewer_legacy"))
    assert viewing == training and "Give --vis viewer" in viewing


@pytest.fixture(scope="module")
def run(street, tmp_path_factory):
    """In a folder whose name means something to a shell and to Markdown."""
    return shutil.copytree(street, tmp_path_factory.mktemp("view") / "a 'run' ``` ![x](y.png)")


@pytest.fixture(scope="module")
def page(ns, run):
    with serving(ns, run) as port, Page.at(port) as page:
        page.set("Generate Command")
        assert "needs two keyframes" in page.notice()
        page.add_keyframes()
        yield page


def test_no_message_opens_a_tunnel_or_changes_more_than_a_value(page):
    page.send("ShareUrlRequest")
    page.send("GuiUpdateMessage", id=page.control("Render name")["id"], updates={"value": "two", "label": "x"})
    page.send("NoSuchMessage")
    page.client.send("text")
    assert "two" not in page.command("Generate Command")[5]
    assert not viser._viser.ViserTunnel.called
    theme = page.get("ThemeConfigurationMessage")
    assert not theme["show_share_button"] and theme["titlebar_content"] is None


def test_controls_that_would_do_nothing_are_gone(page):
    idle = ("Camera type", "Crop Viewport", "Crop scale", "Train Util", "Train Speed", "Output Directory")
    assert [label for label in idle if page.control(label)] == [] and page.control("Max res")


def name_it(page, name):
    """viser may handle two messages in either order, but echoes a value to the other pages once it is set."""
    with Page.at(page.client.socket.getpeername()[1]) as other:
        other.until(lambda: other.control("Render name"))
        other.set("Render name", name)
        page.until(lambda: page.control("Render name")["value"] == name)


def test_a_camera_path_takes_only_a_plain_name_and_overwrites_nothing(page, run, tmp_path):
    (run / "camera_paths").mkdir(exist_ok=True)
    (run / "camera_paths/taken.json").write_text("mine")
    before = {path: path.read_bytes() for path in run.rglob("*.json")}
    for name in ("../dataparser_transforms", str(tmp_path / "drive"), "", "a\nb", "taken"):
        name_it(page, name)
        page.set("Generate Command")
        assert ("exists" if name == "taken" else "with no folder") in page.notice()
    assert {path: path.read_bytes() for path in run.rglob("*.json")} == before and not list(tmp_path.iterdir())


def test_load_path_opens_only_the_files_that_it_lists(page, run, tmp_path):
    name_it(page, "listed")
    page.command("Generate Command")
    shutil.copy(run / "camera_paths/listed.json", tmp_path / "outside.json")
    with Page.at(page.client.socket.getpeername()[1]) as other:
        name_it(page, "neither")
        other.until(lambda: other.control("Load Path") and other.control("Render name")["value"] == "neither")
        other.set("Load Path")
        other.until(lambda: other.control("Load"))
        listed = other.control("Camera Path")["options"]
        with mock.patch("nerfstudio.viewer.render_panel.open", create=True, side_effect=OSError) as opening:
            other.set("Camera Path", str(tmp_path / "outside.json"))
            other.command("Point cloud")  # by now it has been handled
            other.set("Load")
            other.until(lambda: opening.called)
    assert "listed.json" in listed and opening.call_args.args[0] == run / "camera_paths" / listed[0]


def test_the_export_tab_shows_commands_whatever_the_runs_folder_is_called(page, run):
    files = ["--load-config", str(run / "config.yml"), "--output-dir", str(run / "exports")]
    assert page.command("Camera poses") == ["ns-export", "cameras", *files]


def test_the_generated_command_renders_what_the_preview_shows(ns, page, run, monkeypatch):
    page.select(f"{CAR} ({CAR_LABEL})")
    page.set("Hide")
    page.until(lambda: not page.has_handles())
    page.set("Relight")
    page.set("Resolution", [64, 50])
    page.set("FPS", 1.0)
    name_it(page, "fly by")
    command = page.command("Generate Command")
    assert page.command("Generate Command") == command

    monkeypatch.setattr(install_checks, "check_ffmpeg_installed", lambda: None)  # it is asked for, but not used
    ns(*command, "--output-format", "images", "--image-format", "png")
    first = json.loads((run / "camera_paths/fly by.json").read_text())["camera_path"][0]
    plain, written = Simulator.load(run, "cpu"), np.array(Image.open(run / "renders/fly by/00000.png"), float)
    time, world_from_camera = plain.span[0], np.reshape(first["camera_to_world"], (4, 4)) @ np.diag([1, -1, -1, 1])
    focal = 25 / np.tan(np.radians(first["fov"]) / 2)
    mounting = np.linalg.inv(plain.ego.at(time)) @ world_from_camera
    camera = replace(plain.cameras["front"], ego_from_sensor=mounting, width=64, height=50, readout_time=0)
    camera = replace(camera, name="", fx=focal, fy=focal, cx=32, cy=25)
    edited, unedited = (each.with_lighting("night") for each in (plain.remove_actor(CAR), plain))
    errors = [
        np.abs(each.render_camera(camera, time, plain.ego.at(time), like="front").rgb - written).max()
        for each in (edited, unedited)
    ]
    assert errors[0] <= 3 and errors[1] > 10
