"""The options that PandaSet, nuScenes and Argoverse 2 share."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from splatad_ns.drive.log import DriveLog
from splatad_ns.drive.selection import crop


@dataclass
class Options:
    """Each parser declares `data` and `sequence` again, to give them its own help text."""

    data: Path | None = None
    sequence: str | None = None
    crop: bool = True
    """Cut off the image rows that show the vehicle."""
    paper_drops: bool = False
    """Leave out the dropped rays that the paper's code leaves out, to compare drop accuracy with it."""

    def _cropped(self, log: DriveLog, shares: Mapping[str, float]) -> DriveLog:
        """`shares` says, by camera, how much of an image shows the vehicle at its bottom."""
        rows = {camera.name: round(shares.get(camera.name, 0) * camera.height) for camera in log.cameras}
        return crop(log, rows) if self.crop else log
