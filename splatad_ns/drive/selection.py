"""Parts of a log: some sensors and frames, smaller images, and the halves for training and evaluation."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from splatad_ns.drive.log import DriveLog, ImageCapture, LogError, SweepCapture
from splatad_ns.drive.sensors import Camera

Capture = TypeVar("Capture", ImageCapture, SweepCapture)


def select(
    log: DriveLog,
    sensors: Collection[str] | None = None,
    first_frame: int | None = None,
    last_frame: int | None = None,
) -> DriveLog:
    """The named sensors' captures from the first frame to the last, both included. Poses and tracks stay whole."""
    names = [camera.name for camera in log.cameras] + [lidar.name for lidar in log.lidars]
    if unknown := [name for name in sensors or () if name not in names]:
        raise LogError(f"{log.name} has no sensor named {', '.join(unknown)}. Choose from {', '.join(names)}.")

    def wanted(capture: ImageCapture | SweepCapture) -> bool:
        return (
            (sensors is None or capture.sensor.name in sensors)
            and (first_frame is None or capture.frame >= first_frame)
            and (last_frame is None or capture.frame <= last_frame)
        )

    images, sweeps = tuple(filter(wanted, log.images)), tuple(filter(wanted, log.sweeps))
    if not images and not sweeps:
        frames = [image.frame for image in log.images] + [sweep.frame for sweep in log.sweeps]
        raise LogError(
            f"Nothing of {log.name} is selected. Choose frames from {min(frames, default=0)} to "
            f"{max(frames, default=0)} and sensors from {', '.join(names)}."
        )
    cameras = tuple(camera for camera in log.cameras if any(image.sensor is camera for image in images))
    lidars = tuple(lidar for lidar in log.lidars if any(sweep.sensor is lidar for sweep in sweeps))
    return replace(log, cameras=cameras, lidars=lidars, images=images, sweeps=sweeps)


def downscale(log: DriveLog, factor: int) -> DriveLog:
    """Averages blocks of `factor` × `factor` pixels. Columns and rows left over at the right and bottom are cut."""
    if factor == 1:
        return log
    for camera in log.cameras:
        if not 1 <= factor <= min(camera.width, camera.height):
            raise LogError(
                f"{camera.name} is {camera.width}×{camera.height} and cannot be downscaled by {factor}. "
                f"Choose a factor from 1 to {min(camera.width, camera.height)}."
            )
    smaller = {camera: _smaller_camera(camera, factor) for camera in log.cameras}
    images = []
    for image in log.images:
        camera = smaller[image.sensor]
        # The cut lines were read last, or first, so the middle of what remains has another time.
        cut = image.sensor.readout_time - camera.readout_time
        shift = -cut / 2 if camera.readout_direction in ("top_to_bottom", "left_to_right") else cut / 2
        images.append(ImageCapture(camera, image.frame, image.time + shift, partial(_load_smaller, image.load, factor)))
    return replace(log, cameras=tuple(smaller.values()), images=tuple(images))


def split(log: DriveLog, hold_out_every: int = 2) -> tuple[DriveLog, DriveLog]:
    """The training and the held-out part. Of each sensor's captures, the last of every `hold_out_every` is held out.

    0 holds out none. A sensor's first capture always trains.
    """
    if hold_out_every < 0 or hold_out_every == 1:
        raise LogError(f"hold_out_every is {hold_out_every}. Give 2 or more, or 0 to train on every frame.")
    train_images, held_images = _deal(log.images, hold_out_every)
    train_sweeps, held_sweeps = _deal(log.sweeps, hold_out_every)
    return replace(log, images=train_images, sweeps=train_sweeps), replace(log, images=held_images, sweeps=held_sweeps)


def _deal(captures: tuple[Capture, ...], every: int) -> tuple[tuple[Capture, ...], tuple[Capture, ...]]:
    seen: Counter[str] = Counter()
    train: list[Capture] = []
    held_out: list[Capture] = []
    for capture in captures:
        seen[capture.sensor.name] += 1
        (held_out if every and seen[capture.sensor.name] % every == 0 else train).append(capture)
    return tuple(train), tuple(held_out)


def _smaller_camera(camera: Camera, factor: int) -> Camera:
    width, height = camera.width // factor, camera.height // factor
    by_rows = camera.readout_direction in ("top_to_bottom", "bottom_to_top")
    kept = height * factor / camera.height if by_rows else width * factor / camera.width
    return replace(
        camera,
        width=width,
        height=height,
        fx=camera.fx / factor,
        fy=camera.fy / factor,
        cx=camera.cx / factor,
        cy=camera.cy / factor,
        readout_time=camera.readout_time * kept,
    )


def _load_smaller(load: Callable[[], UInt8[np.ndarray, "H W 3"]], factor: int) -> UInt8[np.ndarray, "h w 3"]:
    image = Image.fromarray(load())
    whole_blocks = (0, 0, image.width // factor * factor, image.height // factor * factor)
    return np.array(image.reduce(factor, box=whole_blocks))
