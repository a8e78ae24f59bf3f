"""The sensor dataset of Argoverse 2, through av2."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from splatad_ns.drive.files import common_size, numbered_files, read_image, reading, report_gaps
from splatad_ns.drive.labels import Box, time_met, tracks_from
from splatad_ns.drive.log import Capture, DriveLog, ImageCapture, LogError, Origin, SweepCapture
from splatad_ns.drive.sequences import choose, find_folders
from splatad_ns.drive.trajectory import POSE_REACH, from_quaternions, trajectory_from, within_poses
from splatad_ns.geometry import Pose, Poses, Trajectory
from splatad_ns.sensors import Camera, Lidar, opencv_camera

from . import vlp32c
from .options import Options
from .vlp32c import read_feather

_SIDES = ("front_center", "front_left", "front_right", "side_left", "side_right", "rear_left", "rear_right")
CAMERAS = tuple(f"ring_{side}" for side in _SIDES)
CAMERA_PERIOD = 0.05
EGO_ROWS = {"ring_front_center": 250 / 2048, "ring_rear_left": 250 / 1550, "ring_rear_right": 250 / 1550}
"""The share of an image, at its bottom, that shows the vehicle."""
DEFORMABLE = ("PEDESTRIAN", "OFFICIAL_SIGNALER", "DOG", "ANIMAL")
POSES = "city_SE3_egovehicle.feather"
EXTRINSICS = "calibration/egovehicle_SE3_sensor.feather"
LABELS = "annotations.feather"

Phase = tuple[Lidar, float, float]
"""A lidar, the seconds from a file's timestamp to the middle of its revolution, and its azimuth then."""


@dataclass
class Argoverse2(Options):
    """A log of Argoverse 2's sensor dataset: the seven ring cameras and both lidars."""

    data: Path | None = None
    """A log's folder, or one up to three levels above it, such as sensor/val."""
    sequence: str | None = None
    """Which log, if there are several: its id or a part of it."""

    @staticmethod
    def recognises(path: Path) -> bool:
        """Whether a log's poses or calibration lie at `path`, or up to three folders below it."""
        return bool(_logs(path))

    def read(self) -> DriveLog:
        """The chosen log, with its origin at the first pose. Raises `LogError` if it cannot be used."""
        if self.data is None or not (logs := _logs(self.data)):
            raise LogError(
                f"--data ({self.data}) holds no Argoverse 2 log. Give a folder with {POSES} and sensors in it."
            )
        folder = logs[choose(self.data, logs, self.sequence, "log")]
        ego, origin = _read_poses(folder / POSES)

        captures: list[Capture] = []
        for name in CAMERAS:
            if frames := _frames(folder / "sensors" / "cameras" / name, ".jpg", CAMERA_PERIOD, origin):
                camera = _read_camera(folder, name, common_size(path for _, _, path in frames))
                captures += [ImageCapture(camera, n, time, partial(read_image, path)) for n, time, path in frames]
        sweeps, phases = self._sweeps(folder, ego, origin)
        if not captures and not sweeps:
            raise LogError(f"{folder / 'sensors'} holds no images and no sweeps. Download the log's sensor files.")
        with reading(folder / LABELS):
            boxes = _read_boxes(folder / LABELS, ego, origin, phases) if (folder / LABELS).exists() else ()
            tracks = tracks_from(boxes, vlp32c.PERIOD)
        log = DriveLog.of(folder.name, ego, [*captures, *sweeps], tracks, origin)
        return self._cropped(within_poses(log, folder / POSES), EGO_ROWS)

    def _sweeps(self, folder: Path, ego: Trajectory, origin: Origin) -> tuple[list[SweepCapture], list[Phase]]:
        sweeps: dict[str, list[SweepCapture]] = {name: [] for name in vlp32c.UNITS}
        phases: dict[str, Phase] = {}
        for frame, stamp, path in _frames(folder / "sensors" / "lidar", ".feather", vlp32c.PERIOD, origin):
            for name, returns in vlp32c.read_returns(path).items():
                if name not in phases:
                    lidar = vlp32c.vlp32c(name, _read_extrinsics(folder, name))
                    phases[name] = lidar, returns.middle, returns.mid_azimuth(lidar)
                load = partial(vlp32c.read_sweep, path, phases[name][0], ego, stamp, self.paper_drops)
                sweeps[name].append(SweepCapture(phases[name][0], frame, stamp + returns.middle, load))
        return list(chain(*sweeps.values())), [phases[name] for name in vlp32c.UNITS if name in phases]


