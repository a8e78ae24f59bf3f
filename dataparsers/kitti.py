"""KITTI: a raw drive or a tracking sequence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from splatad_ns.drive.log import DriveLog, LogError
from splatad_ns.drive.sequences import choose

from . import kitti_raw, kitti_tracking


@dataclass
class Kitti:
    """A drive of KITTI raw, synced and rectified, or a sequence of KITTI tracking."""

    data: Path | None = None
    """Raw: a drive's folder (2011_09_26_drive_0005_sync) or one above it. Tracking: training, or the one above it."""
    sequence: str | None = None
    """Which one, if there are several: its name or a part of it, such as 0005 or training/0001."""
    smooth_poses: bool = True
    """Follow the GPS/IMU's velocities between frames, since its positions jump by centimetres at satellite fixes."""

    @staticmethod
    def recognises(path: Path) -> bool:
        """Whether a raw drive or a tracking sequence lies at `path`, or up to two folders below it."""
        return bool(_readers(path))

    def read(self) -> DriveLog:
        """The chosen drive, in the frame of its GPS/IMU. Raises `LogError` if it cannot be used."""
        if self.data is None:
            raise LogError("No KITTI folder was given. Pass --data with the folder of a drive.")
        readers = _readers(self.data)
        if not readers:
            raise LogError(
                f"{self.data} holds no KITTI drive. Give a raw drive such as 2011_09_26/2011_09_26_drive_0005_sync, "
                "or the tracking set's folder training, which holds calib, oxts, image_02 and velodyne."
            )
        return readers[choose(self.data, readers, self.sequence, "drive")](self.smooth_poses)


def _readers(path: Path) -> dict[str, Callable[[bool], DriveLog]]:
    raw = {drive.name: partial(kitti_raw.read, drive) for drive in kitti_raw.drives(path)}
    tracking = {
        f"{split.name}/{number}": partial(kitti_tracking.read, split, number)
        for split, number in kitti_tracking.sequences(path)
    }
    return {**raw, **tracking}
