import re
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
import requests
import yaml
from serving import wire
from serving.pictures import opened, same

from splatad_ns.cli import serve as command
from splatad_ns.errors import InputError
from splatad_ns.serving.sensorsim.scene import ServedScene
from splatad_ns.serving.world import World
from splatad_ns.simulation import Scenario, Simulator, pose

STORED = Path(__file__).parents[1] / "stored"
RUN = STORED / "run-3"


def test_a_server_logs_errors_as_text_and_stops_cleanly_on_sigterm():
    arguments = ["-c", "from splatad_ns.cli.main import main; main()", "serve", RUN, "--protocol", "sensorsim"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, *arguments, "--port", "0", "--device", "cpu"], **pipes) as server:
        try:
            address = re.search(r" at (127\.0\.0\.1:\d+) ", server.stdout.readline())[1]
            with grpc.insecure_channel(address) as channel, pytest.raises(grpc.RpcError, match="NOT_FOUND"):
                call = channel.unary_unary("/nre.grpc.protos.sensorsim.SensorsimService/get_available_cameras")
                call(wire.encode({1: "[red]\x1b[2J\n"}))
        finally:
            server.terminate()
        error, last = server.communicate(timeout=60)[0].splitlines()
    assert error.startswith("Error: get_available_cameras: There is no scene '[red] [2J '")
    assert (last, server.returncode) == ("Stopped.", 0)


@pytest.mark.filterwarnings("ignore:Only 0% of the walls")
@pytest.mark.parametrize("protocol", ["sensorsim", "neuroncap"])
def test_a_server_shows_a_scenarios_terrain_until_ctrl_c(protocol, tmp_path, monkeypatch, capsys):
    terrain = {"file": str(STORED / "terrain-1.safetensors"), "position": [-10, 0], "height": 0, "refine": False}
    Scenario.of({"terrain": terrain}).save(scenario := tmp_path / "scenario.yaml")
    simulator, replies = Simulator.load(RUN, "cpu"), []
    camera, ego = simulator.cameras["front"], pose(z=30, pitch=1)
    placed, (stamp,) = ego @ camera.ego_from_sensor, World(simulator).microseconds(0.1)

    def ask_and_interrupt(_):
        replies.append(address := re.search(r" at (\S+) ", capsys.readouterr().out)[1])
        if protocol == "neuroncap":
            shot = {"pose": (pose(*simulator.origin.position) @ placed).tolist(), "timestamp": stamp}
            shot |= {"camera_name": "front", "image_format": "png"}
            replies.append(requests.post(f"http://{address}/render_image", json=shot).content)
        else:
            with grpc.insecure_channel(address) as channel:
                call = channel.unary_unary("/nre.grpc.protos.sensorsim.SensorsimService/render_rgb")
                request = wire.image_request(wire.spec("front"), (stamp, stamp + 1), [placed], scene="")
                replies.append(wire.decode(call(wire.encode(request)))[1][0])
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(command, "time", SimpleNamespace(sleep=ask_and_interrupt))
    command.serve([RUN], protocol, 0, scenario=scenario, adjust_poses=protocol == "sensorsim", device="cpu")
    address, image = replies
    bare, joined = (each.render_camera(camera, 0.1, ego).rgb for each in (simulator, simulator.with_terrain(terrain)))
    assert same(opened(image), joined) and not same(bare, joined) and capsys.readouterr().out == "Stopped.\n"
    socket.create_server(("127.0.0.1", int(address.partition(":")[2]))).close()


def test_what_cannot_be_served_is_refused_before_anything_is_loaded(tmp_path):
    missing = tmp_path / "missing"
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(InputError, match=r"Port \d+ .* is taken"):
        command.serve([missing], "neuroncap", other.getsockname()[1])
    for runs, protocol, options, text in (
        ([missing] * 2, "neuroncap", {}, "only one"),
        ([missing], "sensorsim", {"parked": ("7",)}, "for neuroncap"),
        ([missing], "sensorsim", {"port": 70_000}, "65535"),
        ([missing], "sensorsim", {"host": ""}, "must not be empty"),
    ):
        with pytest.raises(InputError, match=text):
            command.serve(runs, protocol, **options)


def test_the_manuals_scenario_lists_alpasims_cameras(crossing):
    listing = re.search(r"```yaml\n(.*?)```", (STORED.parents[1] / "docs/serving.md").read_text("utf8"), re.S)[1]
    listed = ServedScene(crossing, Scenario.of(yaml.safe_load(listing))).available_cameras().available_cameras
    assert [each.logical_id for each in listed] == ["camera_front_wide_120fov", "camera_front_tele_30fov"]
    assert listed[0].intrinsics.opencv_pinhole_param.focal_length_x == pytest.approx(960 / 3**0.5)
