import math
from collections import defaultdict

import numpy as np
from hall import pose
from PIL import Image

from layouts import street
from splatad_ns.drive.log import Origin
from splatad_ns.drive.motion import compensate
from splatad_ns.geometry import to_child
from splatad_ns.sensors import Lidar

ORIGIN = Origin(1532402927_000000_000, (400.0, 1100.0, 0.0))
COLUMNS, SWEEPS, IMAGES = 1084, 4, 2
YAWS = {"FRONT": 0, "FRONT_LEFT": 55, "FRONT_RIGHT": -55, "BACK_LEFT": 110, "BACK_RIGHT": -110, "BACK": 180}
KEYFRAMES = (0, 3)
CROPS = {"CAM_BACK": 4}


def microseconds(time):
    return ORIGIN.time_ns // 1000 + round(time * 1e6)


def placement(matrix, shift=ORIGIN.position):
    return {"translation": (matrix[:3, 3] + shift).tolist(), "rotation": street.wxyz(matrix)}


def write(root):
    tables, images = defaultdict(list), []

    def add(table, token, **fields):
        tables[table].append({"token": token, **fields})

    def add_sensor(sensor, modality, intrinsic):
        add("sensor", sensor.name, channel=sensor.name, modality=modality)
        mount = placement(sensor.ego_from_sensor, 0)
        add("calibrated_sensor", f"{sensor.name}'s", sensor_token=sensor.name, camera_intrinsic=intrinsic, **mount)

    def add_file(capture, time, suffix, key):
        token, name = f"{capture.sensor.name}-{capture.frame}", capture.sensor.name
        file = f"{'samples' if key else 'sweeps'}/{name}/n000__{name}__{microseconds(time)}{suffix}"
        links = {"sample_token": f"sample{min(capture.frame, 1)}", "calibrated_sensor_token": f"{name}'s"}
        add(
            "sample_data",
            token,
            ego_pose_token=token,
            timestamp=microseconds(time),
            is_key_frame=key,
            filename=file,
            **links,
        )
        add("ego_pose", token, timestamp=microseconds(time), **placement(street.EGO.at(time)))
        return street.placed(root / file)

    for side, yaw in YAWS.items():
        camera = street.camera(f"CAM_{side}", yaw, (80, 45))
        add_sensor(camera, "camera", [[50, 0, camera.cx - 0.5], [0, 51, camera.cy - 0.5], [0, 0, 1]])
        for image in street.images(camera, np.round(np.arange(IMAGES) / 12 - 0.0125 - yaw / 7200, 6)):
            street.save_image(add_file(image, image.time, ".jpg", image.frame == 0), image)
            images.append(image)

    # The first column fires 50 ms before the last.
    mount, up = pose((0.94, 0, 1.84), yaw=-math.pi / 2, roll=0.02), np.radians(np.linspace(-30.67, 10.67, 32))
    lidar = Lidar("LIDAR_TOP", mount, tuple(up), (0.0,) * 32, math.tau / COLUMNS, 0.05 * COLUMNS / (COLUMNS - 1))
    add_sensor(lidar, "lidar", [])
    sweeps = street.sweeps(lidar, np.arange(SWEEPS) * 0.05)
    for capture in sweeps:
        sweep, end = capture.load(), capture.time + 0.025
        points = to_child(street.EGO.at(end) @ mount, compensate(sweep, lidar, street.EGO, capture.time))
        grid = np.column_stack([points, np.where(sweep.returned, sweep.intensities * 255, 99), sweep.rings])
        path = add_file(capture, end, ".pcd.bin", capture.frame in KEYFRAMES)
        grid.reshape(32, COLUMNS, 5).swapaxes(0, 1).astype("<f4").tofile(path)

    for index, frame in enumerate(KEYFRAMES):
        add("sample", f"sample{index}", timestamp=microseconds(sweeps[frame].time + 0.025), scene_token="scene")
        for track in street.TRACKS:
            (length, width, height), box = track.size, track.trajectory.at(street.time_met(track, sweeps[frame]))
            links = {"sample_token": f"sample{index}", "instance_token": track.id}
            add("sample_annotation", f"{track.id}-{index}", size=[width, length, height], **links, **placement(box))
    for track in street.TRACKS:
        add("instance", track.id, category_token="human.pedestrian.adult" if track.deformable else "vehicle.car")
    for name in ("human.pedestrian.adult", "vehicle.car"):
        add("category", name, name=name)
    add("scene", "scene", name="scene-0007", log_token="log")
    add("log", "log")
    add("map", "map", filename="maps/map.png", log_tokens=["log"])
    Image.new("L", (1, 1)).save(street.placed(root / "maps/map.png"))
    for name in (*tables, "attribute", "visibility"):
        street.save_json(root / "v1.0-mini" / f"{name}.json", tables[name])
    return street.log(images, sweeps, ORIGIN)
