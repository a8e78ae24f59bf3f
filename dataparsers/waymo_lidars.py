"""Waymo's lidars, whose sweeps are range images.

The top lidar's image is raw: a pixel is a firing, an empty one is a drop, and `lidar_pose` says where the vehicle was
for each return. The images of the four short-range lidars are virtual: their returns were deskewed to the frame's pose
and binned, so that no ray has a time, and most pixels are empty because no ray fell in them.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float32

from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import MAX_RANGE, check_points
from splatad_ns.drive.log import LogError, SweepCapture
from splatad_ns.geometry import Trajectory
from splatad_ns.geometry.angles import wrapped
from splatad_ns.sensors import Lidar, Sweep

from .waymo_frames import PERIOD, Frames, by_sensor, times_at
from .waymo_tables import CURE, Row, Spool, Table, numbers, transforms

KEY = "key.laser_name"
NAMES = {code: f"lidar_{side}" for code, side in enumerate(("top", "front", "side_left", "side_right", "rear"), 1)}
TOP = 1
TOP_RANGE, SHORT_RANGE = 75.0, 20.0
"""Metres at which the dataset cuts off the returns."""
SHAPE, VALUES = "range_image_return1.shape", "range_image_return1.values"
CHANNELS = {"lidar": 4, "lidar_pose": 6}
"""Range, intensity, elongation and a flag; and the vehicle's roll, pitch, yaw, x, y and z."""
RETURN = np.dtype([("ray", "i4"), ("range", "f4"), ("intensity", "f4")])

RayTimes = Callable[[], Float32[np.ndarray, " R"]]
"""Seconds after the middle of a sweep, by ring and then by column. They are NaN where they are not known."""


def read_sweeps(
    table: Table, calibration: Table, ray_poses: Table, frames: Frames, ego: Trajectory, short_range: bool
) -> list[SweepCapture]:
    """The top lidar's captures, and the others' if `short_range` is set."""
    runs = _runs(table, frames, short_range)
    shapes = {row["place"]: row[SHAPE] for run in runs.values() for row in run}
    spool = Spool(table, VALUES, shapes, lambda row, values: _returns(_by_ring(values, shapes[row])).tobytes())
    sweeps = []
    for code, run in runs.items():
        frames.report_gaps(table, NAMES[code], run)
        lidar = _read_lidar(calibration, code, *run[0][SHAPE][:2])
        ray_times = _ray_times(ray_poses, run[0][SHAPE][:2], frames, ego) if code == TOP else {}
        for row in run:
            frame, time = row["frame"], row["frame"].middle
            if code != TOP:
                time += float(np.nan_to_num(times_at(ego, time, frame.world_from_ego[:3, 3])))
            load = partial(_load, spool, row["place"], lidar, ray_times.get(frame.number))
            sweeps.append(SweepCapture(lidar, frame.number, time, load))
    return sweeps


def _runs(table: Table, frames: Frames, short_range: bool) -> dict[int, list[Row]]:
    """The rows that have a range image, by lidar. Their sizes are checked before any is decoded."""
    rows = [row for row in frames.rows(table, [KEY, SHAPE], [SHAPE]) if row[SHAPE] is not None]
    runs = {code: run for code, run in by_sensor(table, rows, KEY, NAMES).items() if short_range or code == TOP}
    with reading(table, CURE):
        for code, run in runs.items():
            height, width, channels = run[0][SHAPE]
            check_points(f"A sweep of {NAMES[code]} in {table}", height * width)
            if min(height, width) < 1 or channels != CHANNELS[table.kind]:
                raise ValueError(f"a range image of {NAMES[code]} cannot have the shape {run[0][SHAPE]}")
            if any(row[SHAPE] != run[0][SHAPE] for row in run):
                raise ValueError(f"the range images of {NAMES[code]} differ in shape")
    return runs


