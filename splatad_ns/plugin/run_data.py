"""A finished run's dataset: where it is now, and whether it is the one that the scene was trained on."""

import functools
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Bool

from splatad_ns.drive.log import DriveLog, ImageCapture
from splatad_ns.drive.selection import parts_of
from splatad_ns.plugin.messages import RunError
from splatad_ns.scene.recording import Recording
from splatad_ns.sensors import Camera

VARIABLE = "SPLATAD_DATA"
"""The dataset's new place. Most of nerfstudio's commands have no flag for it."""
IF_MOVED = f"If the data has moved, name its new place: put {VARIABLE}=PATH before the command."
SAME_PLACE, SAME_TIME = 5.0, 1.0
"""The metres and seconds by which two readings of one drive may differ."""


def place_of(stored: Path | None, given: Path | None) -> Path | None:
    """Where to read a run's data: a command's --data (`given`), the variable, or where training read it (`stored`). The
    built-in drive has no place."""
    named = os.environ.get(VARIABLE) if stored else None
    place = given or (Path(named).expanduser() if named else stored)
    if place and not place.exists():
        raise RunError(f"The run's data is not at {place}. {IF_MOVED}")
    if place and stored and (place / stored.name).is_file():  # of a folder's .json files, the one that was trained on
        return place / stored.name
    return place


def check_same(recording: Recording, log: DriveLog) -> None:
    """Refuses a `log`, the training part of some data, that the scene was not trained on."""
    trained = [(capture.sensor, capture.frame) for capture in recording.captures]
    given = [(capture.sensor.name, capture.frame) for capture in log.captures]
    if trained != given:
        raise RunError(
            f"The scene was trained on {len(trained)} captures of {recording.name}, and the data holds other "
            f"ones: {len(given)} of {log.name}. Give the drive as it was when the run began. {IF_MOVED}"
        )
    if not _is_same_route(recording, log):
        raise RunError(
            f"The scene was trained on {recording.name}, and the data, {log.name}, was recorded at another time or "
            f"place. Give the drive as it was when the run began. {IF_MOVED}"
        )
    if recording.name != log.name:  # a copy that was rendered with edits has the same captures and route
        raise RunError(
            f"The scene was trained on {recording.name}, and the data is {log.name}. Give the drive as it was when "
            "the run began: if its folder was renamed, give that its name back."
        )


def split_like(recording: Recording, log: DriveLog) -> tuple[DriveLog, DriveLog]:
    """The captures of a log that a recording trains on, and the others. So segments hold out what their drive does."""
    trained = {(capture.sensor, capture.frame) for capture in recording.captures}
    return parts_of(log, {capture for capture in log.captures if (capture.sensor.name, capture.frame) in trained})


def within_trained_views(recording: Recording, log: DriveLog) -> DriveLog:
    """Release 0.1.0 trained on a distorted image resampled to a pinhole, which cut off its rim. For such a scene, this
    masks that rim."""
    pinholes = {camera.name: camera for camera in recording.cameras if not camera.distortion}

    @functools.cache
    def kept(camera: Camera) -> Bool[np.ndarray, "H W"]:
        return pinholes[camera.name].project(camera.lens.rays().reshape(-1, 3))[2].reshape(camera.height, camera.width)

    def masked(image: ImageCapture) -> ImageCapture:
        if not (image.sensor.distortion and image.sensor.name in pinholes):
            return image
        return replace(image, mask=kept(image.sensor) & (True if image.mask is None else image.mask))

    return replace(log, images=tuple(map(masked, log.images)))


def _is_same_route(recording: Recording, log: DriveLog) -> bool:
    times = np.array([capture.time for capture in recording.captures])
    then, now = (each.ego.at(times)[:, :3, 3] + each.origin.position for each in (recording, log))
    seconds = abs(recording.origin.time_ns - log.origin.time_ns) / 1e9
    return bool(seconds <= SAME_TIME and np.linalg.norm(then - now, axis=1).max() <= SAME_PLACE)
