"""A real server on loopback, called with messages that are put together by field number."""

import base64
import math
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import pytest
from lens_models import LENSES
from serving import wire
from serving.pictures import EPOCH, opened, same, stamps
from serving.wire import SHUTTERS, decode, doubles, encode, image_request, spec, sweep_request

from splatad_ns.errors import InputError
from splatad_ns.geometry import to_child, to_parent
from splatad_ns.sensors import Camera, Distortion, Lens
from splatad_ns.serving.hosting import Address
from splatad_ns.serving.sensorsim import lenses
from splatad_ns.serving.sensorsim.scene import ServedScene
from splatad_ns.serving.sensorsim.server import MAX_BYTES, serving
from splatad_ns.simulation import Scenario, Simulator, Trajectory, pose

GENERATED = base64.b64decode(
    "CqACCgVzdGFnZRADGAQiTRpCCQAAAAAAAPA/EQAAAAAAAABAGQAAAAAAAAhAIQAAAAAAABBAKggAAAAAAAAUQDIIAAAAAAAAGEA6CAAAAAAAABxA"
    "KgFhOAZACEgCKQoAAAAAAAAAMRQAAAAAAAAAOlIKJwoPDQAAgD8VAAAAQB0AAEBAEhQNAAAAPxUAAAC/HQAAAD8lAAAAvxInCg8NAACAQBUAAABA"
    "HQAAQEASFA0AAAA/FQAAAL8dAAAAPyUAAAC/QlcKATcSUgonCg8NAACAPxUAAABAHQAAQEASFA0AAAA/FQAAAL8dAAAAPyUAAAC/EicKDw0AAIBA"
    "FQAAAEAdAABAQBIUDQAAAD8VAAAAvx0AAAA/JQAAAL9IAlUAALRCEsoBCgVzdGFnZRICEAEZCgAAAAAAAAAhFAAAAAAAAAAqUgonCg8NAACAPxUA"
    "AABAHQAAQEASFA0AAAA/FQAAAL8dAAAAPyUAAAC/EicKDw0AAIBAFQAAAEAdAABAQBIUDQAAAD8VAAAAvx0AAAA/JQAAAL8yVwoBNxJSCicKDw0A"
    "AIA/FQAAAEAdAABAQBIUDQAAAD8VAAAAvx0AAAA/JQAAAL8SJwoPDQAAgEAVAAAAQB0AAEBAEhQNAAAAPxUAAAC/HQAAAD8lAAAAvw=="
)
"""An AggregatedRenderRequest, as written by classes that were generated from AlpaSim's protos."""
STORED = Path(__file__).parents[1] / "stored"
FRONT, ENDS = spec("front"), np.array([0.98, 1.02])
SWERVE = Trajectory(ENDS, np.stack([pose(0, 0.5), pose(0.8, 0.6, yaw=0.06)]))
CUT_IN = Trajectory(ENDS, np.stack([pose(6, -1, 0.5), pose(6, -0.4, 0.5, yaw=0.1)]))
Code = grpc.StatusCode


@contextmanager
def client_of(*simulators, **scenario):
    with (
        serving(simulators, Scenario.of(scenario), Address()) as address,
        grpc.insecure_channel(str(address)) as channel,
    ):

        def call(name, request=b"", package="nre", **options):
            method = channel.unary_unary(f"/{package}.grpc.protos.sensorsim.SensorsimService/{name}")
            return decode(method(request if isinstance(request, bytes) else encode(request), **options))

        call.address, call.image = address, lambda request: opened(call("render_rgb", request)[1][0])
        yield call


@pytest.fixture(scope="module")
def call(crossing):
    with client_of(crossing) as call:
        yield call


def swerving(simulator, camera=FRONT, times=ENDS, **options):
    mounting = simulator.cameras["front"].ego_from_sensor
    return image_request(camera, stamps(*times), SWERVE.world_from_body @ mounting, **options)