def _read_lidar(table: Table, code: int, height: int, width: int) -> Lidar:
    """Its rings count from the lowest up, as the calibration does. Its scan pattern is the range image's grid: the
    columns run clockwise from the vehicle's rear, however the lidar is turned."""
    low, high, listed = (f"beam_inclination.{name}" for name in ("min", "max", "values"))
    row = table.calibration(KEY, code, ["extrinsic.transform", low, high, listed], [listed])
    with reading(table, CURE):
        if row[listed]:
            elevations = np.array(row[listed], np.float64)
        else:
            elevations = np.interp(np.arange(height) + 0.5, (0, height), numbers([row], low, high)[0])
        if len(elevations) != height:
            raise ValueError(f"{NAMES[code]} has {len(elevations)} beams, but its range images have {height} rows")
        if not (np.abs(elevations) <= math.pi / 2).all():
            raise ValueError(f"a beam_inclination of {NAMES[code]} is not an elevation in radians")
        mount = transforms([row], "extrinsic.transform")[0]
    lidar = Lidar(NAMES[code], mount, tuple(elevations.tolist()), (0.0,) * height, math.tau / width, PERIOD)
    if code == TOP:
        return replace(lidar, max_range=TOP_RANGE)
    grid = _grid(lidar)
    return replace(lidar, max_range=SHORT_RANGE, listed=replace(grid, times=np.zeros_like(grid.times)))


def mid_azimuth(lidar: Lidar) -> float:
    """Where the middle of a range image points in the lidar's frame, by Waymo's formula: along the vehicle's x."""
    return -math.atan2(lidar.ego_from_sensor[1, 0], lidar.ego_from_sensor[0, 0])


def _grid(lidar: Lidar) -> Sweep:
    """A range image's rays, by ring and then by column, each with the time of its column."""
    height, width = len(lidar.elevations), round(math.tau / lidar.azimuth_step)
    shares = (np.arange(width) + 0.5) / width - 0.5
    azimuths, times = np.tile([wrapped(mid_azimuth(lidar) - math.tau * shares), PERIOD * shares], height)
    rings = np.repeat(np.arange(height), width)
    return Sweep.unanswered(azimuths, np.take(lidar.elevations, rings), np.zeros(len(rings)), times, rings)


def _by_ring(values: Any, shape: Sequence[int]) -> Float32[np.ndarray, "R channels"]:
    """The pixels of a pyarrow list. Its first row is the highest beam's."""
    if len(values) != math.prod(shape):
        raise ValueError(f"a range image of the shape {shape} has {len(values):,} values")
    return values.values.to_numpy(zero_copy_only=False).reshape(shape)[::-1].reshape(-1, shape[2])


def _returns(pixels: Float32[np.ndarray, "R 4"]) -> np.ndarray:
    """Intensities run into the tens of thousands on retroreflectors, and tanh is what Waymo suggests for them."""
    ranges, intensities = pixels[:, 0], pixels[:, 1]
    rays = np.flatnonzero((ranges > 0) & (ranges < MAX_RANGE) & np.isfinite(intensities))
    return np.rec.fromarrays([rays, ranges[rays], np.tanh(intensities[rays].clip(min=0))], dtype=RETURN)


def _ray_times(table: Table, size: Sequence[int], frames: Frames, ego: Trajectory) -> dict[int, RayTimes]:
    """By frame number. No ray has a time in the dataset, but a return's pose tells when the vehicle was there."""
    if not table.path.exists():
        warnings.warn(f"{table} is missing, so the rays of {NAMES[TOP]} are dated by their columns.", stacklevel=2)
        return {}
    rows = {row["place"]: row for row in _runs(table, frames, short_range=False).get(TOP, ())}
    frames.report_gaps(table, NAMES[TOP], list(rows.values()), "their rays are dated by their columns")
    if any(row[SHAPE][:2] != size for row in rows.values()):
        raise LogError(f"{table} has another shape than the range images of {NAMES[TOP]}. {CURE}")

    def pack(place: int, values: Any) -> bytes:
        positions = _by_ring(values, rows[place][SHAPE])[:, 3:]
        times = times_at(ego, rows[place]["frame"].middle, positions - np.array(frames.origin.position))
        return np.where(positions.any(axis=1), times, np.nan).astype(np.float32).tobytes()  # a drop's pose is zeros

    def load(place: int) -> Float32[np.ndarray, " R"]:
        return np.frombuffer(spool[place], np.float32)

    spool = Spool(table, VALUES, rows, pack)
    return {row["frame"].number: partial(load, place) for place, row in rows.items()}


def _load(spool: Spool, row: int, lidar: Lidar, ray_times: RayTimes | None) -> Sweep:
    returns = np.frombuffer(spool[row], RETURN)
    if lidar.listed:
        rays = lidar.listed.take(returns["ray"])
        return replace(rays, ranges=returns["range"].copy(), intensities=returns["intensity"].copy())
    sweep = _grid(lidar)
    sweep.ranges[returns["ray"]], sweep.intensities[returns["ray"]] = returns["range"], returns["intensity"]
    if ray_times:
        np.copyto(sweep.times, times := ray_times(), where=np.isfinite(times))
    return sweep
