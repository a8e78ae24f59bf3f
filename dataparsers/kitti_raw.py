"""KITTI raw: the synced and rectified drives."""

import math
import warnings
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from scipy.spatial.transform import Rotation

from splatad_ns.drive.files import CURE, common_size, frame_files, numbered_files, read_image, read_text, reading
from splatad_ns.drive.labels import Box, tracks_from
from splatad_ns.drive.log import Capture, DriveLog, ImageCapture, LogError, Origin, SweepCapture, Track
from splatad_ns.drive.sequences import find_folders
from splatad_ns.drive.trajectory import within_poses
from splatad_ns.geometry import Pose, Trajectory, rigid
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.sensors.lidar import LONGEST_SWEEP

from . import kitti_rig as rig
from .hdl64e import hdl64e, read_scan, whole_scans

LIDAR = "velodyne_points"


def drives(path: Path) -> list[Path]:
    """The drives at `path`, or up to two folders below it."""
    # KITTI tracking has the same sensor folders, with a folder per sequence in place of `data`.
    return find_folders(path, lambda drive: any((drive / s / "data").is_dir() for s in (*rig.CAMERAS, LIDAR)), depth=2)


def read(drive: Path, smooth_poses: bool) -> DriveLog:
    """The log in a drive's folder, whose parent holds the calibration of its date."""
    image_files = {name: files for name in rig.CAMERAS if (files := frame_files(drive / name / "data", ".png"))}
    scan_files = whole_scans(frame_files(drive / LIDAR / "data", ".bin"))
    if not image_files and not scan_files:
        raise LogError(f"{drive} holds no images and no sweeps. Unpack the drive's synced+rectified archive there.")

    ego, origin = _read_poses(drive / "oxts", smooth_poses)
    ego_from_lidar = np.linalg.inv(_read_rigid(drive.parent / "calib_imu_to_velo.txt"))
    captures: list[Capture] = []
    for name, files in image_files.items():
        camera = _read_camera(drive.parent, name, ego_from_lidar, common_size(files.values()))
        times = _read_times(drive / name / "timestamps.txt", files, origin)
        captures += [ImageCapture(camera, n, times[n], partial(read_image, path)) for n, path in files.items()]
    sweeps = _read_sweeps(drive / LIDAR, scan_files, ego_from_lidar, origin)
    tracks = _read_tracks(drive, ego, ego_from_lidar, origin, sweeps[0].sensor if sweeps else None)
    return within_poses(DriveLog.of(drive.name, ego, [*captures, *sweeps], tracks, origin), drive / "oxts" / "data")


def _read_stamps(path: Path, files: dict[int, Path]) -> dict[int, int]:
    """Nanoseconds since 1970 by frame, which include those of `files`. A blank line stands for a lost frame."""
    stamps: dict[int, int] = {}
    latest, digits = -math.inf, 0
    with reading(path):
        for frame, line in enumerate(read_text(path).splitlines()):
            if not line.strip():
                continue
            clock, _, fraction = line.strip().partition(".")
            digits = digits or len(fraction)
            try:
                seconds = int(datetime.fromisoformat(clock).replace(tzinfo=UTC).timestamp())
                stamps[frame] = seconds * 10**9 + int(fraction[:9].ljust(9, "0"))
            except ValueError:
                raise ValueError(f"line {frame + 1} is not a time like 2011-09-26 13:04:32.345808896") from None
            if len(fraction) < digits:
                raise ValueError(f"line {frame + 1} is truncated")
            if stamps[frame] <= latest:
                raise ValueError(f"line {frame + 1} is no later than the line before it")
            latest = stamps[frame]
        if undated := [frame for frame in files if frame not in stamps]:
            raise ValueError(f"it has no time for {files[undated[0]].name} on line {undated[0] + 1}")
    return stamps


def _read_times(path: Path, files: dict[int, Path], origin: Origin) -> dict[int, float]:
    return {frame: (stamp - origin.time_ns) / 1e9 for frame, stamp in _read_stamps(path, files).items()}


def _read_poses(folder: Path, smooth: bool) -> tuple[Trajectory, Origin]:
    """The GPS/IMU's poses at its own times, from the first of them. A packet that is lost is bridged."""
    if not numbered_files(folder / "data", ".txt"):
        raise LogError(f"{folder / 'data'} has no poses. {CURE}")
    files = frame_files(folder / "data", ".txt")
    stamps = _read_stamps(folder / "timestamps.txt", files)
    packets = []
    for path in files.values():
        with reading(path):
            packets.append(rig.oxts_packet(read_text(path), "the pose"))
    start = stamps[min(files)]
    times = np.array([stamps[frame] - start for frame in files]) / 1e9
    ego, position = rig.oxts_trajectory(np.stack(packets), times, smooth)
    return ego, Origin(start, position)


