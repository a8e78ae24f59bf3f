"""KITTI raw and KITTI tracking, which were recorded by one rig."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
from hall import pose
from scipy.spatial.transform import Rotation

from layouts import street
from layouts.kitti_hall import CAMERA_FROM_LIDAR, RECTIFICATION, numbers
from splatad_ns.dataparsers import hdl64e
from splatad_ns.drive.builtin import cast_rays
from splatad_ns.drive.log import Origin, SweepCapture
from splatad_ns.sensors import Camera, Lidar, Sweep

PERIOD, FRAMES, LISTED = 0.1035, 2, 4
DELAYS = {"image_02": 0.0105, "image_03": 0.01, "oxts": 0.017, "velodyne_points": 0.0}
START, SIZE, LATITUDE = np.datetime64("2011-09-26T13:04:32.950000001"), (62, 20), math.radians(49)
SCALE = 6378137 * math.cos(LATITUDE)
FIRST_FIX = (SCALE * math.radians(8.4), SCALE * math.log(math.tan(math.pi / 4 + LATITUDE / 2)), 112.0)
POSITION = tuple(FIRST_FIX - street.EGO.at(DELAYS["oxts"])[:3, 3])
MOUNT = pose((0.8, -0.3, 1.73), yaw=0.01)
LIDAR = Lidar("velodyne", MOUNT, tuple(hdl64e.ELEVATIONS), tuple(hdl64e.HEIGHTS), math.tau / 2151, PERIOD)
BASELINES = {"image_02": -0.06, "image_03": 0.47}
INTRINSICS = np.array([[36, 0, 30.2], [0, 36.5, 9.4], [0, 0, 1]])
TRACKS = tuple(replace(track, id=str(index)) for index, track in enumerate(street.TRACKS))


def write_raw(root):
    drive = root / "2011_09_26" / "2011_09_26_drive_0007_sync"
    truth = _write_sensors(lambda name, frame: drive / name / "data" / f"{frame:010d}", "velodyne_points")
    for name, transform in (("imu_to_velo", np.linalg.inv(MOUNT)), ("velo_to_cam", CAMERA_FROM_LIDAR)):
        (drive.parent / f"calib_{name}.txt").write_text(
            f"R: {numbers(transform[:3, :3])}\nT: {numbers(transform[:3, 3])}\n"
        )
    cameras = [f"S_rect_{name[-2:]}: {numbers(SIZE)}\nP_rect_{name[-2:]}: {_projection(name)}\n" for name in BASELINES]
    (drive.parent / "calib_cam_to_cam.txt").write_text(
        f"R_rect_00: {numbers(RECTIFICATION[:3, :3])}\n{''.join(cameras)}"
    )
    stamps = {f"{name}/timestamps.txt": delay for name, delay in DELAYS.items()}
    stamps |= {"velodyne_points/timestamps_start.txt": -PERIOD / 2, "velodyne_points/timestamps_end.txt": PERIOD / 2}
    for name, delay in stamps.items():
        times = (START + np.timedelta64(round((n * PERIOD + delay) * 1e9), "ns") for n in range(LISTED))
        street.placed(drive / name).write_text("".join(f"{time}\n".replace("T", " ") for time in times))
    for frame in range(LISTED):
        street.placed(drive / f"oxts/data/{frame:010d}.txt").write_text(_packet(frame))

    items = ""
    for track in TRACKS:
        (length, width, height), poses = track.size, ""
        for box in (_box_in_lidar(track, capture) for capture in truth.sweeps):
            x, y, z = box[:3, 3]
            yaw = math.atan2(box[1, 0], box[0, 0])
            poses += f"<item><tx>{x}</tx><ty>{y}</ty><tz>{z - height / 2}</tz><rz>{yaw}</rz></item>"
        items += f"<item><objectType>{_label(track)}</objectType><h>{height}</h><w>{width}</w><l>{length}</l>"
        items += f"<first_frame>0</first_frame><poses>{poses}</poses></item>\n"
    (drive / "tracklet_labels.xml").write_text(
        f"<boost_serialization><tracklets>{items}</tracklets></boost_serialization>"
    )
    return replace(truth, origin=Origin(int(START.astype(np.int64)), POSITION))


def write_tracking(root):
    split = root / "training"
    truth = _write_sensors(lambda name, frame: split / name / "0007" / f"{frame:06d}", "velodyne")
    calibration = [f"P{name[-1]}: {_projection(name)}" for name in BASELINES] + [
        f"R_rect {numbers(RECTIFICATION[:3, :3])}",
        f"Tr_velo_cam {numbers(CAMERA_FROM_LIDAR[:3])}",
        f"Tr_imu_velo {numbers(np.linalg.inv(MOUNT)[:3])}",
    ]
    street.placed(split / "calib/0007.txt").write_text("  \n".join(calibration) + "  \n")
    street.placed(split / "oxts/0007.txt").write_text("".join(map(_packet, range(LISTED))))
    labels = "0 -1 DontCare -1 -1 -10 356 195 374 216 -1000 -1000 -1000 -10 -1 -1 -1\n"
    for capture in truth.sweeps:
        for track in TRACKS:
            (length, width, height), box = track.size, RECTIFICATION @ CAMERA_FROM_LIDAR @ _box_in_lidar(track, capture)
            values = [height, width, length, *(box[:3, 3] + [0, height / 2, 0]), math.atan2(-box[2, 0], box[0, 0])]
            labels += f"{capture.frame} {track.id} {_label(track)} 0 0 0 0 0 9 9 {numbers(values)}\n"
    street.placed(split / "label_02/0007.txt").write_text(labels)
    return replace(truth, origin=Origin(0, POSITION))


def _write_sensors(stem_of, lidar_folder):
    images, sweeps = [], []
    for name, baseline in BASELINES.items():
        mount = MOUNT @ np.linalg.inv(RECTIFICATION @ CAMERA_FROM_LIDAR) @ pose((baseline, 0, 0))
        for image in street.images(
            Camera(name, mount, *SIZE, 36, 36.5, 30.7, 9.9), np.arange(FRAMES) * PERIOD + DELAYS[name]
        ):
            street.save_image(stem_of(name, image.frame).with_suffix(".png"), image)
            images.append(image)
    for frame in range(FRAMES):
        returns = (sweep := _sweep(frame)).take(sweep.returned)
        order = np.lexsort((returns.azimuths % math.tau, returns.rings))
        path = street.placed(stem_of(lidar_folder, frame).with_suffix(".bin"))
        np.column_stack([returns.points(), returns.intensities])[order].astype("<f4").tofile(path)
        sweeps.append(SweepCapture(LIDAR, frame, frame * PERIOD, lambda sweep=sweep: sweep))
    return replace(street.log(images, sweeps, Origin()), tracks=TRACKS)


@cache
def _sweep(frame):
    """Each beam points to a side of the head and passes beside its axis. Actors stand still for the revolution."""
    rings, firings = np.divmod(np.arange(64 * 2151), 2151)
    turned = (firings + 0.5) / 2151 - 0.5
    azimuths, up, side = (
        hdl64e.AZIMUTH_OFFSETS[rings] - math.tau * turned,
        hdl64e.ELEVATIONS[rings],
        hdl64e.SIDE_OFFSETS[rings],
    )
    origins = np.stack([-side * np.sin(azimuths), side * np.cos(azimuths), hdl64e.HEIGHTS[rings]], axis=1)
    directions = np.stack([np.cos(up) * np.cos(azimuths), np.cos(up) * np.sin(azimuths), np.sin(up)], axis=1)
    poses = (street.EGO.at((frame + turned[:2151]) * PERIOD) @ MOUNT)[firings]
    starts, beams = (np.einsum("nij,nj->ni", poses[:, :3, :3], vectors) for vectors in (origins, directions))
    distances = cast_rays(street.DRIVE.world, starts + poses[:, :3, 3], beams, frame * PERIOD)
    x, y, z = (origins + distances.clip(max=80)[:, None] * directions - origins * [0, 0, 1]).T
    ranges, angles = (
        np.sqrt(x * x + y * y + z * z) * (distances < 80),
        (np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))),
    )
    return Sweep(*angles, origins[:, 2], turned * PERIOD, rings, ranges, (firings % 100) / 100 * (ranges > 0))


def _projection(name):
    return numbers(INTRINSICS @ pose((-BASELINES[name], 0, 0))[:3])


def _packet(frame):
    time = frame * PERIOD + DELAYS["oxts"]
    before, now, after = street.EGO.at([time - 0.01, time, time + 0.01])
    x, y, z = now[:3, 3] + POSITION
    packet = np.zeros(30)
    packet[:3] = math.degrees(2 * math.atan(math.exp(y / SCALE)) - math.pi / 2), math.degrees(x / SCALE), z
    packet[3:6] = Rotation.from_matrix(now[:3, :3]).as_euler("xyz")
    packet[[7, 6, 10]] = (after - before)[:3, 3] / 0.02
    return numbers(packet) + "\n"


def _box_in_lidar(track, capture):
    sweep = capture.load()
    # This ring points most nearly along the head.
    time = street.time_met(track, replace(capture, load=lambda: sweep.take(sweep.rings == 6)))
    return np.linalg.inv(street.EGO.at(time) @ MOUNT) @ track.trajectory.at(time)


def _label(track):
    return "Pedestrian" if track.deformable else "Car"
