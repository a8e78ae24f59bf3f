"""Opens a `drive.json`: its text as checked entries, and their poses, times and files in the log's own terms."""

import json
import os
import warnings
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

import numpy as np
from jaxtyping import Float64
from pydantic import ValidationError
from scipy.spatial.transform import Rotation

from splatad_ns.drive.drive_json import CURE, schema
from splatad_ns.drive.files import any_case, reading
from splatad_ns.drive.log import LogError, Origin
from splatad_ns.drive.trajectory import from_quaternions, trajectory_from
from splatad_ns.formats.validation import explain
from splatad_ns.formats.versions import Format
from splatad_ns.geometry import Poses, Trajectory, rigid

MAX_BYTES = 256 * 2**20
FORMAT = Format("drive.json", 1, LogError)


class Frame(NamedTuple):
    number: int
    time: float
    path: Path
    entry: Any


class Document:
    """A parsed drive.json. `shift` is what the log subtracts from its world positions."""

    def __init__(self, path: Path) -> None:
        self.path, self.drive = path, _parse(path)
        self._unit = schema.SECONDS[self.drive.time_unit]
        if given := self.drive.origin:
            self._zero: float = 0
            self.shift, self.origin = np.zeros(3), Origin(given.time_ns, given.position)
        else:
            first = min(self.drive.poses, key=lambda pose: pose.time)
            self._zero, self.shift = first.time, matrices([first])[0, :3, 3]
            time_ns = round(Fraction(first.time) * round(self._unit * 1e9))
            self.origin = Origin(time_ns, tuple(self.shift.tolist()))

    def seconds(self, time: float) -> float:
        """One of the file's times in the log's seconds."""
        return (time - self._zero) * self._unit

    def seconds_of(self, times: Float64[np.ndarray, " N"], unit: float) -> Float64[np.ndarray, " N"]:
        """The log's seconds for times on the drive's clock that are counted in steps of `unit` seconds."""
        return (times - self._zero * (self._unit / unit)) * unit

    def trajectory(self, poses: Sequence[schema.DatedPose], whose: str) -> Trajectory:
        """Dated poses as a trajectory about the log's origin. `whose` names them in an error."""
        times, world_from_body = np.array([self.seconds(pose.time) for pose in poses]), matrices(poses)
        world_from_body[:, :3, 3] -= self.shift
        try:
            return trajectory_from(times, world_from_body, spacing=1e-9)
        except ValueError as error:
            raise LogError(f"{self.path}: {whose} {error}. Keep one of them.") from error

    def file(self, name: str) -> Path:
        """The path of a file that drive.json names, allowing for Windows' backslashes and macOS's accents."""
        name = name.replace("\\", "/")
        paths = [self.path.parent / each for each in (name, normalize("NFC", name), normalize("NFD", name))]
        return next(filter(None, map(any_case, paths)), paths[0])

    def frames(self, sensor: str, captures: Sequence[schema.Capture]) -> list[Frame]:
        """A sensor's captures whose files are there, in the order of time. It warns of the others."""
        frames = [
            Frame(place if entry.frame is None else entry.frame, self.seconds(entry.time), self.file(entry.file), entry)
            for place, entry in enumerate(sorted(captures, key=lambda entry: entry.time))
        ]
        for earlier, later in pairwise(frames):
            both = f"{self.path}: {earlier.entry.file} and {later.entry.file} of {sensor}"
            if earlier.time == later.time:
                raise LogError(f"{both} have the same time, {later.entry.time}. Give each its own, or keep one.")
            if earlier.number >= later.number:
                raise LogError(f"{both} are frames {earlier.number} and {later.number}. Frames must rise with time.")
        present = [frame for frame in frames if os.path.isfile(frame.path)]
        if lacking := len(frames) - len(present):
            example = next(frame.path for frame in frames if not os.path.isfile(frame.path))
            message = f"{sensor} lacks {lacking} of its {len(frames)} files, such as {example}; they are left out."
            warnings.warn(message, stacklevel=2)
        elif not frames:
            warnings.warn(f"{self.path} lists no files of {sensor}; that sensor is left out.", stacklevel=2)
        return present


def matrices(poses: Sequence[schema.Pose]) -> Poses:
    """The 4×4 matrices of pose entries, whichever way each is written."""
    result, as_matrix = np.empty((len(poses), 4, 4)), np.array([pose.matrix is not None for pose in poses])
    if as_matrix.any():
        rows = np.array([pose.matrix[:3] for pose in poses if pose.matrix])
        result[as_matrix] = rigid(Rotation.from_matrix(rows[..., :3]), rows[..., 3])
    if others := [pose for pose in poses if pose.position]:
        wxyz = [(q[3], *q[:3]) if (q := pose.quaternion_xyzw) else pose.quaternion_wxyz for pose in others]
        result[~as_matrix] = from_quaternions(np.array(wxyz), np.array([pose.position for pose in others]))
    return result


def _parse(path: Path) -> schema.DriveEntry:
    with reading(path, CURE):
        if path.stat().st_size > MAX_BYTES:
            raise LogError(f"{path} is over the limit of {MAX_BYTES // 2**20} MiB. Cut the drive into parts.")
        content = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    if isinstance(content, dict) and isinstance(version := content.get("version"), int):
        FORMAT.upgrade(path, version)
    try:
        return schema.DriveEntry.model_validate(content)
    except ValidationError as error:
        raise LogError(f"{path}: {explain(error, schema)} {CURE}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(entries := dict(pairs)) < len(pairs):
        raise ValueError(f"the key '{Counter(key for key, _ in pairs).most_common(1)[0][0]}' is given twice")
    return entries
