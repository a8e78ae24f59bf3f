"""KITTI tracking. It ships no timestamps, so times follow from the frame numbers and from the raw set's delays."""

from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float64
from scipy.spatial.transform import Rotation

from splatad_ns.drive.files import common_size, frame_files, read_image, read_text, reading
from splatad_ns.drive.labels import Box, tracks_from
from splatad_ns.drive.limits import check_frames
from splatad_ns.drive.log import Capture, DriveLog, ImageCapture, LogError, Origin, SweepCapture
from splatad_ns.drive.sequences import find_folders
from splatad_ns.drive.trajectory import within_poses
from splatad_ns.geometry import Pose, rigid

from . import kitti_rig as rig
from .hdl64e import hdl64e, read_scan, whole_scans

LIDAR = "velodyne"
SENSORS = (*rig.CAMERAS, LIDAR)
DELAYS = {"image_02": 0.0105, "image_03": 0.0100, "oxts": 0.017}
"""Seconds after the middle of the sweep, as the raw set's timestamps have them."""
LABEL_WORDS = 17


def sequences(path: Path) -> list[tuple[Path, str]]:
    """The split folder and number of each sequence at `path`: a split, a folder above, or its images."""
    if path.is_dir() and path.name.isdecimal() and path.parent.name in SENSORS:
        return [(path.absolute().parents[1], path.name)]
    splits = find_folders(path, lambda folder: bool(_numbers(folder)), depth=2)
    return [(split, number) for split in splits for number in sorted(_numbers(split))]


def read(split: Path, number: str, smooth_poses: bool) -> DriveLog:
    """The log of the sequence with that number in a split's folder, such as training."""
    image_files = {name: files for name in rig.CAMERAS if (files := frame_files(split / name / number, ".png"))}
    scan_files = whole_scans(frame_files(split / LIDAR / number, ".bin"))
    if not image_files and not scan_files:
        raise LogError(f"{split} holds no images and no sweeps of sequence {number}. Unpack their archives there.")
    calibration, oxts, labels = (split / folder / f"{number}.txt" for folder in ("calib", "oxts", "label_02"))

    packets = _read_packets(oxts)
    period = _period(packets)
    ego, position = rig.oxts_trajectory(packets, np.arange(len(packets)) * period + DELAYS["oxts"], smooth_poses)
    ego_from_lidar = np.linalg.inv(_read_rigid(calibration, "Tr_imu_velo"))
    rectification = rigid(rig.read_rotation(calibration, "R_rect"))
    lidar_from_rectified = np.linalg.inv(rectification @ _read_rigid(calibration, "Tr_velo_cam"))

    captures: list[Capture] = []
    for name, files in image_files.items():
        size = common_size(files.values())
        camera = rig.read_camera(calibration, f"P{name[-1]}", name, ego_from_lidar @ lidar_from_rectified, size)
        for frame, path in files.items():
            captures.append(ImageCapture(camera, frame, frame * period + DELAYS[name], partial(read_image, path)))
    lidar = hdl64e(LIDAR, ego_from_lidar, period)
    sweeps = [SweepCapture(lidar, n, n * period, partial(read_scan, f, lidar, period)) for n, f in scan_files.items()]
    with reading(labels):
        boxes = _read_boxes(labels, lidar_from_rectified, period) if labels.exists() else []
        tracks = tracks_from(rig.placed_boxes(boxes, ego, ego_from_lidar, period), period)
    log = DriveLog.of(f"{split.name}-{number}", ego, [*captures, *sweeps], tracks, Origin(0, position))
    return within_poses(log, oxts)


def _numbers(split: Path) -> set[str]:
    return {folder.name for sensor in SENSORS for folder in split.glob(f"{sensor}/*/") if folder.name.isdecimal()}


def _read_packets(path: Path) -> Float64[np.ndarray, "T 30"]:
    lines = read_text(path).rstrip().splitlines()
    check_frames(path, len(lines))
    with reading(path):
        if not lines:
            raise ValueError("it has no poses")
        return np.stack([rig.oxts_packet(line, f"line {number}") for number, line in enumerate(lines, 1)])


def _period(packets: Float64[np.ndarray, "T 30"]) -> float:
    """Seconds per frame: distance over speed, if the vehicle goes far enough for that to tell."""
    steps, velocities = np.diff(rig.oxts_positions(packets), axis=0), rig.oxts_velocities(packets)
    between = (velocities[:-1] + velocities[1:]) / 2
    if np.linalg.norm(between, axis=1).sum() * rig.USUAL_PERIOD < 50:
        return rig.USUAL_PERIOD
    return float(np.clip((steps * between).sum() / np.square(between).sum(), 0.1, 0.11))


def _read_rigid(path: Path, key: str) -> Pose:
    return rigid(rig.read_rotation(path, key, columns=4), rig.read_calibration(path, key, 12)[3::4])


def _read_boxes(path: Path, lidar_from_rectified: Pose, period: float) -> list[Box]:
    """In the lidar's frame. The file has the bottom centre, and an angle about the camera's y, which points down."""
    boxes = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        words = line.split()
        if words and len(words) < LABEL_WORDS:
            raise ValueError(f"line {number} has {len(words)} values in place of {LABEL_WORDS}")
        if words and words[2] != "DontCare":
            frame, track, label = words[:3]
            height, width, length, x, y, z, angle = rig.numbers(" ".join(words[10:17]), 7, f"line {number}").tolist()
            pose = lidar_from_rectified @ rigid(Rotation.from_euler("xy", [np.pi / 2, angle]), [x, y - height / 2, z])
            boxes.append(Box(track, label, label in rig.DEFORMABLE, (length, width, height), int(frame) * period, pose))
    return boxes
