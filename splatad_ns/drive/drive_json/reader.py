"""A `drive.json` as a `DriveLog`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Bool, UInt8

from splatad_ns.drive.drive_json import BAD_FILE, CURE, schema
from splatad_ns.drive.drive_json.document import Document, matrices
from splatad_ns.drive.drive_json.sweeps import read_sweeps, with_dated_boxes
from splatad_ns.drive.files import image_size, read_image, reading
from splatad_ns.drive.lens import Undistortion
from splatad_ns.drive.limits import check_pixels
from splatad_ns.drive.log import DriveLog, ImageCapture, LogError, Track
from splatad_ns.drive.poses import within_poses
from splatad_ns.drive.sensors import opencv_camera


def read_drive(path: Path) -> DriveLog:
    document = Document(path)
    drive = document.drive
    ego = document.trajectory(drive.poses, "the vehicle's")
    images = [captures for entry in drive.cameras if (captures := _read_images(document, entry))]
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
    )
    if lidars and tracks:
        log = with_dated_boxes(log, lidars[0], drive.boxes_dated_by)
    # One pose stands for a parked vehicle.
    return log if len(ego.times) == 1 else within_poses(log, path)


def _read_images(document: Document, entry: schema.CameraEntry) -> list[ImageCapture]:
    size = (entry.width, entry.height)
    check_pixels(f"{document.path}: {entry.name}", *size)
    frames = document.frames(entry.name, entry.images)
    for frame in frames:
        _check_size(frame.path, entry)
    (mount,), intrinsics = matrices([entry.ego_from_sensor]), (entry.fx, entry.fy, entry.cx, entry.cy)
    camera = opencv_camera(entry.name, mount, size, intrinsics, entry.readout_time)
    camera = replace(camera, readout_direction=entry.readout_direction)
    mask = _read_mask(document.file(entry.mask), entry) if entry.mask else None
    if entry.distortion is None:
        return [ImageCapture(camera, f.number, f.time, partial(read_image, f.path), mask) for f in frames]

    with reading(document.path, CURE):
        lens = Undistortion.of(camera, entry.distortion.model, entry.distortion.coefficients)
    mask = lens.mask(mask) if mask is not None else None if lens.valid.all() else lens.valid
    return [
        ImageCapture(lens.camera, f.number, f.time + lens.delay, partial(_load_straight, f.path, lens), mask)
        for f in frames
    ]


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
