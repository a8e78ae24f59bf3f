"""PandaSet."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float64
from scipy.spatial.transform import Rotation

from splatad_ns.drive import files
from splatad_ns.drive.labels import Box, checked, time_met, tracks_from
from splatad_ns.drive.limits import MAX_TIME, check_frames
from splatad_ns.drive.log import Capture, DriveLog, ImageCapture, LogError, Origin, SweepCapture, Track
from splatad_ns.drive.sequences import choose, find_folders
from splatad_ns.drive.trajectory import from_quaternions, trajectory_from, within_poses
from splatad_ns.geometry import Pose, Trajectory, mean_pose, rigid
from splatad_ns.sensors import Camera, Lidar, opencv_camera

from . import pandar64
from .options import Options
from .pickled_table import read_table

CAMERAS = tuple(f"{side}_camera" for side in ("front", "front_left", "front_right", "left", "right", "back"))
READOUT_TIME, CENTRE_ROW_DELAY = 0.03, -0.01
EGO_ROWS = {"back_camera": 260 / 1080}
"""The share of an image, at its bottom, that shows the vehicle."""
SWEEP_END = 0.0498
"""Seconds from the middle of a sweep to the lidar's timestamp."""
FORWARD_IS_X = rigid(Rotation.from_euler("z", 90, degrees=True))
"""PandaSet's vehicle and boxes face along y."""
EGO_FROM_FRONT = from_quaternions((0.5, -0.5, 0.5, -0.5), (0.855, 0.0, 1.816))
"""As measured on sequence 001. It stands in if either the front camera's or the vehicle's poses are missing."""


@dataclass
class PandaSet(Options):
    """A sequence of PandaSet: six cameras and the Pandar64."""

    data: Path | None = None
    """A sequence's folder, such as 001, or the folder that holds the sequences."""
    sequence: str | None = None
    """Which sequence, if there are several."""

    @staticmethod
    def recognises(path: Path) -> bool:
        """Whether a sequence's camera or lidar folder lies at `path`, or up to two folders below it."""
        return bool(_sequences(path))

    def read(self) -> DriveLog:
        """The chosen sequence, in PandaSet's own world frame. Raises `LogError` if it cannot be used."""
        if self.data is None or not (sequences := _sequences(self.data)):
            raise LogError(
                f"--data ({self.data}) holds no PandaSet sequence. Give a folder with camera and lidar in it."
            )
        folder = sequences[choose(self.data, sequences, self.sequence)]
        by_camera = {name: files.frame_files(folder / "camera" / name, ".jpg") for name in CAMERAS}
        image_files = {name: found for name, found in by_camera.items() if found}
        sweep_files = _tables(folder / "lidar")
        files.report_gaps(folder / "lidar", ".pkl.gz", sweep_files)
        if not image_files and not sweep_files:
            raise LogError(f"{folder} holds no images and no sweeps. Unpack the sequence there.")

        rig = _Rig.read(folder, list(image_files), bool(sweep_files))
        captures: list[Capture] = []
        for name, paths in image_files.items():
            camera = _read_camera(folder / "camera" / name, rig.extrinsics[name], files.common_size(paths.values()))
            frames = rig.dated(folder / "camera" / name, paths, CENTRE_ROW_DELAY)
            captures += [ImageCapture(camera, n, time, partial(files.read_image, path)) for n, time, path in frames]
        lidar = pandar64.pandar64(rig.extrinsics.get(CAMERAS[0], EGO_FROM_FRONT) @ pandar64.FRONT_CAMERA_FROM_LIDAR)
        captures += self._sweeps(folder / "lidar", sweep_files, lidar, rig) if sweep_files else ()
        tracks = _read_tracks(folder / "annotations" / "cuboids", lidar, rig)
        log = DriveLog.of(folder.name, rig.ego, captures, tracks, Origin(int(rig.epoch) * 10**9))
        return self._cropped(within_poses(log, rig.source), EGO_ROWS)

    def _sweeps(self, folder: Path, paths: dict[int, Path], lidar: Lidar, rig: "_Rig") -> tuple[SweepCapture, ...]:
        frames = rig.dated(folder, paths, -SWEEP_END)

        def check(frame: tuple[int, float, Path]) -> None:
            _, time, path = frame
            if np.abs(pandar64.read_points(path)[:, 4] - rig.epoch - time).max() > lidar.period:
                raise LogError(f"{path} has points from another time than timestamps.json gives it. {files.CURE}")

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(check, frames))
        load = partial(pandar64.read_sweep, lidar=lidar, ego=rig.ego, epoch=rig.epoch, paper_drops=self.paper_drops)
        return tuple(SweepCapture(lidar, n, time, partial(load, path, time=time)) for n, time, path in frames)