def _logs(path: Path) -> dict[str, Path]:
    def is_log(folder: Path) -> bool:
        return (folder / POSES).is_file() or (folder / EXTRINSICS).is_file()

    return {folder.name: folder for folder in find_folders(path, is_log, depth=3)}


def _frames(folder: Path, suffix: str, period: float, origin: Origin) -> list[tuple[int, float, Path]]:
    """The number, time and file of each. Files are named by their time, and the numbers skip any that are lost."""
    files = numbered_files(folder, suffix)
    times = [(stamp - origin.time_ns) / 1e9 for stamp in files]
    frames = (np.cumsum(np.rint(np.diff(times, prepend=times[:1]) / period).clip(min=1)) - 1).astype(int).tolist()
    report_gaps(folder, suffix, set(frames))
    return list(zip(frames, times, files.values(), strict=True))


def _poses(table: Any) -> Poses:
    quaternions = np.column_stack([table[f"q{axis}"] for axis in "wxyz"])
    return from_quaternions(quaternions, np.column_stack([table[f"t{axis}_m"] for axis in "xyz"]))


def _read_poses(path: Path) -> tuple[Trajectory, Origin]:
    table = read_feather(path)
    with reading(path):
        stamps, poses = table["timestamp_ns"].to_numpy(np.int64), _poses(table)
        origin = Origin(int(stamps.min()), tuple(poses[stamps.argmin(), :3, 3].tolist()))
        poses[:, :3, 3] -= origin.position
        return trajectory_from((stamps - origin.time_ns) / 1e9, poses, spacing=1e-6), origin


def _read_row(path: Path, sensor: str) -> Any:
    """A table of one row."""
    table = read_feather(path)
    rows = table[table["sensor_name"] == sensor]
    if len(rows) != 1:
        raise ValueError(f"it has {len(rows)} rows for {sensor}")
    return rows


def _read_extrinsics(folder: Path, sensor: str) -> Pose:
    with reading(folder / EXTRINSICS):
        return _poses(_read_row(folder / EXTRINSICS, sensor))[0]


def _read_camera(folder: Path, name: str, size: tuple[int, int]) -> Camera:
    """The images are undistorted already, so k1 to k3 are not applied."""
    with reading(path := folder / "calibration" / "intrinsics.feather"):
        row = _read_row(path, name).iloc[0]
        if (row["width_px"], row["height_px"]) != size:
            stated = f"{row['width_px']}×{row['height_px']}"
            raise ValueError(f"it is for images of {stated}, but those of {name} are {size[0]}×{size[1]}")
        intrinsics = {key.removesuffix("_px"): value for key, value in row.items()}
        return opencv_camera(name, _read_extrinsics(folder, name), size, intrinsics)


def _read_boxes(path: Path, ego: Trajectory, origin: Origin, phases: list[Phase]) -> Iterator[Box]:
    """Boxes are stored in the vehicle's frame at the start of a sweep, around points that both lidars met later."""
    for stamp_ns, table in read_feather(path).groupby("timestamp_ns"):
        stamp = (int(stamp_ns) - origin.time_ns) / 1e9
        if not ego.covers(stamp, POSE_REACH):
            continue
        poses = ego.at(stamp) @ _poses(table)
        met = [mid + time_met(lidar, ego.at(stamp + mid), poses[:, :3, 3], azimuth) for lidar, mid, azimuth in phases]
        times = stamp + (np.mean(met, axis=0) if met else np.full(len(poses), vlp32c.PERIOD / 2))
        sizes = np.column_stack([table[f"{side}_m"] for side in ("length", "width", "height")]).tolist()
        rows = zip(table["track_uuid"], table["category"], sizes, times, poses, strict=True)
        for uuid, label, size, time, pose in rows:
            yield Box(str(uuid), str(label), label in DEFORMABLE, tuple(size), time, pose)
