"""What `splatad serve` adds to a frame's time, and whether it gives the same pictures in the same memory under load."""

import hashlib
import itertools
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import grpc
import numpy as np
import psutil
import tyro

from splatad_ns.cli.terminal import show_table
from splatad_ns.serving.neuroncap import server as neuroncap
from splatad_ns.serving.sensorsim import server as sensorsim
from splatad_ns.serving.sensorsim.lenses import covering
from splatad_ns.serving.sensorsim.messages import ImageFormat, proto
from splatad_ns.serving.sensorsim.poses import pose_messages
from splatad_ns.serving.world import World, is_parked
from splatad_ns.simulation import Camera, Lidar, Simulator, Trajectory, pose

CLIENTS, VIEWS, SHUTTER = 4, 20, 0.03


class Server(NamedTuple):
    process: psutil.Process
    call: Callable[[str, bytes], bytes | None]
    """Each call has a connection of its own or shares one, as the protocol's real clients do. A refusal gives None."""


class Case(NamedTuple):
    name: str
    call: str
    body: bytes
    direct: Callable[[], object]
    """The same render and the same edits, by `Simulator` in this process."""


def main(run: Path, /, load_run: Path | None = None, frames: int = 15, requests: int = 1000) -> None:
    """Time served frames against the simulator's own, in turn; then load each server with four clients.

    Args:
        run: A scene with a camera and a lidar.
        load_run: Another scene for the load. NeuroNCAP's images have the recorded size, so small cameras are quicker.
        frames: For each timing. 0 leaves the timings out.
        requests: Good ones for each server, with one bad or oversized for every ten. 0 leaves the load out.
    """
    if frames:
        simulator, rows = Simulator.load(run), []
        for protocol, cases in (("sensorsim", sensorsim_cases), ("neuroncap", neuroncap_cases)):
            # The server renders on a thread of its own, where memory is allocated differently. So does the baseline.
            with served(run, protocol) as server, ThreadPoolExecutor(1) as thread:
                for case in cases(simulator):
                    rows.append([protocol, case.name, *thread.submit(timed, server, case, frames).result()])
        headings = ["", "", "Simulator, ms", "Served, ms", "Added", "Simulator's CPU, ms", "Server's CPU, ms", "Added"]
        show_table("A frame: medians of the clock's time, and means of CPU time", headings, rows)
    if requests:
        simulator, rows = Simulator.load(load_run or run), []
        for protocol, views, bad in (
            ("sensorsim", sensorsim_views, bad_for_sensorsim),
            ("neuroncap", neuroncap_views, bad_for_neuroncap),
        ):
            with served(load_run or run, protocol) as server:
                rows.append([protocol, *loaded(server, views(simulator), bad(simulator), requests)])
        headings = ["", "Same as alone", "Refused", "MB in each fifth of the requests, median", "Seconds"]
        show_table(f"{CLIENTS} clients at once", headings, rows)


def timed(server: Server, case: Case, frames: int) -> list[str]:
    def server_cpu() -> float:
        return sum(server.process.cpu_times()[:2])

    for _ in range(2):
        case.direct()
        assert server.call(case.call, case.body)
    clock, own_cpu, before = [], 0.0, server_cpu()
    for _ in range(frames):
        start, cpu = time.perf_counter(), time.process_time()
        case.direct()
        middle, own_cpu = time.perf_counter(), own_cpu + time.process_time() - cpu
        server.call(case.call, case.body)
        clock.append((middle - start, time.perf_counter() - middle))
    pairs = np.median(clock, axis=0), (own_cpu / frames, (server_cpu() - before) / frames)
    return [text for own, far in pairs for text in (f"{1e3 * own:.0f}", f"{1e3 * far:.0f}", f"{far / own - 1:.0%}")]