def motion_of(path, sensor, seconds):
    """As `Simulator` takes it, for a vehicle whose sensor goes straight from its first pose to its last."""
    carried = Trajectory(np.array([-seconds, seconds]) / 2, path.world_from_body @ sensor.ego_from_sensor)
    before, ego, after = carried.at([-1e-4, 0, 1e-4]) @ np.linalg.inv(sensor.ego_from_sensor)
    rates = np.linalg.solve(ego, after - before) / 2e-4
    return ego, rates[:3, 3], rates[[2, 0, 1], [1, 2, 0]]


def photo(simulator, camera=None, time=1.0, **options):
    camera = camera or simulator.cameras["front"]
    return simulator.render_camera(camera, time, *motion_of(SWERVE, camera, 0.04), **options).rgb


def lasting(path, time=1.0):
    return Trajectory(np.array([time - 0.1, time + 0.1]), path.at([0.9, 1.1]))


def test_the_tests_encoding_is_that_of_the_real_protos():
    poses = [pose(x, 2, 3) @ [[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1]] for x in (1, 4)]
    lens = {1: 1.0, 2: 2.0, 3: 3.0, 4: 4.0, 5: doubles(5), 6: doubles(6), 7: doubles(7)}
    camera = spec("a", (8, 6), SHUTTERS["left_to_right"], pinhole=lens)
    image = image_request(camera, (10, 20), poses, {"7": poses}, (4, 3), wire.JPEG) | {10: np.float32(90)}
    assert encode({1: image, 2: sweep_request((10, 20), poses, {"7": poses}) | {2: {2: 1}}}) == GENERATED


