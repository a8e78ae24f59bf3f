"""nuScenes: a scene's cameras, lidar and boxes."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from splatad_ns.drive.files import any_case, common_size, read_image, read_json, reading
from splatad_ns.drive.labels import Box, time_met, tracks_from
from splatad_ns.drive.limits import MAX_TIME, check_frames
from splatad_ns.drive.log import Capture, DriveLog, ImageCapture, LogError, Origin, SweepCapture, Track
from splatad_ns.drive.sequences import choose, find_folders
from splatad_ns.drive.trajectory import from_quaternions, trajectory_from
from splatad_ns.geometry import Pose, Poses, Trajectory
from splatad_ns.sensors import Lidar, opencv_camera

from . import hdl32e
from .nuscenes_tables import Record, Tables
from .options import Options

CAMERAS = ("CAM_FRONT", "CAM_FRONT_LEFT", "CAM_FRONT_RIGHT", "CAM_BACK_LEFT", "CAM_BACK_RIGHT", "CAM_BACK")
LIDAR = "LIDAR_TOP"
EGO_ROWS, EGO_ROWS_BY_SCENE = 80 / 900, {"scene-0164": 146 / 900}
"""The share of the back camera's image, at its bottom, that shows the vehicle."""


@dataclass
class NuScenes(Options):
    """A scene of nuScenes: every frame of the six cameras and of the lidar."""

    data: Path | None = None
    """The folder that holds samples, sweeps and the tables, or the folder of the tables, such as v1.0-mini."""
    sequence: str | None = None
    """Which scene, if there are several: its name or a part of it, such as 0061."""

    @staticmethod
    def recognises(path: Path) -> bool:
        """Whether nuScenes' tables lie at `path`, or up to two folders below it."""
        return bool(_versions(path))

    def read(self) -> DriveLog:
        """The chosen scene, with its origin at the first record. Raises `LogError` if it cannot be used."""
        if self.data is None or not (versions := _versions(self.data)):
            raise LogError(
                f"--data ({self.data}) holds no nuScenes tables. Give the folder that holds v1.0-mini or the like."
            )
        # The mini set repeats some scenes of the full one, and opens much sooner.
        scenes = {name: version for version in reversed(versions) for name in _scene_names(version)}
        name = choose(self.data, scenes, self.sequence, "scene")
        scene = _Scene(scenes[name], name)

        captures: list[Capture] = []
        for channel in CAMERAS:
            if frames := scene.frames(channel):
                size = common_size(path for _, _, path in frames)
                with reading(scene.tables.path("calibrated_sensor")):
                    intrinsics = scene.calibrations[channel]["camera_intrinsic"]
                    camera = opencv_camera(channel, scene.extrinsics(channel), size, intrinsics)
                captures += [ImageCapture(camera, n, time, partial(read_image, path)) for n, time, path in frames]
        sweeps = self._sweeps(scene)
        if not captures and not sweeps:
            raise LogError(f"{scene.root} holds no images and no sweeps of {name}. Unpack the sensors' files there.")
        tracks = scene.tracks(sweeps[0].sensor if sweeps else None)
        log = DriveLog.of(name, scene.ego, [*captures, *sweeps], tracks, scene.origin)
        return self._cropped(log, {"CAM_BACK": EGO_ROWS_BY_SCENE.get(name, EGO_ROWS)})

    def _sweeps(self, scene: "_Scene") -> tuple[SweepCapture, ...]:
        listed = scene.frames(LIDAR)
        columns = hdl32e.whole_revolutions([path for _, _, path in listed])
        frames = [(frame, end - hdl32e.PERIOD / 2, path) for frame, end, path in listed if path in columns]
        if not frames:
            return ()
        lidar = hdl32e.hdl32e(LIDAR, scene.extrinsics(LIDAR), round(np.median(list(columns.values()))))
        return tuple(
            SweepCapture(lidar, n, time, partial(hdl32e.read_sweep, path, lidar, scene.ego, time, self.paper_drops))
            for n, time, path in frames
        )


