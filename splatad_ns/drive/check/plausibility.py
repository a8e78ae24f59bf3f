"""What looks wrong in a log's times, poses, extrinsics and boxes. No image or sweep is loaded."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float64
from scipy.spatial.transform import Rotation

from splatad_ns.drive.log import Capture, DriveLog
from splatad_ns.drive.trajectory import TOP_SPEED
from splatad_ns.geometry import Trajectory
from splatad_ns.sensors import Camera, Lidar

RATES = (0.4, 300.0)
"""Frames a second that a sensor may have."""
LONGEST_RIG, LONGEST_OBJECT = 15.0, 30.0
SHORTEST_GAP, LONGEST_INTERVAL = 0.15, 0.55
"""Seconds without a pose that are a gap if they are unusual, and that always are."""
JUMP, ANGLE_JUMP = 0.3, math.radians(3)
ACCELERATION, ANGULAR_ACCELERATION = 10.0, 1.0
MOST_SAMPLES = 100_000

Kind = Literal[
    "time_unit",
    "length_unit",
    "axes",
    "pose_gap",
    "pose_jump",
    "sweeps_disagree",
    "dropped_rays",
    "assumed",
    "empty_boxes",
]


class Finding(NamedTuple):
    kind: Kind
    message: str


def quick_findings(log: DriveLog) -> list[Finding]:
    """The warnings about a log's units, axes and poses, for which no image or sweep need be loaded."""
    # With the wrong time unit, all that concerns the motion would look wrong too.
    motion = list(_time_units(log)) or [*(list(_speed(log)) or _jumps(log)), *_gaps(log)]
    return [*motion, *_sizes(log), *_vehicle_axes(log), *_camera_axes(log), *_box_axes(log)]


def captures_of(log: DriveLog, sensor: Camera | Lidar) -> list[Capture]:
    """One sensor's images or sweeps, in the order of time."""
    return [capture for capture in log.captures if capture.sensor is sensor]


def rate(captures: Sequence[Capture]) -> float | None:
    """A sensor's median number of frames a second, or `None` if it has only one."""
    return 1 / float(np.median(np.diff([capture.time for capture in captures]))) if len(captures) > 1 else None


def sampled(trajectory: Trajectory, span: tuple[float, float]) -> Trajectory:
    """The trajectory within the span, at even steps of 0.1 s or more. In finer ones, noise would pass for motion."""
    start, end = np.clip(span, trajectory.times[0], trajectory.times[-1])
    step = max(0.1, _usual_interval(trajectory), (end - start) / MOST_SAMPLES)
    times = np.linspace(start, end, max(int((end - start) / step), end > start) + 1)
    return Trajectory(times, trajectory.at(times))


def step_lengths(trajectory: Trajectory) -> Float64[np.ndarray, " T-1"]:
    """The metres from each of a trajectory's poses to the next."""
    return np.linalg.norm(np.diff(trajectory.world_from_body[:, :3, 3], axis=0), axis=1)


def _usual_interval(trajectory: Trajectory) -> float:
    return float(np.median(np.diff(trajectory.times))) if len(trajectory.times) > 1 else 0.0


def _time_units(log: DriveLog) -> Iterator[Finding]:
    for sensor in log.sensors:
        if (hertz := rate(captures_of(log, sensor))) and not RATES[0] <= hertz <= RATES[1]:
            hint = {1: "milliseconds", 2: "microseconds", 3: "nanoseconds"}.get(round(math.log(10 / hertz, 1000)))
            cause = f"Its times may be {hint} that were taken for seconds" if hint else "Check the unit of the times"
            yield Finding("time_unit", f"{sensor.name} has {hertz:.3g} frames a second. {cause}.")
            return


def _speed(log: DriveLog) -> Iterator[Finding]:
    path = sampled(log.ego, log.span)
    if len(path.times) > 1 and (speed := np.median(step_lengths(path) / np.diff(path.times))) > TOP_SPEED:
        yield Finding("length_unit", f"The vehicle drives at {speed:,.0f} m/s. Its positions may not be in metres.")


def _sizes(log: DriveLog) -> Iterator[Finding]:
    for sensor in log.sensors:
        if (distance := np.linalg.norm(sensor.ego_from_sensor[:3, 3])) > LONGEST_RIG:
            message = f"{sensor.name} is mounted {distance:,.0f} m from the vehicle's origin. Give positions in metres."
            yield Finding("length_unit", message)
    if log.tracks and (size := np.median([max(track.size) for track in log.tracks])) > LONGEST_OBJECT:
        yield Finding("length_unit", f"The usual box is {size:,.0f} m long. Give sizes in metres.")


