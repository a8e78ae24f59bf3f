"""ROS bags and MCAP files."""

from dataclasses import dataclass
from pathlib import Path

from splatad_ns.drive.log import DriveLog, LogError
from splatad_ns.errors import needing_extra

SUFFIXES = (".bag", ".db3", ".mcap")
UNFINISHED = ".bag.active"
METADATA = "metadata.yaml"


@dataclass
class Bag:
    """A ROS 1 or ROS 2 bag."""

    data: Path | None = None
    """A .mcap, .db3 or .bag file, a ROS 2 bag's folder, or a folder with the files of one recording."""
    sequence: str | None = None
    """In a folder of several recordings, a part of the names of one's files."""
    topics: tuple[str, ...] = ()
    """The topics of the cameras and lidars to use, of the poses, and of the boxes. By default they are found by their
    types."""
    rig: Path | None = None
    """A YAML file with what the bag lacks, such as mountings and lenses. By default, any rig.yaml beside the bag."""
    start: float | None = None
    """Seconds into the bag at which to begin."""
    end: float | None = None
    """Seconds into the bag at which to stop."""
    lidar_odometry: bool = False
    """Take the poses from the lidar even if the bag has some."""

    @staticmethod
    def recognises(path: Path) -> bool:
        """Whether `path` is named like a bag, or is a folder with such a file."""
        return bool(_files(path))

    def read(self) -> DriveLog:
        """The drive in the bag. Only the poses and an index of the messages are kept in memory."""
        if self.data is None or not (files := _files(self.data)):
            raise LogError(f"--data ({self.data}) is no bag. Give a .mcap, .db3 or .bag file, or a ROS 2 bag's folder.")
        with needing_extra("bags", "Reading a bag"):
            from splatad_ns.dataparsers.bag.reader import read_bag
            from splatad_ns.dataparsers.bag.storage import Storage
        storage = Storage(self.data, self._chosen(self.data, files), (self.start, self.end))
        return read_bag(storage, self.topics, self.rig, self.lidar_odometry)

    def _chosen(self, data: Path, files: list[Path]) -> list[Path]:
        if self.sequence is None:
            return [data] if (data / METADATA).is_file() else files
        exact = [file for file in files if self.sequence in (file.name, file.stem)]
        if not (chosen := exact or [file for file in files if self.sequence in file.name]):
            names = ", ".join(file.name for file in files)
            raise LogError(f"{data} holds no bag matching '{self.sequence}'. Choose with --sequence from {names}.")
        return chosen


def _files(path: Path) -> list[Path]:
    """A ROS 2 folder's files may be compressed whole."""
    files = [path] if path.is_file() else sorted(path.glob("[!.]*"))
    return [file for file in files if file.name.removesuffix(".zstd").endswith((*SUFFIXES, UNFINISHED))]