def loaded(server: Server, views: list[tuple[str, bytes]], bad: list[tuple[str, bytes]], count: int) -> list[str]:
    def digest(view: tuple[str, bytes]) -> bytes | None:
        return hashlib.sha256(reply).digest() if (reply := server.call(*view)) else None

    def request(number: int) -> tuple[bool, bool, int]:
        refused = number % 10 == 0 and server.call(*bad[number // 10 % len(bad)]) is None
        return digest(views[order[number]]) == alone[order[number]], refused, server.process.memory_info().rss

    alone, order = [digest(view) for view in views], np.random.default_rng(0).integers(len(views), size=count)
    assert None not in alone and len(set(alone)) == len(views)
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        same, refused, memory = np.array(list(clients.map(request, range(count)))).T
    fifths = ", ".join(f"{np.median(part) / 1e6:.0f}" for part in np.array_split(memory, 5))
    seconds = time.perf_counter() - start
    return [f"{same.sum()} of {count}", f"{refused.sum()} of {len(range(0, count, 10))}", fifths, f"{seconds:.0f}"]


def frame(simulator: Simulator, sensor: Camera | Lidar, moment: float, seconds: float, objects: bool) -> dict[str, Any]:
    """The fields of a sensorsim request on the recorded path. With `objects`, all that move are sent a metre aside."""

    def pair(path: Trajectory, offset: np.ndarray) -> dict[str, Any]:
        return dict(zip(("start_pose", "end_pose"), pose_messages(path.at(ends) @ offset), strict=True))

    ends = moment + np.array([-seconds, seconds]) / 2
    start, end = World(simulator).microseconds(ends)
    paths = movers(simulator, moment) if objects else {}
    sent = [{"track_id": name, "pose_pair": pair(path, pose(y=1))} for name, path in paths.items()]
    placed = pair(simulator.ego, sensor.ego_from_sensor)
    return {"frame_start_us": start, "frame_end_us": end, "sensor_pose": placed, "dynamic_objects": sent}


def movers(simulator: Simulator, moment: float) -> dict[str, Trajectory]:
    actors = simulator.actors.values()
    return {each.id: each.trajectory for each in actors if not is_parked(each) and each.trajectory.covers(moment)}


def image_request(simulator: Simulator, moment: float, size: tuple[int, int], kind: str, objects: bool) -> Any:
    camera = next(iter(simulator.cameras.values()))
    spec = {"logical_id": camera.name, "shutter_type": 1}
    wanted = {"resolution_w": size[0], "resolution_h": size[1], "image_format": ImageFormat[kind]}
    return proto.RGBRenderRequest(
        camera_intrinsics=spec, **wanted, **frame(simulator, camera, moment, SHUTTER, objects)
    )


def sensorsim_cases(simulator: Simulator) -> Iterator[Case]:
    camera, lidar = next(iter(simulator.cameras.values())), next(iter(simulator.lidars.values()))
    moment, whole = float(np.mean(simulator.span)), (camera.width, camera.height)
    paths = {
        name: path.at(moment + np.array([-1, 1]) / 10) @ pose(y=1) for name, path in movers(simulator, moment).items()
    }
    ego = simulator.ego.at(moment)
    linear, angular = simulator.ego.velocities_at(moment).reshape(2, 3) @ ego[:3, :3]
    motion = ego, linear, angular

    def render(sensor: Camera, objects: bool) -> object:
        edited = simulator
        for name, poses in paths.items() if objects else ():
            edited = edited.place_actor(name, Trajectory(moment + np.array([-1, 1]) / 10, poses))
        return edited.render_camera(sensor, moment, *motion)

    for size, kind, objects in (
        (whole, "RGB_UINT8_PLANAR", False),
        (whole, "JPEG", False),
        (whole, "PNG", False),
        (whole, "JPEG2000", False),
        ((512, 320), "JPEG", False),
        ((512, 320), "JPEG", True),
    ):
        sensor = replace(camera.with_lens(covering(camera.lens, *size)), readout_time=SHUTTER)
        name = f"{sensor.width}×{sensor.height} {kind}" + (f", {len(paths)} objects" if objects else "")
        body = image_request(simulator, moment, size, kind, objects).SerializeToString()
        yield Case(name, "render_rgb", body, partial(render, sensor, objects))
    scan = proto.LidarRenderRequest(lidar_id=lidar.name, **frame(simulator, lidar, moment, lidar.period, False))
    direct = partial(simulator.render_lidar, lidar, moment, *motion)
    yield Case(f"{lidar.ray_count:,} rays", "render_lidar", scan.SerializeToString(), direct)


def sensorsim_views(simulator: Simulator) -> list[tuple[str, bytes]]:
    """Some of the times are past the log's end, and every other request moves the objects."""
    moments = np.linspace(np.mean(simulator.span), simulator.span[1] + 0.5, VIEWS)
    requests = (image_request(simulator, each, (256, 144), "PNG", k % 2 == 0) for k, each in enumerate(moments))
    return [("render_rgb", each.SerializeToString()) for each in requests]


def bad_for_sensorsim(simulator: Simulator) -> list[tuple[str, bytes]]:
    good = image_request(simulator, simulator.span[1], (256, 144), "PNG", True).SerializeToString()
    changes = {"scene_id": "none"}, {"resolution_w": 10**5}, {"dynamic_objects": [{"track_id": "none"}]}
    spoiled = [good + proto.RGBRenderRequest(**each).SerializeToString() for each in changes]  # a later field wins
    return [("render_rgb", each) for each in (*spoiled, good[:-3], bytes(4 * sensorsim.MAX_BYTES))]


def shot(simulator: Simulator, camera: Camera, moment: float) -> bytes:
    placed = pose(*simulator.origin.position) @ simulator.ego.at(moment) @ camera.ego_from_sensor
    (stamp,) = World(simulator).microseconds(moment)
    return json.dumps({"pose": placed.tolist(), "timestamp": stamp, "camera_name": camera.name}).encode()


def neuroncap_cases(simulator: Simulator) -> Iterator[Case]:
    camera, moment = next(iter(simulator.cameras.values())), float(np.mean(simulator.span))
    direct = partial(simulator.render_camera, camera, moment, simulator.ego.at(moment))
    yield Case(f"{camera.width}×{camera.height} raw", "render_image", shot(simulator, camera, moment), direct)


def neuroncap_views(simulator: Simulator) -> list[tuple[str, bytes]]:
    moments = np.linspace(np.mean(simulator.span), simulator.span[1] + 0.5, VIEWS)
    cameras = itertools.cycle(simulator.cameras.values())
    return [("render_image", shot(simulator, next(cameras), moment)) for moment in moments]


def bad_for_neuroncap(simulator: Simulator) -> list[tuple[str, bytes]]:
    camera = next(iter(simulator.cameras.values()))
    unknown = [{"uuid": "none", "timestamps": [0], "poses": [np.eye(4).tolist()], "dims": [1, 1, 1]}]
    return [
        ("render_image", shot(simulator, camera, simulator.span[0] - 5)),
        ("render_image", shot(simulator, camera, simulator.span[0])[:-3]),
        ("update_actors", json.dumps(unknown).encode()),
        ("update_actors", b"[" + b" " * neuroncap.MAX_BYTES + b"]"),
    ]


@contextmanager
def served(run: Path, protocol: str) -> Iterator[Server]:
    command = [sys.executable, "-c", "from splatad_ns.cli.main import main; main()", "serve", str(run)]
    with tempfile.TemporaryDirectory() as folder, (log := Path(folder, "log")).open("wb") as output:
        process = psutil.Popen([*command, "--protocol", protocol, "--port", "0"], stdout=output)
        try:
            while not (found := re.search(r" at (\S+) until", log.read_text("utf8"))):
                assert process.poll() is None, "the server did not start"
                time.sleep(0.1)
            with grpc.insecure_channel(found[1], [("grpc.max_receive_message_length", -1)]) as channel:
                yield Server(
                    process, partial(by_grpc, channel) if protocol == "sensorsim" else partial(by_http, found[1])
                )
        finally:
            process.terminate()
            process.wait()


def by_grpc(channel: grpc.Channel, call: str, body: bytes) -> bytes | None:
    try:
        return channel.unary_unary(f"{sensorsim.SERVICES[0]}/{call}")(body)
    except grpc.RpcError:
        return None


def by_http(address: str, call: str, body: bytes) -> bytes | None:
    with closing(HTTPConnection(address)) as connection:
        connection.request("POST", f"/{call}", body)
        reply = connection.getresponse()
        return reply.read() if reply.status == 200 else None


if __name__ == "__main__":
    tyro.cli(main)