def _gaps(log: DriveLog) -> Iterator[Finding]:
    (start, end), times = log.span, log.ego.times
    intervals, longest = np.diff(times), np.clip(2.5 * _usual_interval(log.ego), SHORTEST_GAP, LONGEST_INTERVAL)
    driving = (times[1:] > start) & (times[:-1] < end) & (step_lengths(log.ego) > 0.1)
    gaps = np.flatnonzero(driving & (intervals > longest))
    if len(gaps):
        worst = gaps[intervals[gaps].argmax()]
        yield Finding(
            "pose_gap",
            f"The poses have {len(gaps)} gap(s), the longest of {intervals[worst]:.2f} s from "
            f"{times[worst] - start:.2f} s into the drive. The path there is a straight line; fill it or leave it out.",
        )


def _jumps(log: DriveLog) -> Iterator[Finding]:
    path = sampled(log.ego, log.span)
    if len(path.times) < 3:
        return
    step, rotations = path.times[1] - path.times[0], Rotation.from_matrix(path.world_from_body[:, :3, :3])
    shifts = np.linalg.norm(np.diff(path.world_from_body[:, :3, 3], n=2, axis=0), axis=1)
    angles = np.linalg.norm(np.diff((rotations[:-1].inv() * rotations[1:]).as_rotvec(), axis=0), axis=1)
    most_shift, most_angle = JUMP + ACCELERATION * step**2, ANGLE_JUMP + ANGULAR_ACCELERATION * step**2
    excess = np.maximum(shifts / most_shift, angles / most_angle)
    if excess[worst := excess.argmax()] > 1:
        yield Finding(
            "pose_jump",
            f"The poses jump by {shifts[worst]:.2f} m and {np.degrees(angles[worst]):.1f}° at "
            f"{path.times[worst + 1] - log.span[0]:.2f} s into the drive. Smooth them, or train on one side of it.",
        )


def _travel(trajectory: Trajectory, span: tuple[float, float]) -> Float64[np.ndarray, " 3"] | None:
    """The usual direction of travel in the body's own frame, if it goes a few metres."""
    path = sampled(trajectory, span)
    poses, lengths = path.world_from_body, step_lengths(path)
    if np.linalg.norm(np.ptp(poses[:, :3, 3], axis=0)) < 1.5:
        return None
    return np.einsum("nji,nj->i", poses[:-1, :3, :3], np.diff(poses[:, :3, 3], axis=0)) / lengths.sum()


def _axis_name(direction: Float64[np.ndarray, " 3"]) -> str:
    axis = np.abs(direction).argmax()
    return f"{'−' if direction[axis] < 0 else '+'}{'xyz'[axis]}"


def _vehicle_axes(log: DriveLog) -> Iterator[Finding]:
    up = sampled(log.ego, log.span).world_from_body[:, :3, 2].mean(axis=0)
    if up[2] < 0.8:
        yield Finding(
            "axes",
            f"The vehicle's z points along the world's {_axis_name(up)}, and both must point up. Axes may be swapped, "
            "or the quaternions may be in the other order.",
        )
    travel = _travel(log.ego, log.span)
    if travel is not None and np.linalg.norm(travel) > 0.7 and travel[0] < 0.85 * np.linalg.norm(travel):
        yield Finding(
            "axes",
            f"The vehicle drives along its ({', '.join(f'{value:.1f}' for value in travel)}), and its x must point "
            "forward. Unless it is reversing, axes are swapped or the poses are inverted.",
        )


def _camera_axes(log: DriveLog) -> Iterator[Finding]:
    for camera in log.cameras:
        if camera.ego_from_sensor[2, 1] > -0.3:
            yield Finding(
                "axes",
                f"The y of {camera.name} points along the vehicle's {_axis_name(camera.ego_from_sensor[:3, 1])} and "
                "not down. Unless it is mounted so, its axes are swapped: a camera has x right, y down, z forward.",
            )


def _box_axes(log: DriveLog) -> Iterator[Finding]:
    travels = [(t, _travel(t.trajectory, log.span)) for t in log.tracks if not t.deformable]
    moving = [(track, travel) for track, travel in travels if travel is not None]
    if sum(abs(travel[0]) < 0.5 for _, travel in moving) > len(moving) / 2:
        yield Finding("axes", "Most moving boxes travel sideways. A box has x forward, y left and z up.")
    elif sum(track.size[0] < 0.8 * track.size[1] for track, _ in moving) > len(moving) / 2:
        yield Finding("axes", "Most moving boxes are wider than long. A size is length, width, height.")
