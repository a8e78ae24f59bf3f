"""Waymo's cameras, with their distortion and their sideways shutter, and the poses that come with their images."""

import io
from collections.abc import Sequence
from functools import partial

import numpy as np
from jaxtyping import Float64, UInt8
from PIL import Image

from splatad_ns.drive.files import reading
from splatad_ns.drive.limits import check_pixels
from splatad_ns.drive.log import ImageCapture
from splatad_ns.drive.trajectory import trajectory_from
from splatad_ns.geometry import Trajectory
from splatad_ns.sensors import Camera, Distortion, Readout
from splatad_ns.sensors.camera import LEVEL_FROM_OPTICAL

from .waymo_frames import PERIOD, Frames, by_sensor
from .waymo_tables import CURE, Row, Spool, Table, numbers, transforms

KEY = "key.camera_name"
NAMES = dict(enumerate(("front", "front_left", "front_right", "side_left", "side_right"), 1))
READOUTS: dict[int, Readout] = {1: "top_to_bottom", 2: "left_to_right", 3: "bottom_to_top", 4: "right_to_left"}
GLOBAL_SHUTTER = 5
INTRINSICS = tuple(f"intrinsic.{name}" for name in ("f_u", "f_v", "c_u", "c_v", "k1", "k2", "p1", "p2", "k3"))
SHUTTER = tuple(f"rolling_shutter_params.{n}" for n in ("camera_trigger_time", "camera_readout_done_time", "shutter"))
POSE_SPACING = 0.005
"""Seconds. Between poses any closer, rounding would pass for motion."""


def image_rows(table: Table, frames: Frames) -> list[Row]:
    """All of `camera_image` that is needed, but for the images."""
    return frames.rows(table, [KEY, "pose.transform", "pose_timestamp", *SHUTTER])


def read_trajectory(table: Table, rows: Sequence[Row], frames: Frames) -> Trajectory:
    """Only the poses that come with images carry a time. A frame without images has its own pose at mid-spin."""
    pictured = {row["frame"] for row in rows}
    others = [frame for frame in frames.by_stamp.values() if frame not in pictured]
    times, poses = [frame.middle for frame in others], [frame.world_from_ego for frame in others]
    with reading(table, CURE):
        if rows:
            times.extend(_times(rows, "pose_timestamp", frames))
            poses.extend(frames.poses(rows, "pose.transform"))
        return trajectory_from(np.array(times), np.stack(poses), POSE_SPACING)


def read_images(table: Table, calibration: Table, rows: Sequence[Row], frames: Frames) -> list[ImageCapture]:
    """The captures of these rows of `camera_image`."""
    spool = Spool(table, "image", [row["place"] for row in rows], lambda _, image: image.as_py())
    images = []
    for code, run in by_sensor(table, rows, KEY, NAMES).items():
        frames.report_gaps(table, NAMES[code], run)
        with reading(table, CURE):
            # The first line's exposure begins at the trigger, and the last one's ends as the readout is done.
            trigger, done = (_times(run, field, frames) for field in SHUTTER[:2])
            times, readouts = (trigger + done) / 2, done - trigger - numbers(run, SHUTTER[2])[:, 0]
            if (np.diff(times) <= 0).any() or not -1e-5 < (readout_time := float(np.median(readouts))) < PERIOD:
                raise ValueError(f"the rolling_shutter_params of {NAMES[code]} contradict each other")
        camera = _read_camera(calibration, code, max(readout_time, 0.0))
        for row, time in zip(run, times.tolist(), strict=True):
            load = partial(_load, spool, row["place"], camera, calibration)
            images.append(ImageCapture(camera, row["frame"].number, time, load))
    return images


def _times(rows: Sequence[Row], field: str, frames: Frames) -> Float64[np.ndarray, " rows"]:
    times = frames.seconds(numbers(rows, field)[:, 0])
    if (np.abs(times - [row["frame"].middle for row in rows]) > 1.5 * PERIOD).any():
        raise ValueError(f"a value of {field} lies outside its frame")
    return times


def _read_camera(table: Table, code: int, readout_time: float) -> Camera:
    fields = [*INTRINSICS, "extrinsic.transform", "width", "height", "rolling_shutter_direction"]
    row = table.calibration(KEY, code, fields)
    with reading(table, CURE):
        size, direction = (int(row["width"]), int(row["height"])), row["rolling_shutter_direction"]
        check_pixels(f"{NAMES[code]} in {table}", *size)
        # Unlike OpenCV, and like us, Waymo counts pixels from the image's corner.
        f_u, f_v, c_u, c_v, *coefficients = numbers([row], *INTRINSICS)[0].tolist()
        if min(f_u, f_v, *size) <= 0:
            raise ValueError(f"{NAMES[code]} cannot be {size[0]}×{size[1]} with f_u = {f_u} and f_v = {f_v}")
        if direction not in (*READOUTS, GLOBAL_SHUTTER):
            raise ValueError(f"the rolling_shutter_direction of {NAMES[code]} is unknown")
        shutter = (readout_time, READOUTS[direction]) if direction in READOUTS else (0.0, READOUTS[1])
        distortion = Distortion("pinhole", tuple(coefficients)) if any(coefficients) else None
        mount = transforms([row], "extrinsic.transform")[0] @ LEVEL_FROM_OPTICAL  # Waymo's x is forward
        camera = Camera(NAMES[code], mount, *size, f_u, f_v, c_u, c_v, *shutter, distortion)
        camera.check()
    return camera


def _load(spool: Spool, row: int, camera: Camera, calibration: Table) -> UInt8[np.ndarray, "H W 3"]:
    content = spool[row]
    with reading(f"The image in row {row + 1} of {spool.table}", CURE), Image.open(io.BytesIO(content)) as image:
        if image.size != (camera.width, camera.height):
            stated = f"{calibration} gives {camera.width}×{camera.height} for {camera.name}"
            raise ValueError(f"it is {image.width}×{image.height}, but {stated}")
        return np.array(image.convert("RGB"))
