"""A real server on loopback, called as NeuroNCAP calls it."""

import base64
import io
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from serving.pictures import opened, same, stamps
from stage import CAMERA

from splatad_ns.errors import InputError
from splatad_ns.serving.hosting import Address
from splatad_ns.serving.neuroncap import server
from splatad_ns.serving.neuroncap.renderer import Renderer
from splatad_ns.simulation import Scenario, Trajectory, pose

MAP = pose(400, 1100, 2)
"""From the scene's frame to the dataset's."""


@contextmanager
def client_of(simulator, scenario=None, names=(), **options):
    with server.serving(Renderer(simulator, Scenario.of(scenario or {}), **options), Address(), names) as address:

        def call(path, body=None, headers=None):
            with closing(HTTPConnection(*address, timeout=30)) as connection:
                sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
                connection.request("GET" if body is None else "POST", path, sent, headers or {})
                reply = connection.getresponse()
                return SimpleNamespace(status=reply.status, kind=reply.headers["Content-Type"], body=reply.read())

        def image(seconds):
            reply = call("/render_image", shot(seconds))
            assert reply.kind == "text/plain", reply
            return torch.load(io.BytesIO(base64.b64decode(reply.body, validate=True))).numpy()

        call.image, call.json = image, lambda *request: json.loads(call(*request).body)
        yield call


def shot(time, **changes):
    placed = MAP @ CAMERA.ego_from_sensor  # the recorded vehicle stands at the scene's origin
    return {"pose": placed.tolist(), "timestamp": stamps(time)[0], "camera_name": "front"} | changes


def actor(uuid, times, *poses, dims=(2, 4, 1.5)):
    placed = (MAP @ np.stack(poses)).tolist()
    return {"uuid": uuid, "timestamps": stamps(*times), "poses": placed, "dims": dims, "is_target_actor": True}


def photo(simulator, time):
    return simulator.render_camera("front", time, simulator.ego.at(time)).rgb


def path(times, *poses):
    return Trajectory(np.array(times, float), np.stack(poses))


def test_a_run_is_in_the_datasets_own_frame_and_time(crossing):
    with client_of(crossing) as call:
        assert call.json("/alive") is True and call.json("/start_time") == stamps(0)[0]
        (car,) = call.json("/get_actors")  # neither the parked cars nor the mover without a label
        assert (car["uuid"], car["dims"], car["timestamps"][0]) == ("7", [2, 4, 1.5], stamps(0)[0])
        np.testing.assert_allclose(np.array(car["poses"])[0, :3, 3], (410, 1099, 2.5))
        recorded = call.image(1)
        assert recorded.dtype == np.uint8 and same(recorded, photo(crossing, 1))
        assert call.json("/update_actors", [car]) is None and same(call.image(1), recorded)

        png, jpeg = (call("/render_image", shot(1, image_format=each)) for each in ("png", "jpg"))
        assert png.kind == "image/png" and same(opened(png.body), recorded)
        assert jpeg.kind == "text/jpeg" and np.abs(opened(jpeg.body) - 1.0 * recorded).mean() < 2


def test_a_pose_gets_the_learned_corrections_unless_they_are_turned_off(crossing):
    exact = CAMERA.ego_from_sensor @ np.linalg.inv(crossing.cameras["front"].ego_from_sensor)
    with client_of(crossing, adjust_poses=False) as call:
        assert same(call.image(1), crossing.render_camera("front", 1, exact).rgb)
        assert not same(call.image(1), photo(crossing, 1))


def test_an_update_replaces_the_whole_set(crossing):
    left, right = (pose(6, 1, 0), pose(6, 3, 0)), (pose(7, -1, 0), pose(7, -3, 0))
    with client_of(crossing, parked=["parked"]) as call:
        listed = call.json("/get_actors")
        assert [each["uuid"] for each in listed] == ["7", "parked"]
        call("/update_actors", [])
        assert same(call.image(1), photo(crossing.remove_actor(7).remove_actor("parked"), 1))

        call("/update_actors", [actor("parked", (0, 2), *left), actor("parked", (0, 2), *right)])
        twice = crossing.remove_actor(7).clone_actor("parked", "copy").place_actor("parked", path((0, 2), *left))
        assert same(call.image(1), photo(twice.place_actor("copy", path((0, 2), *right)), 1))
        assert call.json("/get_actors") == listed


def test_a_scale_holds_for_the_next_update_and_other_dims_are_noted(crossing, caplog):
    placed = crossing.place_actor(7, path([0], pose(6)))
    with client_of(crossing) as call:
        assert call.json("/set_actor_scale", 1.5) is None
        call("/update_actors", sent := [actor("7", [1], pose(6), dims=(3, 6, 2.25))])
        assert same(call.image(1), photo(placed.scale_actor(7, 1.5), 1)) and not caplog.records
        call("/update_actors", sent)
        assert same(call.image(1), photo(placed, 1)) and "drawn at 2.0 × 4.0 × 1.5 m" in caplog.text


