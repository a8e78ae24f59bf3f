"""The vehicle's route as a line, along and beside which places are measured."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64
from numpy.typing import ArrayLike
from scipy.signal import savgol_filter

from splatad_ns.geometry import Poses, Trajectory, to_parent
from splatad_ns.simulation.paths import STEP
from splatad_ns.simulation.road import Road
from splatad_ns.simulation.simulator import Simulator
from splatad_ns.simulation.vehicle import Vehicle

SPACING, SMOOTHING = 0.25, 21
"""Metres between a line's points, and how many of them a parabola smooths at least."""
SMOOTHING_TIME = 1.0
"""Seconds of the slowest driving that it smooths, since poses lie far apart at speed."""
MOST_POINTS = 100_000
HORIZON = 60.0
"""Seconds before the log and after it for which poses are followed."""
BESIDE, PARALLEL = 8.0, np.radians(20)
"""Metres and radians within which the end of another route counts as running along the recorded one."""
CHORD = 3.0
"""Metres at the end of a route whose direction is continued."""
STRAIGHT = np.append(np.arange(1.0, 300), 1e6)
"""Metres beyond that end at which the line has points."""

Points = Float64[np.ndarray, "N 2"]


@dataclass(frozen=True, eq=False)
class ReferenceLine:
    """The path of the middle of the rear axle. Beyond the vehicle's own path it runs parallel to the recorded route,
    as far as the log has poses, and then straight on. A station is a distance along it, on the road's surface."""

    stations: Float64[np.ndarray, " N"]
    points: Points
    headings: Float64[np.ndarray, " N"]
    """Unwrapped."""
    times: Float64[np.ndarray, " T"]
    driven: Float64[np.ndarray, " T"]
    """The rear axle's station at each of those times."""

    @staticmethod
    def of(simulator: Simulator, vehicle: Vehicle) -> "ReferenceLine":
        """The line of a simulator's `ego`."""
        axle = np.array([vehicle.rear_axle, vehicle.centre_line, 0])
        logged = simulator.stage.learned.path(_moments(simulator.recording.ego, simulator.span))
        recorded, _ = _traced(logged.world_from_body, axle)
        times = _moments(simulator.ego, simulator.span)
        poses = simulator.ego.at(times)
        own, progress = _traced(poses, axle)
        behind = _continuation(own[::-1], -poses[0, :2, 0], recorded[::-1])[::-1]
        points = np.concatenate([behind, own, _continuation(own, poses[-1, :2, 0], recorded)])
        steps, rises = np.diff(points, axis=0), np.diff(Road.of(simulator).heights(points))
        stations = np.append(0, np.hypot(np.linalg.norm(steps, axis=1), rises).cumsum())
        tangents = np.gradient(points, stations, axis=0)
        on_map = _lengths(points) - _lengths(points)[len(behind)]
        driven = np.interp(progress, on_map, stations)
        return ReferenceLine(stations, points, np.unwrap(np.arctan2(*tangents.T[::-1])), times, driven)

    def heading(self, stations: ArrayLike) -> Float64[np.ndarray, "*batch"]:
        """The yaw of the line at any stations."""
        return np.interp(np.asarray(stations), self.stations, self.headings)

    def at(self, stations: ArrayLike, left: ArrayLike = 0.0) -> Float64[np.ndarray, "*batch 2"]:
        """The x and y of the places that lie so many metres to the left of the line."""
        places = np.stack([np.interp(np.asarray(stations), self.stations, each) for each in self.points.T], axis=-1)
        return places + np.asarray(left)[..., None] * direction(self.heading(stations) + np.pi / 2)

    def station_at(self, times: ArrayLike) -> Float64[np.ndarray, "*batch"]:
        """The station of the vehicle's rear axle."""
        return np.interp(np.asarray(times), self.times, self.driven)

    def station_of(self, place: Float64[np.ndarray, " 2"], near: float) -> float:
        """The station abreast of a place. It is sought from `near`, since a route may pass a place twice."""
        for _ in range(10):
            near += float((place - self.at(near)) @ direction(self.heading(near)))
        return near


