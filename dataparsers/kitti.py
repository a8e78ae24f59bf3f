"""KITTI raw: the synced and rectified drives."""

import math
import warnings
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from jaxtyping import Float64
from scipy.spatial.transform import Rotation

from splatad_ns.drive.files import CURE, image_size, read_image, read_text, reading
from splatad_ns.drive.inertial import follow_velocities
from splatad_ns.drive.log import DriveLog, ImageCapture, LogError, Origin, SweepCapture, Track
from splatad_ns.drive.sensors import Camera, Lidar
from splatad_ns.drive.trajectory import Trajectory

from .hdl64e import check_scan, hdl64e, read_scan

CAMERAS = ("image_02", "image_03")
LIDAR = "velodyne_points"
DEFORMABLE = ("Pedestrian", "Person (sitting)", "Person_sitting")
EARTH_RADIUS = 6_378_137.0
OXTS_VALUES = 30


@dataclass
class Kitti:
    """A drive of KITTI raw, synced and rectified."""

    data: Path | None = None
    """A drive's folder (2011_09_26_drive_0005_sync), the date's folder above it, or the folder that holds the dates."""
    sequence: str | None = None
    """Which drive, if there are several: its folder's name or a part of it, such as 0005 or 2011_09_26_drive_0005."""
    smooth_poses: bool = True
    """Follow the GPS/IMU's velocities between frames, since its positions jump by centimetres at satellite fixes."""

    @staticmethod
    def recognises(path: Path) -> bool:
        return bool(_drives(path))

    def read(self) -> DriveLog:
        drive = self._drive()
        image_files = {name: files for name in CAMERAS if (files := _sensor_files(drive / name, ".png"))}
        scan_files = _sensor_files(drive / LIDAR, ".bin")
        frames = set(scan_files).union(*image_files.values())
        if not frames:
            raise LogError(f"{drive} holds no images and no sweeps. Unpack the drive's synced+rectified archive there.")

        ego, velocities, origin = _read_poses(drive / "oxts", frames)
        if self.smooth_poses:
            ego = follow_velocities(ego, velocities)
        ego_from_lidar = np.linalg.inv(_read_rigid(drive.parent / "calib_imu_to_velo.txt"))
        cameras, images = [], []
        for name, files in image_files.items():
            camera = _read_camera(drive.parent, name, ego_from_lidar, _common_size(files))
            times = _read_times(drive / name / "timestamps.txt", files, origin)
            cameras.append(camera)
            images += [ImageCapture(camera, n, times[n], partial(read_image, path)) for n, path in files.items()]
        sweeps = _read_sweeps(drive / LIDAR, scan_files, ego_from_lidar, origin)
        lidars = (sweeps[0].sensor,) if sweeps else ()
        tracks = _read_tracks(drive, ego, ego_from_lidar, origin, lidars[0] if lidars else None)
        return DriveLog(drive.name, ego, tuple(cameras), lidars, tuple(images), sweeps, tracks, origin)

    def _drive(self) -> Path:
        if self.data is None:
            raise LogError("No KITTI folder was given. Pass --data with the folder of a drive.")
        drives = _drives(self.data)
        if not drives:
            raise LogError(
                f"{self.data} holds no KITTI raw drive. Give a folder such as 2011_09_26/2011_09_26_drive_0005_sync, "
                f"which holds oxts, {', '.join(CAMERAS)} and {LIDAR}."
            )
        chosen = [drive for drive in drives if drive.name == self.sequence]
        chosen = chosen or [drive for drive in drives if (self.sequence or "") in drive.name]
        if len(chosen) == 1:
            return chosen[0]
        problem = "several drives" if chosen else "no drive"
        matching = f" matching '{self.sequence}'" if self.sequence else ""
        names = ", ".join(drive.name for drive in chosen or drives)
        raise LogError(f"{self.data} holds {problem}{matching}. Choose one with --sequence: {names}.")


def _drives(path: Path) -> list[Path]:
    """The drives at `path`, or up to two folders below it."""
    path = path.resolve() if path.name in ("", "..") else path.absolute()
    for pattern in ("", "*/", "*/*/"):
        found = {sensor.parent for name in (*CAMERAS, LIDAR) for sensor in path.glob(pattern + name)}
        # KITTI tracking has the same sensor folders, with a folder per sequence in place of `data`.
        drives = [d for d in found if any((d / name / "data").is_dir() for name in (*CAMERAS, LIDAR))]
        if drives := [drive for drive in drives if "__MACOSX" not in drive.parts]:
            return sorted(drives)
    return []