def test_after_the_log_the_world_is_held_and_the_clients_actors_go_on(crossing):
    held = crossing.place_actor("unlabelled-0", path([0], crossing.actor("unlabelled-0").trajectory.at(2)))
    with client_of(crossing) as call:
        assert same(call.image(30), photo(held.place_actor(7, path([0], crossing.actor(7).trajectory.at(2))), 2))
        ends = pose(6, 20), pose(6, -2)
        call("/update_actors", [actor("7", (4, 6), *ends), actor("7", (0, 1), pose(4), pose(4))])
        assert same(call.image(5.8), photo(held.place_actor(7, path((0.2, 2.2), *ends)), 2))
        assert same(call.image(30), photo(held.place_actor(7, path([0], ends[1])), 2))


def test_bad_requests_are_explained_and_logged_and_change_nothing(crossing, caplog, monkeypatch):
    monkeypatch.setattr(server, "MAX_BYTES", 100_000)
    good = actor("7", (0, 2), pose(6), pose(7))
    bad = [
        ("/render_image", b"{", 400, "Invalid JSON"),
        ("/render_image", b"\xff", 400, "Invalid JSON"),
        ("/render_image", shot(1, camera_name="rear"), 400, "no camera 'rear'"),
        ("/render_image", shot(1, timestamp=10**6), 400, "before stage begins"),
        ("/render_image", shot(1, timestamp=1000 * stamps(1)[0]), 400, "another clock"),
        ("/render_image", shot(1, timestamp=10**30), 400, "timestamp"),
        ("/render_image", shot(1, pose=np.ones((4, 4)).tolist()), 400, "rotation and a translation"),
        ("/render_image", shot(1, pose=np.full((4, 4), np.nan).tolist()), 400, "finite"),
        ("/render_image", shot(1, pose=np.eye(4)[:3].tolist()), 400, r"pose\[3\] is missing"),
        ("/render_image", shot(1, image_format="tiff"), 400, "image_format"),
        ("/render_image", shot(1, width=10), 400, "width is not a known key"),
        ("/update_actors", good, 400, "array"),
        ("/update_actors", [good, good | {"uuid": "ghost"}], 400, r"\[1\]: There is no actor .* 'ghost'"),
        ("/update_actors", [good | {"timestamps": stamps(1, 1)}], 400, "times must rise"),
        ("/update_actors", [good | {"timestamps": stamps(1)}], 400, "2 poses for 1 timestamps"),
        ("/update_actors", [good] * 66, 413, "limit is 64"),
        ("/update_actors", b"[" + b" " * 3_000_000 + b"]", 413, "over the limit"),
        ("/set_actor_scale", 0, 400, "0.1"),
        ("/update_actors", None, 404, "POST /update_actors"),
    ]

    def both(case):
        reply = call(*case[:2])
        assert reply.status == case[2] and re.search(case[3], json.loads(reply.body)["detail"]), reply
        assert (call.image(1) == alone).all()

    with client_of(crossing) as call, ThreadPoolExecutor(4) as clients:
        alone = call.image(1)
        list(clients.map(both, bad))
        assert call("/update_actors", b"", {"Content-Length": str(10**12)}).status == 413
    assert sum(record.name == "splatad_ns.serving" for record in caplog.records) == len(bad) + 1


def test_a_call_in_progress_holds_up_no_poll_and_is_answered_before_the_server_stops(crossing, monkeypatch):
    started, polled, render = threading.Event(), threading.Event(), Renderer.render_image

    def slowly(*given):
        started.set()
        assert polled.wait(30)
        time.sleep(0.2)
        return render(*given)

    monkeypatch.setattr(Renderer, "render_image", slowly)
    with ThreadPoolExecutor(1) as client, client_of(crossing) as call:
        reply = client.submit(call.image, 1)
        assert started.wait(30) and call.json("/alive")
        polled.set()
    assert same(reply.result(), photo(crossing, 1))


def test_web_pages_are_refused(crossing):
    pages = [{"Origin": "https://site.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}]
    with client_of(crossing, names=["Renderer"]) as call:
        for headers in (*pages, {"Host": "site.example:8000"}, {"Host": "127.0.0.1.site.example"}):
            assert call("/get_actors", None, headers).status == call("/update_actors", [], headers).status == 403
        assert same(call.image(1), photo(crossing, 1))
        for host in ("localhost:9", "renderer:8000", "[::1]:8000"):
            assert call("/alive", None, {"Host": host}).status == 200


def test_a_scenario_gives_the_lighting_and_no_actors_or_cameras(crossing):
    with client_of(crossing, {"lighting": "dusk"}) as call:
        assert same(call.image(1), photo(crossing.with_lighting("dusk"), 1))
    for scenario in ({"actors": [{"id": "7", "remove": True}]}, {"cameras": ["front"]}, {"end": 1}):
        with pytest.raises(InputError, match=f"the client decides {min(scenario)}"):
            Renderer(crossing, Scenario.of(scenario))
    with pytest.raises(InputError, match="saw nothing"):
        Renderer(crossing, Scenario(), ["unseen"])


def test_a_camera_may_be_named_without_its_prefix(crossing, monkeypatch):
    monkeypatch.setattr(type(crossing), "cameras", {"CAM_FRONT": crossing.cameras["front"], **crossing.cameras})
    with client_of(crossing) as call:
        assert call("/render_image", shot(1, camera_name="FRONT")).body == call("/render_image", shot(1)).body
