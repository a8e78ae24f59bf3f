"""The frames of a Waymo segment: their numbers and times, their rows in each table, and the vehicle's path."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Float64

from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import MAX_TIME, check_frames
from splatad_ns.drive.log import LogError, Origin
from splatad_ns.geometry import Pose, Poses, Trajectory

from .waymo_tables import CURE, STAMP, Row, Table, transforms

PERIOD = 0.1
"""Seconds in which the top lidar spins once. A frame is one spin."""
SLOWEST = 1.0
"""Metres a second below which a position, which is stored to a millimetre or so, does not tell the time."""
POSE = "world_from_vehicle.transform"


@dataclass(frozen=True, eq=False)
class Frame:
    number: int
    middle: float
    """Of the spin, in the log's seconds. The frame's timestamp is its start."""
    world_from_ego: Pose
    """The frame of the boxes and of the short-range lidars. It has no time, but is near the middle of the spin."""


@dataclass(frozen=True, eq=False)
class Frames:
    table: Table
    origin: Origin
    by_stamp: dict[int, Frame]

    @classmethod
    def read(cls, table: Table) -> Self:
        """The frames in `vehicle_pose`, with the origin at the first. Their numbers skip any that are lost."""
        rows = table.rows([STAMP, POSE])
        check_frames(table.path, len(rows))
        with reading(table, CURE):
            rows.sort(key=lambda row: row[STAMP])
            stamps = [row[STAMP] for row in rows]
            if not stamps or not all(isinstance(stamp, int) and abs(stamp) < MAX_TIME * 1e6 for stamp in stamps):
                raise ValueError(f"{STAMP} is not a list of times")
            starts, poses = (np.array(stamps) - stamps[0]) / 1e6, transforms(rows, POSE)
            if (np.diff(starts) < PERIOD / 2).any():
                raise ValueError("two of its frames have the same time")
        origin = Origin(stamps[0] * 1000, tuple(poses[0, :3, 3].tolist()))
        poses[:, :3, 3] -= origin.position
        numbers = np.rint(np.diff(starts, prepend=0) / PERIOD).cumsum().astype(int)
        frames = map(Frame, numbers.tolist(), (starts + PERIOD / 2).tolist(), poses)
        return cls(table, origin, dict(zip(stamps, frames, strict=True)))

    def seconds(self, since_1970: Float64[np.ndarray, "*N"]) -> Float64[np.ndarray, "*N"]:
        """The same times in the log's seconds."""
        whole, nanoseconds = divmod(self.origin.time_ns, 10**9)
        return since_1970 - whole - nanoseconds / 1e9

    def poses(self, rows: Sequence[Row], field: str) -> Poses:
        """The field's poses, less the origin."""
        poses = transforms(rows, field)
        poses[:, :3, 3] -= self.origin.position
        return poses

    def rows(self, table: Table, fields: Sequence[str], optional: Collection[str] = ()) -> list[Row]:
        """A table's rows in the order of time, each with its `frame` and its `place` in the file. Those of frames
        without a pose are left out, with a warning."""
        rows = table.rows([STAMP, *fields], optional)
        known = [
            row | {"frame": self.by_stamp[row[STAMP]], "place": place}
            for place, row in enumerate(rows)
            if row[STAMP] in self.by_stamp
        ]
        if rows and not known:
            raise LogError(f"{table} has none of the frames of {self.table}. Give the tables of one segment.")
        if lost := len(rows) - len(known):
            warnings.warn(f"{self.table} has no poses for {lost} row(s) of {table}; they are left out.", stacklevel=2)
        return sorted(known, key=lambda row: row["frame"].number)

    def report_gaps(self, table: Table, name: str, run: Sequence[Row], outcome: str = "they are left out") -> None:
        """Warns if a sensor's rows lack frames."""
        if lacking := max(frame.number for frame in self.by_stamp.values()) + 1 - len(run):
            warnings.warn(f"{table} lacks {lacking} frame(s) of {name}; {outcome}.", stacklevel=2)


def by_sensor(table: Table, rows: Sequence[Row], key: str, names: Mapping[int, str]) -> dict[int, list[Row]]:
    """Parts what `Frames.rows` gave by the sensors that have any rows, in the order of `names`."""
    runs: dict[int, list[Row]] = {code: [] for code in names}
    for row in rows:
        if (run := runs.get(row[key])) is None:
            raise LogError(f"{table} has the {key} {row[key]!r}, which is none of the dataset's. {CURE}")
        if run and run[-1]["frame"] is row["frame"]:
            raise LogError(f"{table} has two rows of {names[row[key]]} with the same time. {CURE}")
        run.append(row)
    return {code: run for code, run in runs.items() if run}


def times_at(ego: Trajectory, middle: float, positions: Float[np.ndarray, "*N 3"]) -> Float64[np.ndarray, "*N"]:
    """Seconds after `middle` at which the vehicle passed these positions. They are NaN if it was too slow to tell, and
    for a position that it did not pass in or near that spin."""
    times = np.linspace(-0.7 * PERIOD, 0.7 * PERIOD, 141)
    path = ego.at(middle + times)[:, :3, 3]
    chord = path[-1] - path[0]
    length, progress = np.linalg.norm(chord), path @ chord
    if length < SLOWEST * np.ptp(times) or (np.diff(progress) <= 0).any():
        return np.full(positions.shape[:-1], np.nan)
    return np.interp(positions @ chord, progress, times, left=np.nan, right=np.nan)
