"""Dates boxes by when the beam met their objects, where a log has dated them by their sweeps.

A box is drawn around the points of a sweep, which takes a tenth of a second. A car at 10 m/s is then up to a metre
from where its box says, and its nose lies outside.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.labels import Box, time_met, tracks_from
from splatad_ns.drive.log import DriveLog, SweepCapture, Track
from splatad_ns.drive.motion import deskewed_returns
from splatad_ns.drive.selection import spread
from splatad_ns.drive.tracks import inside_box
from splatad_ns.geometry.angles import mean_angle

BoxDating = Literal["object", "sweep", "raw_sweep"]
"""A box's time is when its object was there; or is that of the sweep that it was drawn around, whose points were
deskewed; or likewise, but they were raw, so that the box also has the vehicle's motion in it."""

SAMPLED_SWEEPS = 6
FEWEST_POINTS = 10
CLEARANCE = 0.3
"""Metres at the bottom of a box, which hold the road wherever the box is."""
GAIN = 0.03
"""The share of their points that the boxes must gain by another dating, on average."""


@dataclass(frozen=True, eq=False)
class Revolutions:
    """When a lidar pointed where."""

    sweeps: Sequence[SweepCapture]
    lead: float
    """Seconds from a sweep's time in the log to the middle of its revolution."""
    mid_azimuth: float

    @staticmethod
    def of(sweeps: Sequence[SweepCapture], stamps: Sequence[float]) -> "Revolutions":
        """Measures the revolutions on the middle one of a lidar's sweeps, which the log dates by `stamps`."""
        lead = np.median(np.subtract([each.time for each in sweeps], stamps))
        sweep = sweeps[len(sweeps) // 2].load()
        phases = sweep.azimuths - sweeps[0].sensor.spin_rate * sweep.times
        return Revolutions(sweeps, float(lead), mean_angle(phases))

    def middles(self, stamps: Float64[np.ndarray, " T"]) -> Float64[np.ndarray, " T"]:
        """The middle of each revolution that the log would date so, whether it kept that sweep or not."""
        known, period = np.array([sweep.time for sweep in self.sweeps]), self.sweeps[0].sensor.period
        wanted = stamps + self.lead
        nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, wanted)]
        return nearest + period * np.rint((wanted - nearest) / period)


def date_boxes(log: DriveLog, revolutions: Revolutions, dating: BoxDating | None) -> tuple[DriveLog, BoxDating, bool]:
    """The log with true times on its boxes, how they were dated, and whether the points showed that, as `None` asks."""
    names = [dating] if dating else get_args(BoxDating)
    tracks = {name: tuple(_redated(track, log, revolutions, name) for track in log.tracks) for name in names}
    shown = False
    if dating is None:
        sample = spread(revolutions.sweeps, SAMPLED_SWEEPS)
        counts = np.concatenate([_counts(log, sweep, list(tracks.values())) for sweep in sample])
        # Only boxes whose points depend on the dating have a say.
        counts = counts[(counts.max(axis=1) >= FEWEST_POINTS) & (np.ptp(counts, axis=1) > 0)]
        shares = (counts / counts.max(axis=1, keepdims=True)).sum(axis=0) / max(len(counts), 1)
        dating = names[int(np.argmax(shares - GAIN * np.array([0, 1, 1.5])))]
        shown = bool(abs(shares[0] - shares[1:].max()) > GAIN)
    return replace(log, tracks=tracks[dating]), dating, shown


def points_in_box(track: Track, points: Float64[np.ndarray, "N 3"], times: Float64[np.ndarray, " N"]) -> int:
    """How many world points lie in the box at their own times, clear of the road."""
    local = inside_box(track, points, times, (0.05, 0.05, 0.05))[1]
    return int(np.count_nonzero(local[:, 2] > min(CLEARANCE, track.size[2] / 4) - track.size[2] / 2))


def _counts(log: DriveLog, capture: SweepCapture, datings: Sequence[Sequence[Track]]) -> np.ndarray:
    """[tracks, datings], for the tracks that last through the sweep under every dating."""
    points, times = deskewed_returns(capture, log.ego)
    counts = [
        [points_in_box(track, points, times) for track in versions]
        for versions in zip(*datings, strict=True)
        if all(track.trajectory.covers(capture.time, -capture.sensor.period / 2) for track in versions)
    ]
    return np.reshape(counts, (-1, len(datings)))


def _redated(track: Track, log: DriveLog, revolutions: Revolutions, dating: BoxDating) -> Track:
    if dating == "object":
        return track
    lidar, stamps, poses = revolutions.sweeps[0].sensor, track.trajectory.times, track.trajectory.world_from_body
    middles = revolutions.middles(stamps)
    seen_from = log.ego.at(stamps if dating == "raw_sweep" else middles)
    times = middles + time_met(lidar, seen_from, poses[:, :3, 3], revolutions.mid_azimuth)
    if dating == "raw_sweep":
        poses = log.ego.at(times) @ np.linalg.inv(seen_from) @ poses
    boxes = (Box(track.id, track.label, track.deformable, track.size, *each) for each in zip(times, poses, strict=True))
    return tracks_from(boxes, lidar.period)[0]
