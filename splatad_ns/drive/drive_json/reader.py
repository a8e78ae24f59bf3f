"""A `drive.json` as a `DriveLog`."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, UInt8

from splatad_ns.drive.body.search import FEWEST_IMAGES, SPACING, find_body
from splatad_ns.drive.drive_json import BAD_FILE, CURE, schema
from splatad_ns.drive.drive_json.document import Document, Frame, matrices
from splatad_ns.drive.drive_json.sweeps import read_sweeps, with_dated_boxes
from splatad_ns.drive.files import image_size, read_image, reading
from splatad_ns.drive.limits import check_pixels
from splatad_ns.drive.log import DriveLog, ImageCapture, LogError, Track
from splatad_ns.drive.trajectory import POSE_REACH, within_poses
from splatad_ns.geometry import Trajectory
from splatad_ns.sensors import Camera, opencv_camera
from splatad_ns.sensors.distortion import Undistortion

LEAST_KEPT = 0.75
"""A camera gets a note if less than this share of its pixels is left after undistortion."""


class _Images(NamedTuple):
    captures: list[ImageCapture]
    body_found: bool | None
    """False also if it was not looked for, and None if the images cannot tell."""


def read_drive(path: Path) -> DriveLog:
    document = Document(path)
    drive = document.drive
    ego = document.trajectory(drive.poses, "the vehicle's")
    cameras = {entry.name: _read_images(document, entry, ego) for entry in drive.cameras}
    images = [camera.captures for camera in cameras.values() if camera.captures]
    lidars = [lidar for entry in drive.lidars if (lidar := read_sweeps(document, entry, ego))]
    if not images and not lidars:
        raise LogError(f"{path} names no image and no sweep that is there. Give their paths from its own folder.")
    tracks = tuple(
        Track(t.id, t.label, t.size, document.trajectory(t.poses, f"track {t.id}'s"), t.deformable)
        for t in drive.tracks
    )
    log = DriveLog(
        name=drive.name or path.resolve().parent.name,
        ego=ego,
        cameras=tuple(run[0].sensor for run in images),
        lidars=tuple(lidar.sweeps[0].sensor for lidar in lidars),
        images=tuple(image for run in images for image in run),
        sweeps=tuple(sweep for lidar in lidars for sweep in lidar.sweeps),
        tracks=tracks,
        origin=document.origin,
        lidar_values={lidar.sweeps[0].sensor.name: lidar.values for lidar in lidars},
        found_masks=tuple(name for name, camera in cameras.items() if camera.body_found),
    )
    if lidars and tracks:
        log = with_dated_boxes(log, lidars[0], drive.boxes_dated_by)
    # One pose stands for a parked vehicle.
    log = log if len(ego.times) == 1 else within_poses(log, path)
    if unknown := [camera.name for camera in log.cameras if cameras[camera.name].body_found is None]:
        warnings.warn(
            f"The vehicle's body cannot be looked for in {', '.join(unknown)}, so nothing is masked: that takes "
            f"{FEWEST_IMAGES} different images, {SPACING} m or more apart. Give each camera a mask, or "
            '"mask": false if it shows no body.',
            stacklevel=2,
        )
    return log


def _read_images(document: Document, entry: schema.CameraEntry, ego: Trajectory) -> _Images:
    size = (entry.width, entry.height)
    check_pixels(f"{document.path}: {entry.name}", *size)
    frames = document.frames(entry.name, entry.images)
    for frame in frames:
        _check_size(frame.path, entry)
    (mount,), intrinsics = matrices([entry.ego_from_sensor]), (entry.fx, entry.fy, entry.cx, entry.cy)
    camera = opencv_camera(entry.name, mount, size, intrinsics, entry.readout_time)
    camera = replace(camera, readout_direction=entry.readout_direction)
    lens = _undistortion(document, camera, entry.distortion) if entry.distortion else None
    mask, found = _mask(document, entry, camera, frames, ego)
    if lens is None:
        captures = [ImageCapture(camera, f.number, f.time, partial(read_image, f.path), mask) for f in frames]
        return _Images(captures, found)

    mask = lens.mask(mask) if mask is not None else None if lens.valid.all() else lens.valid
    captures = [
        ImageCapture(lens.camera, f.number, f.time + lens.delay, partial(_load_straight, f.path, lens), mask)
        for f in frames
    ]
    return _Images(captures, found)


def _undistortion(document: Document, camera: Camera, distortion: schema.Distortion) -> Undistortion:
    with reading(document.path, CURE):
        lens = Undistortion.of(camera, distortion.model, distortion.coefficients)
    if lens.kept_share < LEAST_KEPT:
        warnings.warn(
            f"{camera.name} is resampled to a pinhole camera, which keeps {lens.kept_share:.0%} of its pixels and "
            f"{math.degrees(lens.kept_angle):.0f}° across. The rest is neither trained on nor simulated.",
            stacklevel=2,
        )
    return lens


def _mask(
    document: Document, entry: schema.CameraEntry, camera: Camera, frames: Sequence[Frame], ego: Trajectory
) -> tuple[Bool[np.ndarray, "H W"] | None, bool | None]:
    """The mask of the stored images, and `_Images.body_found`."""
    if entry.mask:
        return _read_mask(document.file(entry.mask), entry), False
    if entry.mask is False:
        return None, False
    posed = [frame for frame in frames if ego.times[0] - POSE_REACH <= frame.time <= ego.times[-1] + POSE_REACH]
    lens = entry.distortion.model_dump() if entry.distortion else {}
    body = find_body(camera, [frame.path for frame in posed], ego.at([frame.time for frame in posed]), **lens)
    if body is None:
        return None, None
    return (~body, True) if body.any() else (None, False)


def _check_size(path: Path, entry: schema.CameraEntry) -> None:
    width, height = image_size(path, BAD_FILE)
    if (width, height) != (entry.width, entry.height):
        raise LogError(
            f"{path} is {width}×{height}, but drive.json gives {entry.name} {entry.width}×{entry.height}. "
            "Give the calibration of the images as they are stored."
        )


def _read_mask(path: Path, entry: schema.CameraEntry) -> Bool[np.ndarray, "H W"]:
    _check_size(path, entry)
    grey = read_image(path).max(axis=2)
    if not grey.any():
        raise LogError(f"{path} is all black, which masks everything. Make it white where the scene shows.")
    return grey > grey.max() // 2


def _load_straight(path: Path, lens: Undistortion) -> UInt8[np.ndarray, "H W 3"]:
    return lens.image(read_image(path))
