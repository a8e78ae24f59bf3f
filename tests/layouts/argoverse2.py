import math

import numpy as np
import pandas as pd
from hall import pose

from layouts import street
from splatad_ns.dataparsers.vlp32c import ELEVATIONS
from splatad_ns.drive.log import Origin
from splatad_ns.drive.motion import compensate
from splatad_ns.geometry import to_child
from splatad_ns.sensors import Lidar

ORIGIN = Origin(315966265_000000_123, (5200.0, 2300.0, 70.0))
LOG = "sensor/val/0b86f508-test"
STAMPS, IMAGES = np.array([-0.05, 0.05]), 4
YAWS = {"front_center": 0, "front_left": 45, "front_right": -45, "side_left": 99, "side_right": -99}
YAWS |= {"rear_left": 153, "rear_right": -153}
UNITS = {
    "up_lidar": (pose((1.35, 0, 1.64)), True, 0.0527, math.radians(-45)),
    "down_lidar": (pose((1.35, 0, 1.53), yaw=-0.2, roll=math.pi), False, 0.056, math.radians(-133)),
}
"""The extrinsics, the spin, and the time and azimuth of the middle of a revolution."""
CROPS = {"ring_front_center": 5, "ring_rear_left": 5, "ring_rear_right": 5}


def nanoseconds(time):
    return ORIGIN.time_ns + round(time * 1e9)


def placement(matrix, shift=0):
    values = [*street.wxyz(matrix), *(matrix[:3, 3] + shift)]
    return dict(zip(("qw", "qx", "qy", "qz", "tx_m", "ty_m", "tz_m"), values, strict=True))


def write(root):
    folder, images, sweeps, mounts, intrinsics = root / LOG, [], [], [], []

    def save(name, rows):
        pd.DataFrame(rows).to_feather(street.placed(folder / name))

    for side, yaw in YAWS.items():
        camera = street.camera(f"ring_{side}", yaw, (31, 41) if side == "front_center" else (41, 31))
        mounts.append({"sensor_name": camera.name, **placement(camera.ego_from_sensor)})
        lens = {"fx": 50.0, "fy": 51.0, "cx": camera.cx - 0.5, "cy": camera.cy - 0.5}
        lens = {f"{key}_px": value for key, value in (lens | {"width": camera.width, "height": camera.height}).items()}
        intrinsics.append({"sensor_name": camera.name, "k1": -0.28, "k2": -0.04, "k3": 0.1, **lens})
        for image in street.images(camera, np.round(np.arange(IMAGES) * 0.05 - 0.025 - yaw / 7200, 9)):
            street.save_image(folder / f"sensors/cameras/{camera.name}/{nanoseconds(image.time)}.jpg", image)
            images.append(image)
    for name, (mount, clockwise, middle, azimuth) in UNITS.items():
        lidar = Lidar(name, mount, tuple(ELEVATIONS), (0.0,) * 32, math.tau * 55.296e-6 / 0.1, 0.1, clockwise)
        mounts.append({"sensor_name": name, **placement(mount)})
        sweeps += street.sweeps(lidar, STAMPS + middle, azimuth)

    boxes = []
    for frame, stamp in enumerate(STAMPS):
        both = [capture for capture in sweeps if capture.frame == frame]
        save(f"sensors/lidar/{nanoseconds(stamp)}.feather", pd.concat(map(_returns, both), ignore_index=True))
        for track in street.TRACKS:
            box = track.trajectory.at(np.mean([street.time_met(track, capture) for capture in both]))
            category = "PEDESTRIAN" if track.deformable else "REGULAR_VEHICLE"
            size = dict(zip(("length_m", "width_m", "height_m"), track.size, strict=True))
            label = {"timestamp_ns": nanoseconds(stamp), "track_uuid": track.id, "category": category}
            boxes.append(label | size | placement(np.linalg.inv(street.EGO.at(stamp)) @ box))
    # Some poses are a nanosecond apart.
    times = np.sort(np.append(np.arange(-0.1, 0.2, 0.005), 1e-9))
    poses = [{"timestamp_ns": nanoseconds(time), **placement(street.EGO.at(time), ORIGIN.position)} for time in times]
    save("city_SE3_egovehicle.feather", poses)
    save("calibration/egovehicle_SE3_sensor.feather", mounts)
    save("calibration/intrinsics.feather", intrinsics)
    save("annotations.feather", boxes)
    return street.log(images, sweeps, ORIGIN)


def _returns(capture):
    sweep, stamp = (sweep := capture.load()).take(sweep.returned), STAMPS[capture.frame]
    points = to_child(street.EGO.at(stamp), compensate(sweep, capture.sensor, street.EGO, capture.time))
    columns = dict(zip("xyz", points.T.astype(np.float16), strict=True))
    columns["intensity"] = np.rint(sweep.intensities * 255).astype(np.uint8)
    columns["laser_number"] = (sweep.rings + 32 * (capture.sensor.name == "down_lidar")).astype(np.uint8)
    columns["offset_ns"] = np.rint((capture.time - stamp + sweep.times.astype(float)) * 1e9).astype(np.int32)
    return pd.DataFrame(columns).sort_values("offset_ns")
