"""The Waymo Open Dataset's perception data, in the parquet tables of version 2."""

import math
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from splatad_ns.drive.files import reading
from splatad_ns.drive.labels import Box, time_met, tracks_from
from splatad_ns.drive.limits import MAX_POSITION
from splatad_ns.drive.log import DriveLog, LogError, Track
from splatad_ns.drive.sequences import choose, find_folders
from splatad_ns.geometry import Trajectory, rigid
from splatad_ns.sensors import Lidar

from . import waymo_cameras, waymo_lidars
from .waymo_frames import PERIOD, Frames
from .waymo_tables import COMPONENTS, CURE, Table, numbers

LABELS = {1: "vehicle", 2: "pedestrian", 3: "sign", 4: "cyclist"}
CENTRE, SIZE = (tuple(f"box.{part}.{axis}" for axis in "xyz") for part in ("center", "size"))
USUAL_TOP = Lidar("top", rigid(translation=(1.43, 0, 2.184)), (0.0,), (0.0,), math.tau / 2650, PERIOD)
"""Dates the boxes if the top lidar's sweeps were not downloaded."""


@dataclass
class Waymo:
    """A segment of the Waymo Open Dataset, version 2: five cameras, the top lidar and four short-range lidars."""

    data: Path | None = None
    """The dataset's folder, or a split's, such as training, which holds vehicle_pose, camera_image and lidar."""
    sequence: str | None = None
    """Which segment, if there are several: its name or a part of it."""
    short_range: bool = False
    """Read the four short-range lidars too. The dataset gives neither their rays' times nor their drops."""

    @staticmethod
    def recognises(path: Path) -> bool:
        """Whether a split's tables lie at `path`, or up to two folders below it."""
        return bool(_splits(path))

    def read(self) -> DriveLog:
        """The chosen segment, with its origin at the first frame. Raises `LogError` if it cannot be used."""
        if self.data is None or not (segments := _segments(self.data)):
            raise LogError(
                f"--data ({self.data}) holds no Waymo segment. Give a folder of version 2's parquet tables, with "
                "vehicle_pose, camera_image and lidar in it. Version 1's tfrecord files are not read."
            )
        name = choose(self.data, segments, self.sequence, "segment")
        tables = _tables(*segments[name])
        pictures, ranges = tables["camera_image"], tables["lidar"]
        frames = Frames.read(tables["vehicle_pose"])

        rows = waymo_cameras.image_rows(pictures, frames) if pictures.path.exists() else []
        ego = waymo_cameras.read_trajectory(pictures, rows, frames)
        images = waymo_cameras.read_images(pictures, tables["camera_calibration"], rows, frames) if rows else []
        lidar_tables = ranges, tables["lidar_calibration"], tables["lidar_pose"]
        sweeps = waymo_lidars.read_sweeps(*lidar_tables, frames, ego, self.short_range) if ranges.path.exists() else []
        if not images and not sweeps:
            raise LogError(f"{name} has no images and no sweeps. Download {pictures} and {ranges}.")
        if not images:
            guess = "and each frame's pose is taken to be at the middle of its spin"
            warnings.warn(f"{pictures} is missing or empty; the cameras are left out, {guess}.", stacklevel=2)
        if not sweeps:
            warnings.warn(f"{ranges} is missing or empty; the lidars are left out.", stacklevel=2)

        top = next((sweep.sensor for sweep in sweeps if not sweep.sensor.listed), USUAL_TOP)
        tracks = _read_tracks(tables["lidar_box"], frames, ego, top) if tables["lidar_box"].path.exists() else ()
        return DriveLog.of(segments[name][1], ego, [*images, *sweeps], tracks, frames.origin)


def _files(split: Path, kind: str) -> Iterator[tuple[str, Path]]:
    """A table's files, each with its segment. A browser saves one as training_lidar_SEGMENT.parquet."""
    for path in (split / kind).glob("[!.]*.[pP][aA][rR][qQ][uU][eE][tT]"):
        yield path.stem.rpartition(f"{kind}_")[2], path


def _splits(path: Path) -> list[Path]:
    return find_folders(path, lambda folder: any(any(_files(folder, kind)) for kind in COMPONENTS), depth=2)


def _segments(path: Path) -> dict[str, tuple[Path, str]]:
    """The split and the name of each segment that has images or sweeps, or else of any. Users often fetch the small
    tables of every segment, and the large ones of a few."""
    splits = _splits(path)
    for kinds in (("camera_image", "lidar"), tuple(COMPONENTS)):
        if found := {(split, name) for split in splits for kind in kinds for name, _ in _files(split, kind)}:
            common = os.path.commonpath(splits)
            return {str(split.relative_to(common) / name): (split, name) for split, name in found}
    return {}


def _tables(split: Path, name: str) -> dict[str, Table]:
    paths = {kind: dict(_files(split, kind)).get(name, split / kind / f"{name}.parquet") for kind in COMPONENTS}
    return {kind: Table(kind, path) for kind, path in paths.items()}


def _read_tracks(table: Table, frames: Frames, ego: Trajectory, top: Lidar) -> tuple[Track, ...]:
    """Boxes stand upright in their frame's pose, around points that the top lidar met at any time in its spin."""
    rows = frames.rows(table, ["key.laser_object_id", "type", *CENTRE, *SIZE, "box.heading"])
    if not rows:
        return ()
    with reading(table, CURE):
        centres, middles = numbers(rows, *CENTRE), np.array([row["frame"].middle for row in rows])
        if np.abs(centres).max() > MAX_POSITION:
            raise ValueError(f"a box lies over {MAX_POSITION:g} m away")
        upright = rigid(Rotation.from_euler("z", numbers(rows, "box.heading")), centres)
        poses = np.stack([row["frame"].world_from_ego for row in rows]) @ upright
        times = middles + time_met(top, ego.at(middles), poses[:, :3, 3], waymo_lidars.mid_azimuth(top))
        boxes = []
        for row, size, time, pose in zip(rows, numbers(rows, *SIZE).tolist(), times.tolist(), poses, strict=True):
            label = LABELS.get(row["type"], "unknown")
            boxes.append(Box(str(row["key.laser_object_id"]), label, label == "pedestrian", tuple(size), time, pose))
        return tracks_from(boxes, PERIOD)
