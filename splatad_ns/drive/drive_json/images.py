"""A camera of `drive.json`, its images and its mask."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Bool
from scipy.spatial.transform import Rotation

from splatad_ns.drive.body.search import find_body
from splatad_ns.drive.drive_json import CURE
from splatad_ns.drive.drive_json.document import Document, Frame, matrices
from splatad_ns.drive.drive_json.schema import CameraEntry
from splatad_ns.drive.files import read_image, reading
from splatad_ns.drive.limits import check_pixels
from splatad_ns.drive.log import ImageCapture, LogError
from splatad_ns.drive.stored import Stored, StoredFile, pixels_of
from splatad_ns.drive.trajectory import POSE_REACH
from splatad_ns.geometry import Trajectory
from splatad_ns.sensors import Camera, opencv_camera

FEWEST_SEEN, PINHOLE_SEEN, FISHEYE_SEEN = 0.1, 0.98, 0.6
"""The shares of pixels with a ray below which a camera is refused, and gets a note. A fisheye has dark corners."""
FARTHEST_OFFSET, WIDEST_OFFSET = 2.0, math.radians(15)
"""Between an image's own pose and its camera's place on the vehicle. More is another frame or other axes."""


def read_images(document: Document, entry: CameraEntry, ego: Trajectory) -> tuple[list[ImageCapture], bool | None]:
    """A camera's captures, and whether the vehicle's body was found in them, as `_mask` tells."""
    size = (entry.width, entry.height)
    check_pixels(f"{document.path}: {entry.name}", *size)
    frames = document.frames(entry.name, entry.images)
    for frame in frames:
        _check_size(document, frame.stored, entry)
    camera = opencv_camera(entry.name, matrices([entry.ego_from_sensor])[0], size, vars(entry), entry.readout_time)
    distortion = entry.distortion.made() if entry.distortion else None
    camera = replace(camera, readout_direction=entry.readout_direction, distortion=distortion)
    with reading(document.path, CURE):
        seen = _seen(camera)
    mask, found = _mask(document, entry, camera, frames, ego)
    if seen is not None:
        mask = seen if mask is None else mask & seen
    return [ImageCapture(camera, f.number, f.time, partial(pixels_of, f.stored), mask) for f in frames], found


def camera_offsets(document: Document, ego: Trajectory) -> dict[str, Trajectory]:
    """For `DriveLog.camera_offsets`. An image without a pose of its own is where the extrinsics put it."""
    offsets = {}
    for camera in document.drive.cameras:
        images = sorted(camera.images, key=lambda image: image.time)
        if not (posed := {place: image.pose for place, image in enumerate(images) if image.pose}):
            continue
        times, places = np.array([document.seconds(image.time) for image in images]), list(posed)
        mounted = ego.at(times[places]) @ matrices([camera.ego_from_sensor])
        poses = np.tile(np.eye(4), (len(times), 1, 1))
        poses[places] = np.linalg.solve(mounted, document.placed(list(posed.values())))
        metres, radians = np.linalg.norm(poses[:, :3, 3], axis=1), Rotation.from_matrix(poses[:, :3, :3]).magnitude()
        covered = np.array([len(ego.times) == 1 or ego.covers(time, POSE_REACH) for time in times])
        if len(astray := np.flatnonzero(covered & ((metres > FARTHEST_OFFSET) | (radians > WIDEST_OFFSET)))):
            first = astray[0]
            raise LogError(
                f"{document.path}: the pose of {images[first].file} is {metres[first]:.3g} m and "
                f"{math.degrees(radians[first]):.3g}° from where the vehicle's poses and the extrinsics of "
                f"{camera.name} put it. Give world_from_camera in the same world, with x right, y down and z forward."
            )
        if max(metres.max(), radians.max()) > 1e-6:
            offsets[camera.name] = Trajectory(times, poses)
    return offsets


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
        return _read_mask(document, document.file(entry.mask), entry), False
    if entry.mask is False:
        return None, False
    posed = [frame for frame in frames if ego.covers(frame.time, POSE_REACH)]
    body = find_body(camera, [frame.stored for frame in posed], ego.at([frame.time for frame in posed]))
    if body is None:
        return None, None
    return (~body, True) if body.any() else (None, False)


def _check_size(document: Document, stored: Stored, entry: CameraEntry) -> None:
    width, height = stored.image_size(document.bad_capture)
    if (width, height) != (entry.width, entry.height):
        raise LogError(
            f"{stored} is {width}×{height}, but {document.settings} gives {entry.name} {entry.width}×{entry.height}. "
            "Give the calibration of the images as they are stored."
        )


def _read_mask(document: Document, path: Path, entry: CameraEntry) -> Bool[np.ndarray, "H W"]:
    _check_size(document, StoredFile(path), entry)
    grey = read_image(path).max(axis=2)
    if not grey.any():
        raise LogError(f"{path} is all black, which masks everything. Make it white where the scene shows.")
    return grey > grey.max() // 2
