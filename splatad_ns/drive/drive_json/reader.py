"""A `drive.json` as a `DriveLog`."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from splatad_ns.drive.body.search import FEWEST_IMAGES, SPACING, find_body
from splatad_ns.drive.drive_json import BAD_FILE, CURE
from splatad_ns.drive.drive_json.document import Document, Frame, matrices
from splatad_ns.drive.drive_json.schema import CameraEntry
from splatad_ns.drive.drive_json.sweeps import read_sweeps, with_dated_boxes
from splatad_ns.drive.files import image_size, read_image, reading
from splatad_ns.drive.limits import check_pixels
from splatad_ns.drive.log import Capture, DriveLog, ImageCapture, LogError, Track
from splatad_ns.drive.trajectory import POSE_REACH, within_poses
from splatad_ns.geometry import Trajectory
from splatad_ns.sensors import Camera, opencv_camera

FEWEST_SEEN, PINHOLE_SEEN, FISHEYE_SEEN = 0.1, 0.98, 0.6
"""The shares of pixels with a ray below which a camera is refused, and gets a note. A fisheye has dark corners."""


def read_drive(path: Path) -> DriveLog:
    """The log that a drive.json describes. Every file is checked, and a bad one raises `LogError`."""
    document = Document(path)
    drive = document.drive
    ego = document.trajectory(drive.poses, "the vehicle's")
    captures: list[Capture] = []
    body_found = {}
    for entry in drive.cameras:
        images, body_found[entry.name] = _read_images(document, entry, ego)
        captures += images
    lidars = [lidar for entry in drive.lidars if (lidar := read_sweeps(document, entry, ego))]
    captures += [sweep for lidar in lidars for sweep in lidar.sweeps]
    if not captures:
        raise LogError(f"{path} names no image and no sweep that is there. Give their paths from its own folder.")
    tracks = [
        Track(each.id, each.label, each.size, document.trajectory(each.poses, f"track {each.id}'s"), each.deformable)
        for each in drive.tracks
    ]
    log = DriveLog.of(drive.name or path.resolve().parent.name, ego, captures, tracks, document.origin)
    values = {lidar.sweeps[0].sensor.name: lidar.values for lidar in lidars}
    log = replace(log, lidar_values=values, found_masks=tuple(name for name, found in body_found.items() if found))
    if lidars and tracks:
        log = with_dated_boxes(log, lidars[0], drive.boxes_dated_by)
    # One pose stands for a parked vehicle.
    log = log if len(ego.times) == 1 else within_poses(log, path)
    if unknown := [camera.name for camera in log.cameras if body_found[camera.name] is None]:
        warnings.warn(
            f"The vehicle's body cannot be looked for in {', '.join(unknown)}, so nothing is masked: that takes "
            f"{FEWEST_IMAGES} different images, {SPACING} m or more apart. Give each camera a mask, or "
            '"mask": false if it shows no body.',
            stacklevel=2,
        )
    return log


def _read_images(document: Document, entry: CameraEntry, ego: Trajectory) -> tuple[list[ImageCapture], bool | None]:
    """A camera's captures, and whether the vehicle's body was found in them, as `_mask` tells."""
    size = (entry.width, entry.height)
    check_pixels(f"{document.path}: {entry.name}", *size)
    frames = document.frames(entry.name, entry.images)
    for frame in frames:
        _check_size(frame.path, entry)
    camera = opencv_camera(entry.name, matrices([entry.ego_from_sensor])[0], size, vars(entry), entry.readout_time)
    distortion = entry.distortion.made() if entry.distortion else None
    camera = replace(camera, readout_direction=entry.readout_direction, distortion=distortion)
    with reading(document.path, CURE):
        seen = _seen(camera)
    mask, found = _mask(document, entry, camera, frames, ego)
    if seen is not None:
        mask = seen if mask is None else mask & seen
    return [ImageCapture(camera, f.number, f.time, partial(read_image, f.path), mask) for f in frames], found


def _seen(camera: Camera) -> Bool[np.ndarray, "H W"] | None:
    """The pixels to which the lens sends a ray. Those beyond an image circle that was given are no surprise."""
    if (seen := camera.lens.seen()) is None:
        return None
    if seen.mean() < FEWEST_SEEN:
        raise ValueError(f"the distortion of {camera.name} leaves {seen.mean():.0%} of its image")
    usual = FISHEYE_SEEN if camera.lens.is_radial else PINHOLE_SEEN
    if seen.mean() < usual and camera.distortion and camera.distortion.max_angle is None:
        warnings.warn(
            f"The lens model of {camera.name} folds back or ends within the image, and gives only {seen.mean():.0%} of "
            "the pixels a ray. The others are not trained on. Check its coefficients, or give its max_angle_deg.",
            stacklevel=2,
        )
    return seen


def _mask(
    document: Document, entry: CameraEntry, camera: Camera, frames: Sequence[Frame], ego: Trajectory
) -> tuple[Bool[np.ndarray, "H W"] | None, bool | None]:
    """The mask of the stored images, and whether it was found in them: `None` if they cannot tell."""
    if entry.mask:
        return _read_mask(document.file(entry.mask), entry), False
    if entry.mask is False:
        return None, False
    posed = [frame for frame in frames if ego.covers(frame.time, POSE_REACH)]
    body = find_body(camera, [frame.path for frame in posed], ego.at([frame.time for frame in posed]))
    if body is None:
        return None, None
    return (~body, True) if body.any() else (None, False)


def _check_size(path: Path, entry: CameraEntry) -> None:
    width, height = image_size(path, BAD_FILE)
    if (width, height) != (entry.width, entry.height):
        raise LogError(
            f"{path} is {width}×{height}, but drive.json gives {entry.name} {entry.width}×{entry.height}. "
            "Give the calibration of the images as they are stored."
        )


def _read_mask(path: Path, entry: CameraEntry) -> Bool[np.ndarray, "H W"]:
    _check_size(path, entry)
    grey = read_image(path).max(axis=2)
    if not grey.any():
        raise LogError(f"{path} is all black, which masks everything. Make it white where the scene shows.")
    return grey > grey.max() // 2