@pytest.mark.parametrize("package", ["nre", "nurec"])
def test_a_scene_is_listed_on_the_datasets_clock_with_its_rig_on_the_road(call, crossing, package):
    assert call("get_version", package=package)[1][0].startswith(b"splatad-ns")
    assert call("get_available_scenes", package=package)[1] == [b"stage"]
    assert decode(call("get_loaded_scenes", package=package)[1][0])[1] == [b"stage"]
    assert not call("get_available_ego_masks", package=package)

    (camera,) = map(decode, call("get_available_cameras", {1: "stage"}, package)[1])
    listed = decode(camera[1][0])
    assert (camera[3], listed[5], listed[7], listed[8], listed[9]) == ([b"front"], [b"front"], [64], [96], [1])
    lens = decode(listed[3][0])
    assert np.uint64([lens[number][0] for number in (1, 2, 3, 4)]).view(float).tolist() == [48, 32, 80, 80]
    assert [len(lens[number][0]) // 8 for number in (5, 6, 7)] == [6, 2, 4]

    times, rig = wire.trajectory_of(decode(call("get_available_trajectories", {1: "*"}, package)[1][0])[2][0])
    assert times[[0, -1]].tolist() == stamps(0, 2) and rig[0, 2, 3] == pytest.approx(-0.4)
    expected = crossing.ego.at(0) @ crossing.cameras["front"].ego_from_sensor
    np.testing.assert_allclose(rig[0] @ wire.matrix_of(camera[2][0]), expected, atol=1e-6)

    car, found = map(decode, call("get_dynamic_objects", {1: "stage"}, package)[1])
    assert (car[1], car[2], found[1]) == ([b"7"], [b"car"], [b"unlabelled-0"])
    assert dict(decode(car[4][0])) == {1: [4], 2: [2], 3: [1.5]}
    times, poses = wire.trajectory_of(car[3][0])
    np.testing.assert_allclose(poses, crossing.actor(7).trajectory.at((times - EPOCH) / 1e6), atol=1e-5)


@pytest.mark.parametrize("shutter", SHUTTERS)
def test_each_shutter_gives_the_simulators_picture(call, crossing, shutter):
    readout = {"readout_time": 0} if shutter == "global" else {"readout_direction": shutter}
    served = call.image(swerving(crossing, spec("front", shutter=SHUTTERS[shutter])))
    assert same(served, photo(crossing, replace(crossing.cameras["front"], **readout)))
    assert same(served, call.image(swerving(crossing))) == (shutter == "top_to_bottom")


OPENCV = {1: 90.0, 2: 70.0, 3: 120.0, 4: 110.0}
FORWARD, BACKWARD = (0, 90, 2, -4, 0, 0), (0, 0.011, 1e-6, 0, 0, 0)


@pytest.mark.parametrize(
    ("given", "intrinsics", "distortion"),
    [
        ({"pinhole": OPENCV}, (120, 110, 90, 70), None),
        (
            {"pinhole": OPENCV | {5: doubles(-0.1, 0.02, 0.01, 0.05), 6: doubles(0.01, -0.02), 7: doubles(0.03)}},
            (120, 110, 90, 70),
            Distortion("pinhole", (-0.1, 0.02, 0.01, -0.02, 0.01, 0.05, 0, 0, 0.03, 0, 0, 0)),
        ),
        (
            {"fisheye": OPENCV | {5: doubles(0.1, -0.01, 0, 0, 0, 0), 6: 0.7}},
            (120, 110, 90, 70),
            Distortion("fisheye", (0.1, -0.01, 0, 0), 0.7),
        ),
        (
            {"ftheta": {1: 90.0, 2: 70.0, 3: 2, 4: doubles(0, 1), 5: doubles(*FORWARD), 7: {1: 1.1, 2: 0.05, 3: -0.1}}},
            (1, 1, 90.5, 70.5),
            Distortion("ftheta", (*FORWARD, 1.1, 0.05, -0.1)),
        ),
        (
            {"ftheta": {1: 90.0, 2: 70.0, 3: 1, 4: doubles(*BACKWARD[:3]), 6: float(np.float32(math.pi))}},
            (1, 1, 90.5, 70.5),
            Distortion("ftheta-backward", BACKWARD),
        ),
    ],
)
def test_any_lens_is_scaled_evenly_to_cover_the_size_that_is_asked_for(call, crossing, given, intrinsics, distortion):
    served = call.image(swerving(crossing, spec("new", (192, 128), 1, **given), size=(80, 64)))
    lens = Lens.of(192, 128, *intrinsics, distortion).resized(96, 64)
    assert same(served, photo(crossing, replace(crossing.cameras["front"].with_lens(lens), name=""), like="front"))


@pytest.mark.parametrize("name", LENSES)
def test_a_listed_lens_projects_as_the_recorded_one_or_its_error_is_known(name):
    camera = Camera.of("a", np.eye(4), LENSES[name].resized(640, 400))
    listed = lenses.spec_of(camera)
    rays = camera.lens.unproject(np.linspace(150, 500, 9), np.linspace(80, 300, 9))
    error = np.hypot(*np.subtract(lenses.lens_of(listed).project(*rays), camera.lens.project(*rays))).max()
    assert error <= lenses.misfit(camera) + 1e-6
    assert lenses.misfit(camera) < {"all of OpenCV": 20, "mei": 1, "mei under 1": 1}.get(name, 1e-3)
    if listed.HasField("ftheta_param"):
        forward, backward = listed.ftheta_param.angle_to_pixeldist_poly, listed.ftheta_param.pixeldist_to_angle_poly
        assert np.polyval(backward[::-1], np.polyval(forward[::-1], 0.8)) == pytest.approx(0.8, abs=1e-3)


def test_a_listed_camera_can_be_sent_back_in_every_format_and_call(call, crossing):
    listed, expected = decode(call("get_available_cameras")[1][0])[1][0], photo(crossing)
    png = call.image(request := swerving(crossing, listed, size=(96, 64)))
    assert same(png, expected) and (call.image(request | {9: wire.JPEG2000}) == png).all()
    assert call("render_rgb", request | {9: wire.PLANAR})[1] == [png.transpose(2, 0, 1).tobytes()]
    fine, coarse = (call("render_rgb", request | {9: wire.JPEG, 10: np.float32(q)})[1][0] for q in (95, 20))
    assert fine.startswith(b"\xff\xd8") and len(coarse) < len(fine) and np.abs(opened(fine) - 1.0 * png).mean() < 2

    (output,) = map(decode, call("render_camera", request | {13: b"\0", 18: 0}, "nurec")[1])
    assert (opened(output[1][0]) == png).all() and (output[2], output[3]) == ([64], [96])
    for name in ("rgb", "camera"):
        items = [{1: "a", 2: request}, {1: "b", 2: request | {1: "other"}}, {1: "c", 2: request | {7: {}}}]
        good, *bad = map(decode, call(f"batch_render_{name}", {1: items})[1])
        assert (good[1], good[3]) == ([b"a"], [1]) and decode(good[2][0]) == call(f"render_{name}", request)
        assert [(each[1], each[3]) for each in bad] == [([b"b"], []), ([b"c"], [])]
        assert b"no scene 'other'" in bad[0][4][0] and b"sensor_pose" in bad[1][4][0]


@pytest.mark.parametrize("name", ["7", "parked"])
def test_an_object_that_is_sent_moves_for_that_request_alone(call, crossing, name):
    moved = call.image(swerving(crossing, moves={name: CUT_IN.world_from_body}))
    assert same(moved, photo(crossing.place_actor(name, lasting(CUT_IN)))) and not same(moved, photo(crossing))
    jumped = call.image(swerving(crossing, moves={name: [pose(6, 0, 0, yaw=2), pose(6, 1, 0)]}))
    assert same(jumped, photo(crossing.place_actor(name, Trajectory(np.zeros(1), pose(6, 1, 0)[None]))))
    buried = call.image(swerving(crossing, moves={name: [pose(6, 0, 0), pose(6, 0, -100)]}))
    assert same(buried, photo(crossing.remove_actor(name)))
    assert same(call.image(swerving(crossing)), photo(crossing))


def test_a_sweep_is_compensated_to_its_end(call, crossing):
    lidar = next(iter(crossing.lidars.values()))
    ends, poses = np.array([-0.5, 0.5]) * lidar.period, SWERVE.world_from_body @ lidar.ego_from_sensor
    request = sweep_request(stamps(*(1 + ends)), poses, {"7": CUT_IN.world_from_body})
    reply = call("render_lidar", request)
    edited = crossing.place_actor(7, lasting(Trajectory(1 + ends, CUT_IN.world_from_body)))
    sweep = edited.render_lidar(lidar, 1, *motion_of(SWERVE, lidar, lidar.period))
    sweep = sweep.take(sweep.returned)
    expected = to_child(poses[1], to_parent(Trajectory(ends, poses).at(sweep.times), sweep.points()))
    assert reply[3] == [len(expected)] and len(expected) > 100 and (reply[1], reply[2]) == (reply[4], reply[5])
    np.testing.assert_allclose(np.frombuffer(reply[4][0], "<f4").reshape(-1, 3), expected, atol=1e-3)
    np.testing.assert_allclose(np.frombuffer(reply[5][0], "<f4"), sweep.intensities, atol=1e-3)

    both = call("render_aggregated", {1: swerving(crossing), 2: request | {8: lidar.name}})
    assert decode(both[1][0]) == call("render_rgb", swerving(crossing)) and decode(both[2][0]) == reply


def test_the_rounding_of_poses_a_microsecond_apart_is_not_taken_for_speed(call, crossing):
    lidar = next(iter(crossing.lidars.values()))
    poses = np.stack([pose(), pose(1e-5)]) @ lidar.ego_from_sensor
    reply, sweep = (
        call("render_lidar", sweep_request(stamps(1, 1 + 1e-6), poses)),
        crossing.render_lidar(lidar, 1, pose()),
    )
    np.testing.assert_allclose(np.frombuffer(reply[4][0], "<f4"), sweep.points()[sweep.returned].ravel(), atol=1e-3)


def test_after_the_log_actors_stand_still_and_the_requests_poses_apply(call, crossing):
    held = crossing
    for name in ("7", "unlabelled-0"):
        held = held.place_actor(name, Trajectory(np.zeros(1), crossing.actor(name).trajectory.at([2])))
    late = call.image(swerving(crossing, times=ENDS + 60))
    assert same(late, photo(held, time=2)) and not same(late, photo(crossing.remove_actor(7), time=2))
    moved = call.image(swerving(crossing, times=ENDS + 60, moves={"7": CUT_IN.world_from_body}))
    assert same(moved, photo(held.place_actor(7, lasting(CUT_IN, 2)), time=2)) and not same(moved, late)


def bad_requests(crossing):
    good, still = swerving(crossing), [pose(), pose()]
    scan, lens = sweep_request(stamps(1, 1.1), still), {"size": (96, 64), "shutter": 1}
    invalid = {
        "not a message": encode(good)[:-3],
        "before stage begins.* from 1600000000000000": good | {5: np.uint64(0), 6: np.uint64(1)},
        "frame_end_us": good | {6: np.uint64(EPOCH)},
        "unit quaternion": good | {7: {1: wire.pose_of(pose())}},
        "finite": good | {7: {side: wire.pose_of(pose()) | {1: {1: np.float32("nan")}} for side in (1, 2)}},
        "5,000 km": good | {7: wire.pair([pose(5e6)])},
        "no actor with the track id 'ghost'": good | {8: wire.objects({"ghost": still})},
        "saw nothing": good | {8: wire.objects({"unseen": still})},
        "more than once": good | {8: wire.objects({"7": still}) * 2},
        "image_format": good | {9: wire.AVC},
        "image_quality": good | {10: np.float32("nan")},
        "insert_ego_mask": good | {11: 1},
        "use_cuda_ipc": good | {22: 1},
        "Field 40 of the request": good | {40: 1},
        "Field 3 of a dynamic object": good | {8: {1: "7", 2: wire.pair(still), 3: {}}},
        "windshield": good | {4: FRONT | {10: {2: doubles(0, 1, 0)}}},
        "shutter_type 9": good | {4: spec("front", shutter=9)},
        "resolution_w": good | {4: spec("a", pinhole=OPENCV)},
        "focal_length": good | {4: spec("a", **lens, pinhole={1: 1.0})},
        "at most 2": good | {4: spec("a", **lens, pinhole=OPENCV | {6: doubles(1, 2, 3)})},
        "reference_poly": good | {4: spec("a", **lens, ftheta={3: 1})},
        "cannot be rendered": good | {4: spec("a", **lens, pinhole=OPENCV | {1: math.inf})},
    }
    yield from (("render_rgb", request, Code.INVALID_ARGUMENT, text) for text, request in invalid.items())
    yield "render_camera", good | {13: b"\1"}, Code.INVALID_ARGUMENT, "only COLOR"
    yield "render_lidar", scan | {2: {2: 1}}, Code.INVALID_ARGUMENT, "beam table"
    yield "render_lidar", scan | {7: {1: np.float32(0.5)}}, Code.INVALID_ARGUMENT, "render_filter"
    yield "render_lidar", scan | {8: "rear"}, Code.NOT_FOUND, "no lidar 'rear'"
    yield "render_rgb", good | {4: spec("rear")}, Code.NOT_FOUND, "no camera 'rear'"
    yield "render_rgb", good | {1: "\x1b" * 50_000}, Code.NOT_FOUND, "known ones are: stage"
    yield "render_rgb", good | {3: 2**32 - 1}, Code.RESOURCE_EXHAUSTED, "pixels"
    yield "render_rgb", good | {7: wire.pair([pose(), pose(yaw=1)])}, Code.INVALID_ARGUMENT, "15 rad/s"
    yield "render_rgb", good | {1: "x" * MAX_BYTES}, Code.RESOURCE_EXHAUSTED, "larger than max"
    yield "batch_render_rgb", {1: [{2: good}] * 65}, Code.RESOURCE_EXHAUSTED, "65 renders"
    yield "render_aggregated", {1: [good | {3: 4000}] * 5}, Code.RESOURCE_EXHAUSTED, "pixels and rays"
    yield "shut_down", b"", Code.UNIMPLEMENTED, "no call"


def test_bad_requests_are_explained_and_logged_and_harm_no_other(crossing, caplog):
    bad = list(bad_requests(crossing))
    good = [swerving(crossing, moves={name: CUT_IN.world_from_body}) for name in ("7", "parked")] + [swerving(crossing)]

    def both(number):
        name, request, code, text = bad[number]
        with pytest.raises(grpc.RpcError, match=text) as refusal:
            call(name, request)
        assert refusal.value.code() == code, text
        assert call("render_rgb", good[number % 3]) == alone[number % 3]

    with client_of(crossing) as call, ThreadPoolExecutor(4) as clients:
        alone = [call("render_rgb", each) for each in good]
        list(clients.map(both, range(len(bad))))
    assert len(caplog.records) == len(bad) and "over the limit of 1,048,576 bytes" in caplog.text


def test_a_fault_of_the_server_is_logged_with_its_traceback(call, crossing, monkeypatch, caplog):
    monkeypatch.setattr(ServedScene, "image", lambda *_: 1 / 0)
    with pytest.raises(grpc.RpcError, match="INTERNAL"):
        call.image(swerving(crossing))
    assert "Traceback" in caplog.text


def test_a_call_in_progress_is_answered_before_the_server_stops(crossing, monkeypatch):
    started, image = threading.Event(), ServedScene.image
    monkeypatch.setattr(ServedScene, "image", lambda *given: started.set() or time.sleep(0.2) or image(*given))
    with serving([crossing], Scenario(), Address()) as address:
        channel = grpc.insecure_channel(str(address))
        method = channel.unary_unary("/nre.grpc.protos.sensorsim.SensorsimService/render_rgb")
        reply = method.future(encode(swerving(crossing)))
        assert started.wait(30)
    assert same(opened(decode(reply.result())[1][0]), photo(crossing))
    channel.close()


def test_a_web_page_gets_nothing(call):
    with pytest.raises(grpc.RpcError, match="PERMISSION_DENIED"):
        call("get_available_scenes", metadata=[("origin", "https://site.example")])
    with socket.create_connection(call.address, 5) as page:
        page.sendall(b"POST /nre.grpc.protos.sensorsim.SensorsimService/get_available_scenes HTTP/1.1\r\n\r\n")
        assert b"stage" not in page.recv(4096)


def test_a_port_is_not_shared_even_with_a_server_that_would_share_it(crossing):
    other = grpc.server(ThreadPoolExecutor(1))
    port = other.add_insecure_port("127.0.0.1:0")
    other.start()
    with (
        pytest.raises(InputError, match=f"Port {port} on 127.0.0.1 is taken"),
        serving([crossing], Scenario(), Address(port=port)),
    ):
        pass
    other.stop(None).wait()


def test_a_scenario_gives_the_lighting_the_actors_and_the_sensors(crossing):
    left = {"name": "left", "like": "front", "yaw_deg": 20, "width": 48}
    edits = {"lighting": "night", "actors": [{"id": "parked", "shift": {"left": -2}}, {"id": "7", "remove": True}]}
    with client_of(crossing, cameras=[left], lidars=[], **edits) as call:
        (camera,) = map(decode, call("get_available_cameras")[1])
        assert [decode(each)[1] for each in call("get_dynamic_objects")[1]] == [[b"unlabelled-0"], [b"parked"]]
        mounting = crossing.ego_from_road @ wire.matrix_of(camera[2][0])
        served = call.image(image_request(camera[1][0], stamps(1, 1), [pose(1) @ mounting]))
        with pytest.raises(grpc.RpcError, match="FAILED_PRECONDITION"):
            call("render_lidar", sweep_request(stamps(1, 1), [pose()]))
    own = replace(crossing.cameras["front"].downscaled(2), name="left", ego_from_sensor=mounting, readout_time=0)
    assert same(served, Scenario.of(edits).apply(crossing).render_camera(own, 1, pose(1), like="front").rgb)
    assert mounting[1, 2] == pytest.approx(math.sin(math.radians(20)))
    for key, value in {"start": 1, "ego": {"shift": {"left": 1}}, "cameras": [{"name": "front", "rate": 5}]}.items():
        with pytest.raises(InputError, match="the client decides"), client_of(crossing, **{key: value}):
            pass


def test_several_scenes_go_by_their_drives_names(crossing):
    other = Simulator.load(STORED / "run-3", "cpu")
    with client_of(crossing, other) as call:
        assert set(call("get_available_scenes")[1]) == {b"stage", other.name.encode()}
        assert len(call("get_available_cameras", {1: other.name})[1]) == len(other.cameras)
        assert same(call.image(swerving(crossing)), photo(crossing))
        with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
            call("get_available_cameras")
    with pytest.raises(InputError, match="Two runs are of the drive 'stage'"), client_of(crossing, crossing):
        pass
