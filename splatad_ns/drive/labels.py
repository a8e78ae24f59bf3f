"""Gathers a dataset's boxes into tracks, with each box at the time at which the lidar met its object."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from scipy.spatial import KDTree

from splatad_ns.drive.limits import MAX_POSITION
from splatad_ns.drive.log import Track
from splatad_ns.geometry import Pose, Trajectory, to_child
from splatad_ns.geometry.angles import azimuths_of, wrapped
from splatad_ns.sensors import Lidar


class Box(NamedTuple):
    id: str
    label: str
    deformable: bool
    size: tuple[float, float, float]
    """Length, width and height."""
    time: float
    world_from_box: Pose


def time_met(
    lidar: Lidar, world_from_ego: Pose, positions: Float64[np.ndarray, "*N 3"], mid_azimuth: float
) -> Float64[np.ndarray, "*N"]:
    """Seconds after the middle of a sweep, when the lidar points at `mid_azimuth`, at which it meets world positions.

    Labels are drawn around the points, so a moving object's box shows where it was then.
    """
    local = to_child(world_from_ego @ lidar.ego_from_sensor, positions)
    if rays := lidar.listed:
        # A pattern such as a rosette passes an object many times, so the nearest hundredth of the rays has a say.
        directions = local / np.linalg.norm(local, axis=-1, keepdims=True).clip(min=1e-9)
        nearest = KDTree(rays.directions()).query(directions, range(1, len(rays.times) // 100 + 2))[1]
        return rays.times[nearest].mean(axis=-1, dtype=np.float64)
    return wrapped(azimuths_of(local) - mid_azimuth) / lidar.spin_rate


def checked(box: Box) -> Box:
    """The same box, or a `ValueError` if its size is impossible."""
    if not all(0 < side < MAX_POSITION for side in box.size):
        raise ValueError(f"a box of track {box.id} has the size {box.size}")
    return box


def tracks_from(boxes: Iterable[Box], period: float) -> tuple[Track, ...]:
    """A track for each id, as they first occur, with its median size. Raises `ValueError` for an impossible size."""
    runs: dict[str, list[Box]] = {}
    for box in map(checked, boxes):
        runs.setdefault(box.id, []).append(box)
    tracks = []
    for run in runs.values():
        kept: list[Box] = []
        for box in sorted(run, key=lambda box: box.time):
            # A box that crosses the seam is met at the end of one sweep and again as the next begins.
            if not kept or box.time > kept[-1].time + period / 2:
                kept.append(box)
        size = tuple(np.median([box.size for box in run], axis=0).tolist())
        trajectory = Trajectory(np.array([box.time for box in kept]), np.stack([box.world_from_box for box in kept]))
        tracks.append(Track(run[0].id, run[0].label, size, trajectory, run[0].deformable))
    return tuple(tracks)