@dataclass(frozen=True)
class _Rig:
    """Each sensor has world poses of its own. They are samples of one trajectory, and so give the extrinsics."""

    epoch: float
    """Whole seconds since 1970 at the log's zero."""
    ego: Trajectory
    extrinsics: dict[str, Pose]
    sweep_times: Float64[np.ndarray, " T"]
    source: Path

    @staticmethod
    def read(folder: Path, cameras: list[str], has_sweeps: bool) -> "_Rig":
        by_lidar = has_sweeps or (folder / "lidar" / "poses.json").exists() or CAMERAS[0] not in cameras
        source = folder / "lidar" if by_lidar else folder / "camera" / CAMERAS[0]
        epoch = float(np.floor(_read_times(source, 0.0)[0]))
        stored = _read_poses(source, epoch)
        # The poses in the lidar's folder are the vehicle's.
        vehicle = stored.offset_by(FORWARD_IS_X if by_lidar else np.linalg.inv(EGO_FROM_FRONT))
        times, poses, extrinsics = [vehicle.times], [vehicle.world_from_body], {}
        for name in cameras:
            own = _read_poses(folder / "camera" / name, epoch)
            beyond = np.abs(own.times - own.times.clip(vehicle.times[0], vehicle.times[-1]))
            shared = beyond == beyond.min()
            extrinsics[name] = mean_pose(np.linalg.inv(vehicle.at(own.times[shared])) @ own.world_from_body[shared])
            times.append(own.times)
            poses.append(own.world_from_body @ np.linalg.inv(extrinsics[name]))
        with files.reading(folder / "camera"):
            ego = trajectory_from(np.concatenate(times), np.concatenate(poses), spacing=0.005)
        return _Rig(epoch, ego, extrinsics, stored.times - (SWEEP_END if by_lidar else 0), source / "poses.json")

    def dated(self, folder: Path, paths: dict[int, Path], delay: float) -> list[tuple[int, float, Path]]:
        """The number, time and file of each frame that the sensor's list of times reaches."""
        times = (_read_times(folder, self.epoch) + delay).tolist()
        if beyond := sum(frame >= len(times) for frame in paths):
            message = f"{folder / 'timestamps.json'} ends {beyond} frame(s) early; they are left out."
            warnings.warn(message, stacklevel=2)
        return [(frame, times[frame], path) for frame, path in paths.items() if frame < len(times)]


def _sequences(path: Path) -> dict[str, Path]:
    def is_sequence(folder: Path) -> bool:
        return any(folder.glob("lidar/*.[pP][kK][lL]*")) or any((folder / "camera" / name).is_dir() for name in CAMERAS)

    return {folder.name: folder for folder in find_folders(path, is_sequence, depth=2)}


def _tables(folder: Path) -> dict[int, Path]:
    return dict(sorted((files.numbered_files(folder, ".pkl") | files.numbered_files(folder, ".pkl.gz")).items()))


def _read_times(folder: Path, epoch: float) -> Float64[np.ndarray, " T"]:
    with files.reading(path := folder / "timestamps.json"):
        times = np.array(files.read_json(path), dtype=np.float64).ravel()
        check_frames(path, len(times))
        if not len(times) or not (np.abs(times) < MAX_TIME).all():
            raise ValueError("it is not a list of times")
        if (early := np.diff(times) <= 0).any():
            raise ValueError(f"time {early.argmax() + 2} is no later than the one before it")
    return times - epoch


def _read_poses(folder: Path, epoch: float) -> Trajectory:
    times = _read_times(folder, epoch)
    with files.reading(path := folder / "poses.json"):
        entries = files.read_json(path)[: len(times)]
        headings = [[entry["heading"][axis] for axis in "wxyz"] for entry in entries]
        positions = [[entry["position"][axis] for axis in "xyz"] for entry in entries]
        return Trajectory(times[: len(entries)], from_quaternions(headings, positions))


def _read_camera(folder: Path, ego_from_camera: Pose, size: tuple[int, int]) -> Camera:
    with files.reading(path := folder / "intrinsics.json"):
        return opencv_camera(folder.name, ego_from_camera, size, files.read_json(path), READOUT_TIME)


def _read_tracks(folder: Path, lidar: Lidar, rig: _Rig) -> tuple[Track, ...]:
    boxes = []
    for frame, path in _tables(folder).items():
        if frame >= len(rig.sweep_times):
            break
        table, time = read_table(path), rig.sweep_times[frame]
        with files.reading(path):
            # A moving object that both lidars see has a second box, for the PandarGT.
            table = {name: column[table["cuboids.sensor_id"] != 1] for name, column in table.items()}
            centres = np.column_stack([table[f"position.{axis}"] for axis in "xyz"])
            sizes = np.column_stack([table[f"dimensions.{axis}"] for axis in "yxz"]).tolist()
            half = table["yaw"] / 2
            poses = from_quaternions(np.column_stack([np.cos(half), 0 * half, 0 * half, np.sin(half)]), centres)
            times = time + time_met(lidar, rig.ego.at(time), centres, pandar64.MID_AZIMUTH)
            for uuid, label, size, met, pose in zip(table["uuid"], table["label"], sizes, times, poses, strict=True):
                deformable = str(label).startswith("Pedestrian")
                boxes.append(checked(Box(str(uuid), str(label), deformable, tuple(size), met, pose @ FORWARD_IS_X)))
    return tracks_from(boxes, lidar.period)
