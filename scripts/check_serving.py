"""Starts `splatad serve`, calls it as its real clients do, and compares the replies with `Simulator`'s own renders.

python -m venv /tmp/client && /tmp/client/bin/pip install carla-driver-interface==2.3.1
python scripts/check_serving.py sensorsim RUN --python /tmp/client/bin/python
python scripts/check_serving.py neuroncap RUN --data NUSCENES
"""

import base64
import io
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import requests
import torch
import tyro
from PIL import Image
from scipy.spatial import KDTree

from splatad_ns.cli.terminal import show_table
from splatad_ns.drive.log import Track
from splatad_ns.drive.trajectory import from_quaternions
from splatad_ns.geometry import Pose, to_child, to_parent
from splatad_ns.simulation import Camera, Distortion, Simulator, Trajectory, pose

CLIENT = Path(__file__).parent / "serving_checks" / "generated_client.py"
READOUT, FTHETA = 0.03, (0.0, 930.0, 12.0, -40.0, 9.0, -1.5)
CAMERAS = ("CAM_FRONT", "CAM_FRONT_LEFT", "CAM_FRONT_RIGHT", "CAM_BACK", "CAM_BACK_LEFT", "CAM_BACK_RIGHT")
AGREEING = 0.999
"""The share of an image's values that must be within one level, and of a sweep's points within a millimetre. Both
protocols round poses to float32."""


def sensorsim(run: Path, /, python: Path, pictures: Path | None = None) -> None:
    """Check with messages that were generated from AlpaSim's protos.

    Args:
        run: With a camera, one lidar and an actor.
        python: That of an environment with carla-driver-interface 2.3.1.
        pictures: A folder for the served images.
    """
    simulator = Simulator.load(run)
    stamp = round(simulator.origin.time_ns / 1000 + 1e6 * np.mean(simulator.span))
    time = (1000 * stamp - simulator.origin.time_ns) / 1e9
    camera, (lidar,) = next(iter(simulator.cameras.values())), simulator.lidars.values()
    ego, actor = simulator.ego.at(time) @ pose(y=0.5, yaw=0.05), nearest_car(simulator, time)
    box = Trajectory(time + np.array([-1, 1]), ego @ np.stack([on_road(simulator, actor, 10, y) for y in (-3, 3)]))
    plan: dict[str, Any] = {"actor": actor.id}
    motion: dict[str, Any] = {"pose": ego, "velocity": (10, 0, 0)}
    for key, sensor, seconds in (("camera", camera, READOUT), ("lidar", lidar, lidar.period)):
        ends = np.array([-seconds, seconds]) / 2
        poses = [(ego @ pose(10 * each) @ sensor.ego_from_sensor).tolist() for each in ends]
        times = [stamp + round(1e6 * each) for each in ends]
        plan[key] = {"name": sensor.name, "times": times, "poses": poses, "boxes": box.at(time + ends).tolist()}
    lens = {"principal_point_x": 955, "principal_point_y": 545, "reference_poly": 2, "angle_to_pixeldist_poly": FTHETA}
    plan["ftheta"] = {"resolution_w": 1920, "resolution_h": 1080, "ftheta_param": lens}

    with served(run, "sensorsim") as address, tempfile.TemporaryDirectory() as folder:
        Path(folder, "plan.json").write_text(json.dumps(plan), "utf8")
        subprocess.run([python, "-I", CLIENT, address, f"{folder}/plan.json", f"{folder}/results.npz"], check=True)
        replies = dict(np.load(f"{folder}/results.npz"))
    begins = (1000 * int(replies.pop("first time")) - simulator.origin.time_ns) / 1e9
    first = simulator.ego.at(begins) @ camera.ego_from_sensor
    np.testing.assert_allclose(replies.pop("first camera pose"), first, atol=1e-4)

    wide = Camera("", camera.ego_from_sensor, 960, 540, 0.5, 0.5, 955.5 / 2, 545.5 / 2, READOUT, "left_to_right")
    wide, own = replace(wide, distortion=Distortion("ftheta", FTHETA)), {}
    rolling = replace(camera, readout_time=READOUT, readout_direction="top_to_bottom")
    for state, each in (("recorded", simulator), ("moved", simulator.place_actor(actor.id, box))):
        own[f"image, {state}"] = each.render_camera(rolling, time, **motion).rgb
        own[f"f-theta image, {state}"] = each.render_camera(wide, time, **motion, like=camera.name).rgb
        sweep = each.render_lidar(lidar, time, **motion)
        sweep, path = sweep.take(sweep.returned), Trajectory(ends, np.array(plan["lidar"]["poses"]))
        points = to_child(path.at(ends[1]), to_parent(path.at(sweep.times), sweep.points()))
        own[f"sweep, {state}"] = np.column_stack([points, sweep.intensities])
    compare(replies, own, pictures)