def _read_rigid(path: Path) -> Pose:
    return rigid(rig.read_rotation(path, "R"), rig.read_calibration(path, "T", 3))


def _read_camera(date: Path, name: str, ego_from_lidar: Pose, size: tuple[int, int]) -> Camera:
    path, number = date / "calib_cam_to_cam.txt", name.removeprefix("image_")
    width, height = rig.read_calibration(path, f"S_rect_{number}", 2)
    if (width, height) != size:
        raise LogError(
            f"{path} is for images of {width:.0f}×{height:.0f}, but those in {name} are {size[0]}×{size[1]}. "
            "Use the synced+rectified drive, at its own size, with the calibration of its date."
        )
    rectification = rigid(rig.read_rotation(path, "R_rect_00"))
    rectified_from_lidar = rectification @ _read_rigid(date / "calib_velo_to_cam.txt")
    return rig.read_camera(path, f"P_rect_{number}", name, ego_from_lidar @ np.linalg.inv(rectified_from_lidar), size)


def _read_sweeps(
    folder: Path, files: dict[int, Path], ego_from_lidar: Pose, origin: Origin
) -> tuple[SweepCapture, ...]:
    if not files:
        return ()
    middles = _read_times(folder / "timestamps.txt", files, origin)
    starts = _read_times(folder / "timestamps_start.txt", files, origin)
    ends = _read_times(folder / "timestamps_end.txt", files, origin)
    for frame in files:
        if not starts[frame] < middles[frame] < ends[frame]:
            raise LogError(
                f"{folder / 'timestamps.txt'}, line {frame + 1}, does not lie between the same lines of "
                "timestamps_start.txt and timestamps_end.txt. Copy or unpack all three again from the dataset."
            )
        if ends[frame] - starts[frame] > LONGEST_SWEEP:
            raise LogError(
                f"{folder / 'timestamps_end.txt'}, line {frame + 1}, is over {LONGEST_SWEEP:g} s after the same line "
                "of timestamps_start.txt. Copy or unpack both again from the dataset."
            )
    durations = {frame: ends[frame] - starts[frame] for frame in files}
    lidar = hdl64e("velodyne", ego_from_lidar, float(np.median(list(durations.values()))))
    return tuple(
        SweepCapture(lidar, frame, middles[frame], partial(read_scan, path, lidar, durations[frame]))
        for frame, path in files.items()
    )


def _read_tracks(
    drive: Path, ego: Trajectory, ego_from_lidar: Pose, origin: Origin, lidar: Lidar | None
) -> tuple[Track, ...]:
    """Tracklets, which were drawn around the raw, skewed points of each sweep."""
    path, stamps = drive / "tracklet_labels.xml", drive / LIDAR / "timestamps.txt"
    if not path.exists():
        return ()
    if lidar is None and not stamps.exists():
        warnings.warn(f"{path} is left out, since its boxes take their times from {stamps}.", stacklevel=2)
        return ()
    sweep_times = _read_times(stamps, {}, origin)
    intervals = np.diff(list(sweep_times.values())).tolist()
    period = lidar.period if lidar else float(np.median(intervals or [rig.USUAL_PERIOD]))
    boxes = []
    with reading(path):
        for index, tracklet in enumerate(ElementTree.parse(path).iterfind("tracklets/item")):
            length, width, height, first_frame = _fields(tracklet, "l", "w", "h", "first_frame")
            label, size = (tracklet.findtext("objectType") or "").strip(), (length, width, height)
            for frame, pose in enumerate(tracklet.iterfind("poses/item"), int(first_frame)):
                x, y, bottom, yaw = _fields(pose, "tx", "ty", "tz", "rz")
                if frame in sweep_times:
                    in_lidar = rigid(Rotation.from_euler("z", yaw), [x, y, bottom + height / 2])
                    boxes.append(Box(str(index), label, label in rig.DEFORMABLE, size, sweep_times[frame], in_lidar))
        return tracks_from(rig.placed_boxes(boxes, ego, ego_from_lidar, period), period)


def _fields(element: ElementTree.Element, *names: str) -> list[float]:
    return [float(rig.numbers(element.findtext(name) or "", 1, f"a tracklet's <{name}>")[0]) for name in names]
