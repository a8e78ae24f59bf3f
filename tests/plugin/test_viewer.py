"""The viewer, spoken to over loopback as its page would."""

import io
import subprocess
from contextlib import contextmanager

import msgspec
import numpy as np
import pytest
from nerfstudio.scripts.viewer import run_viewer
from PIL import Image
from scipy.spatial.transform import Rotation
from viewing import Page, free_port, status, websocket_status
from websockets.sync.client import connect

from splatad_ns.dataparsers.demo import Demo

LOG = Demo(frames=4, width=48, height=28).read()
FIRST = LOG.images[0]


@contextmanager
def page(ns, command, *arguments, drive=()):
    """Starts a viewer and looks through the first camera."""
    port = free_port()
    line = ns.line(command, *arguments, "--viewer.websocket-port", port, *drive)
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, bufsize=1) as process:
        try:
            assert f"ws://127.0.0.1:{port}" in next(said for said in process.stdout if "ws://" in said)
            with connect(f"ws://127.0.0.1:{port}", max_size=None, proxy=None, close_timeout=0) as client:
                yield client
        finally:
            process.kill()


def receive(client, kind, wanted=lambda message: True):
    while True:
        for message in msgspec.msgpack.decode(client.recv(timeout=120)):
            if message["type"] == kind and wanted(message):
                return message


def look_through_the_first_camera(client):
    pose, camera = LOG.world_from_sensor(FIRST), FIRST.sensor
    state = {
        "type": "ViewerCameraMessage",
        "wxyz": np.roll(Rotation.from_matrix(pose[:3, :3]).as_quat(), 1).tolist(),
        "position": (10 * pose[:3, 3]).tolist(),
        "look_at": (10 * (pose[:3, 3] + pose[:3, 2])).tolist(),
        "up_direction": [0.0, 0.0, 1.0],
        "fov": float(2 * np.arctan(camera.cy / camera.fy)),
        "aspect": camera.width / camera.height,
    }
    client.send(msgspec.msgpack.encode(state))


def test_the_viewer_opens_at_the_first_camera_and_shows_the_scene(ns, run):
    with page(ns, "ns-viewer", "--load-config", run / "config.yml") as client:
        receive(client, "CameraFrustumMessage")
        look_through_the_first_camera(client)
        position = receive(client, "SetCameraPositionMessage")["position"]
        frame = Image.open(io.BytesIO(receive(client, "BackgroundImageMessage")["rgb_bytes"]))
    np.testing.assert_allclose(np.array(position) / 10, LOG.world_from_sensor(FIRST)[:3, 3] + [0, 0, 0.3], atol=0.1)
    shown, truth = np.array(frame.resize((48, 28), Image.Resampling.BOX)), FIRST.load()
    assert np.corrcoef(shown.ravel(), truth.ravel())[0, 1] > 0.7


def test_training_goes_on_with_a_page_open(ns, tmp_path):
    flags = ["--vis", "viewer"]
    with page(ns, "ns-train", *ns.training(tmp_path, *flags, steps=100_000, drive=[]), drive=ns.drive) as client:
        receive(client, "CameraFrustumMessage")
        look_through_the_first_camera(client)
        receive(client, "BackgroundImageMessage")
        # The counter is updated just after the step at which a camera optimiser of another type would be fatal.
        counter = receive(client, "GuiUpdateMessage", lambda m: str(m["updates"].get("markdown", "Step: 0"))[6] != "0")
        assert int(counter["updates"]["markdown"].split()[1]) > 0

        port, config = client.socket.getpeername()[1], next(tmp_path.rglob("config.yml"))
        assert (status(port, "/.." * 20 + str(config)), websocket_status(port, Host="site.invalid")) == (404, 403)
        with Page.at(port) as other:
            other.set("Simulated")
            other.select("turning (car)")
            other.set("Left (m)", "2")
            other.until(lambda: other.get("SetPositionMessage", "/selected/handles")["position"] == [0, 20, 0])
            other.set("Save scenario")
            assert other.notice().startswith(f"Saved {tmp_path}")
            other.until(lambda: other.cloud("simulated")[0].size)
            for _ in range(2):  # The first change may still be the edit's; the second is training's.
                before, _ = other.cloud("simulated")
                other.until(lambda before=before: not other.shows_cloud("simulated", before))
            assert other.cloud("simulated")[0].size and not other.notices


@pytest.mark.parametrize(
    ("flags", "host"),
    [
        ([], "127.0.0.1"),
        (["--viewer.websocket-host", "0.0.0.0"], "0.0.0.0"),
        (["--viewer.websocket_host=0.0.0.0"], "0.0.0.0"),
    ],
)
def test_the_viewer_listens_on_loopback_unless_told_otherwise(ns, trained, monkeypatch, flags, host):
    hosts = []
    monkeypatch.setattr(run_viewer, "_start_viewer", lambda config, *_: hosts.append(config.viewer.websocket_host))
    ns("ns-viewer", "--load-config", trained / "config.yml", *flags)
    assert hosts == [host]
