"""One lidar's point clouds as `drive.json` says that they are stored: their columns, frame, times and compensation."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float64, Integer

from splatad_ns.drive.beams import MAX_RINGS, RING_WIDTH, Beams
from splatad_ns.drive.clouds import read_cloud
from splatad_ns.drive.drive_json import BAD_FILE, schema
from splatad_ns.drive.drive_json.document import Document, Frame, matrices
from splatad_ns.drive.drops import in_range
from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import LONGEST_TURN, MAX_RANGE
from splatad_ns.drive.log import LogError
from splatad_ns.drive.motion import to_child, to_parent
from splatad_ns.drive.spin import SEAM_SCATTER, Ringed, Spin
from splatad_ns.drive.trajectory import Trajectory

SPELLINGS = {
    "intensity": ("intensity", "i", "reflectance", "reflectivity", "scalar_intensity"),
    "ring": ("ring", "laser_number", "laser_id", "channel"),
    "time": ("time", "t", "timestamp", "time_stamp", "offset_time", "offset_ns"),
}
NEAREST_RETURN = 0.2
"""Metres. Drivers store a dropped ray as a point at the sensor."""


@dataclass(frozen=True, eq=False)
class Cloud:
    """In the sensor's frame. A column that the file lacks is `None`."""

    points: Float64[np.ndarray, "N 3"]
    offsets: Float64[np.ndarray, " N"] | None
    """Seconds after the sweep's own time."""
    rings: Integer[np.ndarray, " N"] | None
    intensities: Float64[np.ndarray, " N"] | None

    def take(self, chosen: np.ndarray | slice) -> "Cloud":
        return Cloud(*(None if column is None else column[chosen] for column in vars(self).values()))  # type: ignore[arg-type]

    def ringed(self, beams: Beams) -> Ringed:
        return self.points, beams.nearest(self.points) if self.rings is None else self.rings