def _numbered_files(folder: Path, suffix: str) -> dict[int, Path]:
    files = (path for path in folder.glob("data/*") if path.stem.isdecimal() and path.suffix.lower() == suffix)
    return dict(sorted((int(path.stem), path) for path in files))


def _sensor_files(folder: Path, suffix: str) -> dict[int, Path]:
    """A sensor's files by frame. Some published drives lack a few, so a gap is reported and not refused."""
    files = _numbered_files(folder, suffix)
    if not files:
        warnings.warn(f"{folder / 'data'} has no {suffix} files; that sensor is left out.", stacklevel=2)
    elif gaps := sorted(set(range(min(files), max(files))) - set(files)):
        warnings.warn(
            f"{folder / 'data'} lacks {len(gaps)} frame(s), from frame {gaps[0]}; they are left out.", stacklevel=2
        )
    return files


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


def _numbers(text: str, count: int, what: str) -> Float64[np.ndarray, " count"]:
    values = np.array(text.split(), dtype=np.float64)
    if len(values) != count:
        raise ValueError(f"{what} has {len(values)} values in place of {count}")
    if not np.isfinite(values).all():
        raise ValueError(f"{what} has a value that is not finite")
    return values


def _transform(rotation: Rotation, translation: Float64[np.ndarray, "*batch 3"]) -> Float64[np.ndarray, "*batch 4 4"]:
    matrix = np.tile(np.eye(4), (*translation.shape[:-1], 1, 1))
    matrix[..., :3, :3], matrix[..., :3, 3] = rotation.as_matrix(), translation
    return matrix


def _read_poses(folder: Path, frames: set[int]) -> tuple[Trajectory, Float64[np.ndarray, "T 3"], Origin]:
    """The GPS/IMU's poses and velocities at its own times, with x east and y north, from the first of them."""
    files = _numbered_files(folder, ".txt")
    if unposed := sorted(frames - set(files)):
        raise LogError(f"{folder / 'data' / f'{unposed[0]:010d}.txt'} is missing, so that frame has no pose. {CURE}")
    stamps = _read_stamps(folder / "timestamps.txt", files)
    packets = []
    for path in files.values():
        with reading(path):
            packets.append(_numbers(read_text(path), OXTS_VALUES, "the pose"))
            if abs(packets[-1][0]) >= 90:
                raise ValueError(f"{packets[-1][0]} is not a latitude")
    table = np.stack(packets)
    latitude, longitude = np.radians(table[:, :2].T)
    scale = EARTH_RADIUS * math.cos(latitude[0])
    positions = np.stack([scale * longitude, scale * np.log(np.tan(math.pi / 4 + latitude / 2)), table[:, 2]], axis=1)
    origin = Origin(stamps[min(files)], tuple(positions[0].tolist()))
    times = np.array([stamps[frame] - origin.time_ns for frame in files]) / 1e9
    poses = _transform(Rotation.from_euler("xyz", table[:, 3:6]), positions - positions[0])
    north, east, up = table[:, 6], table[:, 7], table[:, 10]
    return Trajectory(times, poses), np.stack([east, north, up], axis=1), origin


def _read_calibration(path: Path, key: str, count: int) -> Float64[np.ndarray, " count"]:
    lines = (line.partition(":") for line in read_text(path).splitlines())
    entries = {name.strip(): values for name, _, values in lines}
    with reading(path):
        return _numbers(entries.get(key, ""), count, f"the entry '{key}'")


def _read_rotation(path: Path, key: str) -> Rotation:
    matrix = _read_calibration(path, key, 9).reshape(3, 3)
    with reading(path):
        if not np.allclose(matrix @ matrix.T, np.eye(3), atol=1e-3):
            raise ValueError(f"the entry '{key}' is not a rotation")
        return Rotation.from_matrix(matrix)


def _read_rigid(path: Path) -> Float64[np.ndarray, "4 4"]:
    return _transform(_read_rotation(path, "R"), _read_calibration(path, "T", 3))


def _common_size(files: dict[int, Path]) -> tuple[int, int]:
    first, *others = files.values()
    size = image_size(first)
    for path in others:
        if (other := image_size(path)) != size:
            raise LogError(f"{path} is {other[0]}×{other[1]}, but {first.name} is {size[0]}×{size[1]}. {CURE}")
    return size


