"""A user's own rig."""

from dataclasses import dataclass
from pathlib import Path

from splatad_ns.drive.drive_json import CURE, FILE_NAME
from splatad_ns.drive.files import any_case
from splatad_ns.drive.log import DriveLog, LogError
from splatad_ns.drive.sequences import choose, find_folders


@dataclass
class Drive:
    """Your own rig, described by a drive.json."""

    data: Path | None = None
    """The drive.json, its folder, or a folder of such folders."""
    sequence: str | None = None
    """Which drive, if there are several: its folder's name or a part of it."""

    @staticmethod
    def recognises(path: Path) -> bool:
        """Whether `path` is a JSON file, or a drive.json lies in it or one folder below."""
        return bool(_drives(path))

    def read(self) -> DriveLog:
        """The chosen drive, with what its drive.json leaves out measured from the files."""
        from splatad_ns.drive.drive_json.reader import read_drive  # its libraries would slow every `ns-train --help`

        if self.data is None or not (drives := _drives(self.data)):
            raise LogError(f"--data ({self.data}) holds no {FILE_NAME}. {CURE}")
        return read_drive(drives[choose(self.data, drives, self.sequence, "drive")])


def _drives(path: Path) -> dict[str, Path]:
    if path.is_file():
        return {path.absolute().parent.name: path} if path.suffix.lower() == ".json" else {}
    folders = find_folders(path, lambda folder: bool(any_case(folder / FILE_NAME)), depth=1)
    return {folder.name: file for folder in folders if (file := any_case(folder / FILE_NAME))}