def neuroncap(run: Path, /, data: Path, version: str = "v1.0-mini", pictures: Path | None = None) -> None:
    """Check with NeuroNCAP's calls in its order, and poses from the dataset's own tables.

    Args:
        run: Trained on a scene of nuScenes.
        data: The folder that holds nuScenes' tables and samples.
        version: The tables' folder.
        pictures: A folder for the served images.
    """
    from nuscenes import NuScenes

    simulator, tables = Simulator.load(run), NuScenes(version, str(data), verbose=False)
    (scene,) = (each for each in tables.scene if each["name"] == simulator.name)
    sample = tables.get("sample", scene["first_sample_token"])

    def recorded(channel: str, table: str) -> Pose:
        record = tables.get(table, tables.get("sample_data", sample["data"][channel])[f"{table}_token"])
        return from_quaternions(record["rotation"], record["translation"])

    def seconds(stamp: int) -> float:
        return (1000 * stamp - simulator.origin.time_ns) / 1e9

    start, later, ego = sample["timestamp"], sample["timestamp"] + 500_000, recorded("LIDAR_TOP", "ego_pose")
    time, origin = seconds(start), pose(*simulator.origin.position)
    actor = nearest_car(simulator, time)
    boxes = simulator.ego.at(time) @ np.stack([on_road(simulator, actor, 12, y) for y in (-4, 4)])
    replies, own = {}, {}
    with served(run, "neuroncap", "--parked", actor.id) as address:
        assert requests.get(f"http://{address}/alive").json() is True
        listed = {each["uuid"]: each for each in requests.get(f"http://{address}/get_actors").json()}
        assert listed.keys() <= {each["token"] for each in tables.instance}
        sent = listed[actor.id] | {"timestamps": [start, start + 10**6], "poses": (origin @ boxes).tolist()}
        for state, stamp in (("recorded", start), ("moved", later)):
            if state == "moved":
                requests.post(f"http://{address}/update_actors", json=[sent | {"is_target_actor": True}])
            for name in CAMERAS:
                placed = (ego @ recorded(name, "calibrated_sensor")).astype(np.float32).tolist()
                shot = {"pose": placed, "timestamp": stamp, "camera_name": name}
                text = requests.post(f"http://{address}/render_image", json=shot).text
                replies[f"{name}, {state}"] = torch.load(io.BytesIO(base64.b64decode(text))).numpy()

    edited, end = simulator, simulator.span[1]
    for name in listed.keys() - {actor.id}:
        edited = edited.remove_actor(name)
    halfway = Trajectory(np.array([0, 1]), boxes).at([0.5])
    edited = edited.place_actor(actor.id, Trajectory(np.zeros(1), halfway))
    for state, each, stamp in (("recorded", simulator, start), ("moved", edited, later)):
        for name in CAMERAS:
            own[f"{name}, {state}"] = each.render_camera(name, min(seconds(stamp), end), simulator.ego.at(time)).rgb
    assert {image.shape for image in replies.values()} == {(900, 1600, 3)}
    compare(replies, own, pictures)


@contextmanager
def served(run: Path, protocol: str, *flags: str) -> Iterator[str]:
    """Runs the command while inside, and gives its address."""
    command = [sys.executable, "-c", "from splatad_ns.cli.main import main; main()", "serve", str(run)]
    arguments = [*command, "--protocol", protocol, "--port", "0", *flags]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield next(found[1] for line in server.stdout if (found := re.search(r" at (\S+) until", line)))
        finally:
            server.terminate()
            print(server.communicate()[0], end="")
    assert server.returncode == 0


def nearest_car(simulator: Simulator, time: float) -> Track:
    """The nearest actor of a car's size, which the sensors saw best."""
    cars = [each for each in simulator.actors.values() if 3.5 < each.size[0] < 6 and each.trajectory.covers(time)]
    return min(cars, key=lambda each: np.linalg.norm((each.trajectory.at(time) - simulator.ego.at(time))[:3, 3]))


def on_road(simulator: Simulator, actor: Track, forward: float, left: float) -> Pose:
    """In the vehicle's frame."""
    return simulator.ego_from_road @ pose(forward, left, actor.size[2] / 2, yaw=0.5)


def agreement(one: np.ndarray, other: np.ndarray) -> float:
    if one.dtype == np.uint8:
        return float((np.abs(one.astype(int) - other) <= 1).mean())
    return min(float((KDTree(a).query(b)[0] < 1e-3).mean()) for a, b in ((one, other), (other, one)))


def compare(replies: dict[str, np.ndarray], own: dict[str, np.ndarray], pictures: Path | None) -> None:
    """Each reply must agree with the same render, and some must show that the move made a difference."""
    rows, shares, controls = [], [], []
    for name, reply in replies.items():
        unmoved = own[name.replace("moved", "recorded")]
        shares.append(agreement(reply, own[name]))
        controls.append(agreement(reply, unmoved))
        rows.append([name, "×".join(map(str, reply.shape)), f"{shares[-1]:.4%}", f"{controls[-1]:.4%}"])
        if pictures and reply.dtype == np.uint8:
            pictures.mkdir(parents=True, exist_ok=True)
            Image.fromarray(reply).save(pictures / f"{name}.png")
    show_table("Agreement with Simulator", ["Reply", "Shape", "With the same edits", "Without edits"], rows)
    if min(shares) < AGREEING or min(controls) >= AGREEING:
        raise SystemExit("The check failed.")
    print("The check passed.")


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"sensorsim": sensorsim, "neuroncap": neuroncap})