def _read_camera(date: Path, name: str, ego_from_lidar: Float64[np.ndarray, "4 4"], size: tuple[int, int]) -> Camera:
    path, number = date / "calib_cam_to_cam.txt", name.removeprefix("image_")
    width, height = _read_calibration(path, f"S_rect_{number}", 2)
    if (width, height) != size:
        raise LogError(
            f"{path} is for images of {width:.0f}×{height:.0f}, but those in {name} are {size[0]}×{size[1]}. "
            "Use the synced+rectified drive, at its own size, with the calibration of its date."
        )
    projection = _read_calibration(path, f"P_rect_{number}", 12).reshape(3, 4)
    with reading(path):
        offset = np.linalg.solve(projection[:, :3], projection[:, 3])
    camera_from_reference = _transform(_read_rotation(path, "R_rect_00"), offset)
    camera_from_lidar = camera_from_reference @ _read_rigid(date / "calib_velo_to_cam.txt")
    (fx, _, cx, _), (_, fy, cy, _), _ = projection.tolist()
    # KITTI puts the first pixel's centre at (0, 0).
    return Camera(name, ego_from_lidar @ np.linalg.inv(camera_from_lidar), *size, fx, fy, cx + 0.5, cy + 0.5)


def _read_sweeps(
    folder: Path, files: dict[int, Path], ego_from_lidar: Float64[np.ndarray, "4 4"], origin: Origin
) -> tuple[SweepCapture, ...]:
    if not files:
        return ()
    middles, starts, ends = (
        _read_times(folder / f"timestamps{which}.txt", files, origin) for which in ("", "_start", "_end")
    )
    for frame, path in files.items():
        check_scan(path)
        if not starts[frame] < middles[frame] < ends[frame]:
            raise LogError(
                f"{folder / 'timestamps.txt'}, line {frame + 1}, does not lie between the same lines of "
                "timestamps_start.txt and timestamps_end.txt. Copy or unpack all three again from the dataset."
            )
    durations = {frame: ends[frame] - starts[frame] for frame in files}
    lidar = hdl64e("velodyne", ego_from_lidar, float(np.median(list(durations.values()))))
    return tuple(
        SweepCapture(lidar, frame, middles[frame], partial(read_scan, path, lidar, durations[frame]))
        for frame, path in files.items()
    )


def _read_tracks(
    drive: Path, ego: Trajectory, ego_from_lidar: Float64[np.ndarray, "4 4"], origin: Origin, lidar: Lidar | None
) -> tuple[Track, ...]:
    """Tracklets, which were drawn around the uncompensated points of each sweep."""
    path, stamps = drive / "tracklet_labels.xml", drive / LIDAR / "timestamps.txt"
    if not path.exists():
        return ()
    if lidar is None and not stamps.exists():
        warnings.warn(f"{path} is left out, since its boxes take their times from {stamps}.", stacklevel=2)
        return ()
    sweep_times = _read_times(stamps, {}, origin)
    period = lidar.period if lidar else float(np.median(np.diff(list(sweep_times.values())) if sweep_times else 0))
    tracks = []
    with reading(path):
        for index, tracklet in enumerate(ElementTree.parse(path).iterfind("tracklets/item")):
            length, width, height, first_frame = _fields(tracklet, "l", "w", "h", "first_frame")
            times: list[float] = []
            poses = []
            for frame, pose in enumerate(tracklet.iterfind("poses/item"), int(first_frame)):
                x, y, bottom, yaw = _fields(pose, "tx", "ty", "tz", "rz")
                if frame not in sweep_times or not ego.times[0] - period < sweep_times[frame] < ego.times[-1] + period:
                    continue
                time = sweep_times[frame] - math.atan2(y, x) / math.tau * period
                # A box that crosses the seam is met at the end of one sweep and again as the next begins.
                if not times or time > times[-1] + period / 2:
                    times.append(time)
                    poses.append(_transform(Rotation.from_euler("z", yaw), np.array([x, y, bottom + height / 2])))
            if times:
                label = (tracklet.findtext("objectType") or "").strip()
                trajectory = Trajectory(np.array(times), ego.at(times) @ ego_from_lidar @ np.stack(poses))
                tracks.append(Track(str(index), label, (length, width, height), trajectory, label in DEFORMABLE))
    return tuple(tracks)


def _fields(element: ElementTree.Element, *names: str) -> list[float]:
    return [float(_numbers(element.findtext(name) or "", 1, f"a tracklet's <{name}>")[0]) for name in names]