class _Scene:
    """One scene's records. Each has a pose of the vehicle at its own time, and together they make the trajectory."""

    def __init__(self, version: Path, name: str) -> None:
        self.tables, self.root = Tables(version), version.parent
        with reading(self.tables.path("scene")):
            token = self.tables.where("scene", "name", [name])[0]["token"]
        with reading(self.tables.path("sample")):
            self.samples = {sample["token"]: sample for sample in self.tables.where("sample", "scene_token", [token])}
        with reading(self.tables.path("sample_data")):
            records = self.tables.where("sample_data", "sample_token", self.samples)
            records.sort(key=lambda record: record["timestamp"])
            if not records:
                raise ValueError(f"it has no frames of {name}")
            stamps = [_nanoseconds(record) for record in records]

        self.records: dict[str, list[Record]] = {}
        self.calibrations: dict[str, Record] = {}
        calibrations = self.tables.follow("sample_data", records, "calibrated_sensor")
        sensors = self.tables.follow("calibrated_sensor", calibrations, "sensor")
        with reading(self.tables.path("sensor")):
            for record, calibration, sensor in zip(records, calibrations, sensors, strict=True):
                self.records.setdefault(sensor["channel"], []).append(record)
                self.calibrations.setdefault(sensor["channel"], calibration)

        poses = self.tables.follow("sample_data", records, "ego_pose")
        with reading(self.tables.path("ego_pose")):
            self.origin = Origin(stamps[0], tuple(poses[0]["translation"]))
            times = np.array([(stamp - stamps[0]) / 1e9 for stamp in stamps])
            self.ego: Trajectory = trajectory_from(times, self.world_poses(poses), spacing=1e-6 / 2)

    def seconds(self, record: Record) -> float:
        return (_nanoseconds(record) - self.origin.time_ns) / 1e9

    def world_poses(self, records: list[Record]) -> Poses:
        poses = from_quaternions([r["rotation"] for r in records], [r["translation"] for r in records])
        poses[:, :3, 3] -= self.origin.position
        return poses

    def extrinsics(self, channel: str) -> Pose:
        with reading(self.tables.path("calibrated_sensor")):
            return from_quaternions(self.calibrations[channel]["rotation"], self.calibrations[channel]["translation"])

    def frames(self, channel: str) -> list[tuple[int, float, Path]]:
        """The number, time and file of those that are on disk. Many users download only the keyframes."""
        with reading(self.tables.path("sample_data")):
            listed = [(self.seconds(r), self.root / r["filename"]) for r in self.records.get(channel, ())]
            check_frames(self.tables.path("sample_data"), len(listed))
            for (time, path), (next_time, other) in pairwise(listed):
                if time == next_time:
                    raise ValueError(f"{path.name} and {other.name} have the same timestamp")
        frames = [(frame, time, found) for frame, (time, path) in enumerate(listed) if (found := any_case(path))]
        if len(frames) < len(listed) or not frames:
            lacking = f"{len(listed) - len(frames)} of the {len(listed)}" if frames else "all"
            warnings.warn(f"{self.root} lacks {lacking} files of {channel}; they are left out.", stacklevel=2)
        return frames

    def tracks(self, lidar: Lidar | None) -> tuple[Track, ...]:
        with reading(self.tables.path("sample")):
            ends = {token: self.seconds(sample) for token, sample in self.samples.items()}
        records = self.tables.where("sample_annotation", "sample_token", ends)
        instances = self.tables.follow("sample_annotation", records, "instance")
        categories = self.tables.follow("instance", instances, "category")
        with reading(self.tables.path("category")):
            labels = {r["instance_token"]: str(each["name"]) for r, each in zip(records, categories, strict=True)}
        with reading(self.tables.path("sample_annotation")):
            keyframes = [(end, [r for r in records if r["sample_token"] == token]) for token, end in ends.items()]
            return tracks_from(self._boxes(keyframes, labels, lidar), hdl32e.PERIOD)

    def _boxes(
        self, keyframes: list[tuple[float, list[Record]]], labels: dict[str, str], lidar: Lidar | None
    ) -> Iterator[Box]:
        """`keyframes` has the end of each one's sweep and its annotations, and `labels` each instance's category."""
        for end, records in keyframes:
            middle = end - hdl32e.PERIOD / 2
            world_from_ego = self.ego.at(middle)
            for record, pose in zip(records, self.world_poses(records) if records else (), strict=True):
                time = middle + (time_met(lidar, world_from_ego, pose[:3, 3], hdl32e.MID_AZIMUTH) if lidar else 0)
                (width, length, height), label = record["size"], labels[record["instance_token"]]
                deformable = label.startswith(("human.", "animal"))
                yield Box(record["instance_token"], label, deformable, (length, width, height), float(time), pose)


def _nanoseconds(record: Record) -> int:
    if not abs(record["timestamp"]) < 1e6 * MAX_TIME:
        raise ValueError(f"the timestamp of the record {record['token']} is not a time")
    return 1000 * int(record["timestamp"])


def _versions(path: Path) -> list[Path]:
    def holds_tables(folder: Path) -> bool:
        return any((folder / f"{name}.json").is_file() for name in ("sample_data", "calibrated_sensor"))

    return find_folders(path, holds_tables, depth=2)


def _scene_names(version: Path) -> list[str]:
    with reading(path := version / "scene.json"):
        if not (scenes := read_json(path)):
            raise ValueError("it lists no scenes")
        return [str(scene["name"]) for scene in scenes]