def direction(yaws: ArrayLike) -> Float64[np.ndarray, "*batch 2"]:
    """The unit vectors with these yaws."""
    return np.stack([np.cos(yaws), np.sin(yaws)], axis=-1)


def _moments(trajectory: Trajectory, span: tuple[float, float]) -> Float64[np.ndarray, " T"]:
    first = np.clip(trajectory.times[0], span[0] - HORIZON, span[0] - STEP)
    last = np.clip(trajectory.times[-1], span[1] + STEP, span[1] + HORIZON)
    return np.linspace(first, last, int((last - first) / STEP) + 2)


def _lengths(points: Points) -> Float64[np.ndarray, " N"]:
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())


def _traced(poses: Poses, axle: Float64[np.ndarray, " 3"]) -> tuple[Points, Float64[np.ndarray, " T"]]:
    """Evenly spaced points of the path, and how far along them each pose is. Reversing counts backwards, so the jitter
    of a vehicle that stands adds up to nothing."""
    places = to_parent(poses, axle)[:, :2]
    steps = np.diff(places, axis=0)
    signs = np.sign(np.einsum("ti,ti->t", steps, poses[1:, :2, 0]))
    progress = np.append(0, (np.linalg.norm(steps, axis=1) * signs).cumsum())
    progress -= progress.min()
    rearmost = progress.argmin()
    # The path leads on from the rearmost pose, through the later poses or else the earlier ones.
    rows = np.arange(rearmost, len(places)) if progress.argmax() >= rearmost else np.arange(rearmost, -1, -1)
    reached, firsts = np.unique(np.maximum.accumulate(progress[rows]), return_index=True)
    even = np.linspace(0, reached[-1], min(int(reached[-1] / SPACING) + 1, MOST_POINTS))
    points = np.column_stack([np.interp(even, reached, each) for each in places[rows[firsts]].T])
    slowest = np.quantile(np.abs(np.diff(progress)), 0.1) / STEP
    window = min(max(SMOOTHING, int(slowest * SMOOTHING_TIME / SPACING)), len(points) - 1) | 1
    return savgol_filter(points, window, 2, axis=0) if len(points) >= SMOOTHING else points, progress


def _continuation(own: Points, facing: Float64[np.ndarray, " 2"], recorded: Points) -> Points:
    """The points after the last of `own`, at which the vehicle has the direction `facing`."""
    ahead, parallel = _last_direction(own, facing), np.empty((0, 2))
    if len(recorded) >= SMOOTHING:
        tangents = np.gradient(recorded, axis=0)
        yaws = np.arctan2(*tangents.T[::-1])
        distances = np.where(direction(yaws) @ ahead > np.cos(PARALLEL), np.hypot(*(recorded - own[-1]).T), np.inf)
        if distances[nearest := distances.argmin()] < BESIDE:
            normals = direction(yaws[nearest:] + np.pi / 2)
            beside = recorded[nearest:] + ((own[-1] - recorded[nearest]) @ normals[0]) * normals
            parallel = beside[np.logical_or.accumulate((beside - own[-1]) @ ahead > SPACING)]
    known = np.concatenate([own, parallel])
    return np.concatenate([parallel, known[-1] + STRAIGHT[:, None] * _last_direction(known, facing)])


def _last_direction(points: Points, facing: Float64[np.ndarray, " 2"]) -> Float64[np.ndarray, " 2"]:
    """That of the last few metres, or the vehicle's own if it has hardly moved."""
    back = _lengths(points[::-1])
    chord = points[-1] - points[::-1][np.searchsorted(back, CHORD)] if back[-1] >= CHORD else facing
    return chord / (np.linalg.norm(chord) or 1) if chord.any() else np.array([1.0, 0])