class Clouds:
    def __init__(self, document: Document, entry: schema.LidarEntry, ego: Trajectory) -> None:
        self.document, self.entry, self.ego = document, entry, ego
        self.mount = matrices([entry.ego_from_sensor])[0]
        self.compensated = entry.points_in == "world" if entry.compensated is None else entry.compensated

    def returns(self, frame: Frame) -> Cloud:
        return self.stored(frame.path, frame.time, whole_turn=frame.entry.dropped is None)

    def dropped(self, frame: Frame) -> Cloud | None:
        """A point on each ray that did not return, if the sweep lists them."""
        if frame.entry.dropped is None:
            return None
        cloud = self.stored(path := self.document.file(frame.entry.dropped), frame.time, "sensor", whole_turn=False)
        if cloud.rings is None or cloud.offsets is None:
            raise LogError(f"{path} lists dropped rays without a ring and a time for each. {BAD_FILE}")
        return cloud

    def as_fired(self, cloud: Cloud, time: float, spin: Spin | None, period: float) -> Cloud:
        """With a time for each point, and in the frame that the sensor had then. `spin` dates points that have none."""
        points, offsets = cloud.points, cloud.offsets
        world = to_parent(self.ego.at(time) @ self.mount, points) if self.compensated else None
        # Compensation shifts the azimuths that the times are read from, so that takes a second round.
        for _ in range(2 if spin and self.compensated else 1):
            if spin:
                offsets = self.middle(None, period) + spin.shares(points) * period
            if world is not None and offsets is not None:
                points = to_child(self.mount, to_child(self.ego.at(time + offsets), world))
        return replace(cloud, points=points, offsets=offsets).take(np.linalg.norm(points, axis=1) > NEAREST_RETURN)

    def settle_seam(self, cloud: Cloud, time: float, beams: Beams, period: float) -> Cloud:
        """A compensated point near the seam was met at the turn's start or at its end: whichever puts it on a ring."""
        assert cloud.offsets is not None
        shares = (cloud.offsets - self.middle(None, period)) / period
        near = np.flatnonzero(np.abs(shares) > 0.5 - SEAM_SCATTER / math.tau)
        now, other = cloud.offsets[near], cloud.offsets[near] - np.sign(shares[near]) * period
        world = to_parent(self.ego.at(time + now) @ self.mount, cloud.points[near])
        choices = cloud.points[near], to_child(self.ego.at(time + other) @ self.mount, world)
        error_now, error_other = (np.abs(beams.errors(points, beams.nearest(points))) for points in choices)
        better = (error_other < error_now / 3) & (error_now > RING_WIDTH / 5)
        points, offsets = cloud.points.copy(), cloud.offsets.copy()
        points[near[better]], offsets[near[better]] = choices[1][better], other[better]
        return replace(cloud, points=points, offsets=offsets)

    def middle(self, span: tuple[float, float] | None, period: float) -> float:
        """Seconds from a sweep's time to the middle of its turn. `span` is that of its points' own times."""
        if self.entry.time_marks is None and span:
            return (span[0] + span[1]) / 2
        return {"start": period / 2, "end": -period / 2}.get(self.entry.time_marks or "", 0.0)

    def stored(self, path: Path, time: float, points_in: str | None = None, whole_turn: bool = True) -> Cloud:
        """As the sensor had it at the sweep's `time`, with any compensation still in. Where a turn is split into
        returns and dropped rays, either part may be of one firing."""
        with reading(path, BAD_FILE):
            table = read_cloud(path, self.entry.columns)
            points = np.column_stack([table[axis] for axis in "xyz"]).astype(np.float64)
            found = {kind: next((table[n] for n in names if n in table), None) for kind, names in SPELLINGS.items()}
            columns = {kind: column.astype(np.float64) for kind, column in found.items() if column is not None}
            usable = np.isfinite(np.column_stack([points, *columns.values()])).all(axis=1) & points.any(axis=1)
            points, columns = points[usable], {kind: column[usable] for kind, column in columns.items()}
            rings = _whole_rings(columns["ring"]) if "ring" in columns else None
        match points_in or self.entry.points_in:
            case "world":
                points = to_child(self.ego.at(time) @ self.mount, self.document.near_origin(points))
            case "ego":
                points = to_child(self.mount, points)
        offsets = self._offsets(path, columns["time"], time, whole_turn) if "time" in columns else None
        cloud, near = Cloud(points, offsets, rings, columns.get("intensity")), in_range(points)
        if len(points) and not near.any():
            raise LogError(
                f'{path}: all its points are over {MAX_RANGE:,.0f} m from the sensor. Check "points_in" of '
                f"{self.entry.name} in drive.json."
            )
        return cloud.take(near)

    def _offsets(
        self, path: Path, stored: Float64[np.ndarray, " N"], time: float, whole_turn: bool
    ) -> Float64[np.ndarray, " N"] | None:
        """`None` for a column that holds one value, as some drivers write it."""
        if whole_turn and len(stored) > 1 and np.ptp(stored) == 0:
            return None
        unit, absolute = schema.SECONDS[self.entry.point_time_unit], self.entry.point_times == "absolute"
        span = float(np.ptp(stored)) if len(stored) else 0.0
        if span * unit > LONGEST_TURN or (whole_turn and len(stored) > 1000 and span * unit < LONGEST_TURN / 1000):
            likely = min(schema.SECONDS, key=lambda name: abs(np.log(span * schema.SECONDS[name] / 0.1)))
            raise LogError(
                f"{path}: the times of its points span {span * unit:.3g} s, which is not a lidar's turn. "
                f'Set "point_time_unit" of {self.entry.name} in drive.json, probably to "{likely}".'
            )
        offsets = self.document.seconds_of(stored, unit) - time if absolute else stored * unit
        if np.abs(offsets).max(initial=0) > LONGEST_TURN:
            raise LogError(
                f'{path}: its points are dated {np.median(offsets):.4g} s from the sweep\'s time. Set "point_times" of '
                f'{self.entry.name} in drive.json to "{"offset" if absolute else "absolute"}", or check "time_unit".'
            )
        return offsets


def _whole_rings(column: Float64[np.ndarray, " N"]) -> Integer[np.ndarray, " N"]:
    if (wrong := (column < 0) | (column >= MAX_RINGS) | (column % 1 != 0)).any():
        raise ValueError(f"it has the ring {column[wrong][0]:g}, and rings are whole numbers below {MAX_RINGS}")
    return column.astype(int)
