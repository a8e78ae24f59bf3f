"""Writes a short drive through the hall as KITTI raw would store it."""

import math

import numpy as np
from hall import pose, ranges_to_walls, trajectory
from PIL import Image

from splatad_ns.dataparsers import hdl64e

NAME = "2011_09_26_drive_0001_sync"
START = np.datetime64("2011-09-26T13:04:32.950000001")
PERIOD = 0.104
FRAMES, LISTED_FRAMES = 2, 4
SIZE = (40, 12)
VELOCITY = np.array([9.0, 3.0, 0.2])
LIDAR_FROM_EGO = pose((-0.8, 0.3, -0.8), yaw=0.01, roll=0.015)
CAMERA_FROM_LIDAR = pose((0, -0.08, -0.27), pitch=-math.pi / 2, roll=math.pi / 2)
RECTIFICATION = pose(yaw=0.01, pitch=-0.007)
PROJECTIONS = {
    "02": np.array([[30, 0, 19.2, 1.9], [0, 31, 5.4, 0.01], [0, 0, 1, 0.003]]),
    "03": np.array([[30, 0, 19.2, -14.1], [0, 31, 5.4, 0.09], [0, 0, 1, 0.003]]),
}


def ego_pose(t):
    return pose(VELOCITY * t, yaw=0.3 + 0.3 * t, pitch=0.02, roll=-0.03)


def van_pose(t):
    return pose((6 + 12 * t, 7, 0), yaw=0.1)


EGO = trajectory(ego_pose, [-1, 1])


def sweep_time(frame):
    return frame * PERIOD - 0.015


def scan(frame):
    """Points in file order, with the ring of each. One firing in ten is dropped."""
    rings, firings = np.divmod(np.arange(64 * hdl64e.FIRINGS), hdl64e.FIRINGS)
    rings, firings = rings[firings % 10 != 5], firings[firings % 10 != 5]
    turned = (firings + 0.5) / hdl64e.FIRINGS - 0.5
    azimuths, up = hdl64e.AZIMUTH_OFFSETS[rings] - math.tau * turned, hdl64e.ELEVATIONS[rings]
    side, cos, sin = hdl64e.SIDE_OFFSETS[rings], np.cos(azimuths), np.sin(azimuths)
    origins = np.stack([-side * sin, side * cos, hdl64e.HEIGHTS[rings]], axis=1)
    directions = np.stack([np.cos(up) * cos, np.cos(up) * sin, np.sin(up)], axis=1)
    poses = EGO.at(sweep_time(frame) + turned * PERIOD) @ np.linalg.inv(LIDAR_FROM_EGO)
    points = origins + ranges_to_walls(poses, origins, directions)[:, None] * directions
    order = np.lexsort((np.arctan2(points[:, 1], points[:, 0]) % math.tau, rings))
    return np.column_stack([points, np.full(len(points), 0.25)])[order].astype("<f4"), rings[order]


def numbers(values):
    return " ".join(f"{value:.15g}" for value in np.ravel(values))


def write(root):
    date, drive = root / "2011_09_26", root / "2011_09_26" / NAME
    for folder in ("image_02", "image_03", "velodyne_points", "oxts"):
        (drive / folder / "data").mkdir(parents=True)

    def stamps(name, first):
        times = (START + np.timedelta64(round((first + n * PERIOD) * 1e9), "ns") for n in range(LISTED_FRAMES))
        (drive / name).write_text("".join(f"{time}\n".replace("T", " ") for time in times))

    for name, transform in (("imu_to_velo", LIDAR_FROM_EGO), ("velo_to_cam", CAMERA_FROM_LIDAR)):
        text = f"calib_time: 15-Mar-2012 11:37:16\nR: {numbers(transform[:3, :3])}\nT: {numbers(transform[:3, 3])}\n"
        (date / f"calib_{name}.txt").write_text(text)
    cameras = "".join(f"S_rect_{n}: {numbers(SIZE)}\nP_rect_{n}: {numbers(p)}\n" for n, p in PROJECTIONS.items())
    (date / "calib_cam_to_cam.txt").write_text(f"R_rect_00: {numbers(RECTIFICATION[:3, :3])}\n{cameras}")

    stamps("oxts/timestamps.txt", 0)
    for suffix, share in (("", 0), ("_start", -0.5), ("_end", 0.5)):
        stamps(f"velodyne_points/timestamps{suffix}.txt", sweep_time(share))
    for number in PROJECTIONS:
        stamps(f"image_{number}/timestamps.txt", -0.005)
        for frame in range(FRAMES):
            Image.new("RGB", SIZE, (frame, int(number), 9)).save(drive / f"image_{number}/data/{frame:010d}.png")
    for frame in range(FRAMES):
        scan(frame)[0].tofile(drive / f"velodyne_points/data/{frame:010d}.bin")

    boxes = ""
    for frame in range(LISTED_FRAMES):
        east, north, up = VELOCITY * frame * PERIOD
        degrees = np.degrees([north / 6378137, east / 6378137 / math.cos(math.radians(49))])
        packet = np.zeros(30)
        packet[:6] = 49 + degrees[0], 8.4 + degrees[1], 112 + up, -0.03, 0.02, 0.3 + 0.3 * frame * PERIOD
        packet[[7, 6, 10]] = VELOCITY
        (drive / f"oxts/data/{frame:010d}.txt").write_text(numbers(packet) + "\n")

        met = sweep_time(frame)
        for _ in range(5):
            box = LIDAR_FROM_EGO @ np.linalg.inv(ego_pose(met)) @ van_pose(met)
            met = sweep_time(frame) - math.atan2(box[1, 3], box[0, 3]) / math.tau * PERIOD
        fields = {"tx": box[0, 3], "ty": box[1, 3], "tz": box[2, 3] - 1, "rz": math.atan2(box[1, 0], box[0, 0])}
        boxes += "<item>" + "".join(f"<{key}>{value}</{key}>" for key, value in fields.items()) + "</item>\n"
    (drive / "tracklet_labels.xml").write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<boost_serialization><tracklets><item><objectType>Van</objectType>'
        f"<h>2</h><w>1.8</w><l>4.4</l><first_frame>0</first_frame><poses>{boxes}</poses>"
        "</item></tracklets></boost_serialization>\n"
    )
    return drive
