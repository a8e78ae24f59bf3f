"""Parts of a log: some sensors and frames, smaller images, and the halves for training and evaluation."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from statistics import median_low
from typing import TypeVar

import numpy as np
from jaxtyping import Bool, UInt8
from PIL import Image
from scipy.interpolate import make_interp_spline

from splatad_ns.drive.log import Capture, DriveLog, ImageCapture, LogError
from splatad_ns.sensors import Camera

T = TypeVar("T")
LATE = 0.75
"""The share of a period by which a capture must be late to count as the next one. nuScenes' cameras vary by half."""
SAME_RATE = 0.1
"""The share by which two sensors' periods may differ if they are to be counted together."""

Run = Sequence[Capture]
"""One sensor's captures, in the order of time."""


def select(
    log: DriveLog,
    sensors: Collection[str] | None = None,
    first_frame: int | None = None,
    last_frame: int | None = None,
) -> DriveLog:
    """The named sensors' captures from the first frame to the last, both included. Poses and tracks stay whole.

    Frames are those of the first lidar, or else the first camera. A sensor at another rate gives the same span of time.
    """
    names = [sensor.name for sensor in log.sensors]
    if unknown := [name for name in sensors or () if name not in names]:
        raise LogError(f"{log.name} has no sensor named {', '.join(unknown)}. Choose from {', '.join(names)}.")
    frames = _common_frames(log)

    def wanted(capture: Capture) -> bool:
        early = first_frame is not None and frames[capture] < first_frame
        late = last_frame is not None and frames[capture] > last_frame
        return (sensors is None or capture.sensor.name in sensors) and not (early or late)

    selected = with_captures(log, wanted)
    if not selected.captures:
        raise LogError(
            f"Nothing of {log.name} is selected. Choose frames from {min(frames.values(), default=0)} to "
            f"{max(frames.values(), default=0)} and sensors from {', '.join(names)}."
        )
    return selected


def with_captures(log: DriveLog, wanted: Callable[[Capture], bool]) -> DriveLog:
    """The log with the wanted captures alone, and with the sensors that still have one."""
    log = _filtered(log, wanted)
    used = {capture.sensor for capture in log.captures}
    cameras = tuple(camera for camera in log.cameras if camera in used)
    return replace(log, cameras=cameras, lidars=tuple(lidar for lidar in log.lidars if lidar in used))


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
    return _reduced(log, {camera: (camera.width // factor, camera.height // factor) for camera in log.cameras}, factor)


def crop(log: DriveLog, bottom_rows: Mapping[str, int]) -> DriveLog:
    """Cuts rows, such as those that show the vehicle, off the bottom of the named cameras' images."""
    sizes = {camera: (camera.width, camera.height - bottom_rows.get(camera.name, 0)) for camera in log.cameras}
    return _reduced(log, sizes, 1)


def split(log: DriveLog, hold_out_every: int = 2, count_lost: bool = True) -> tuple[DriveLog, DriveLog]:
    """The training and the held-out part. Of each sensor's captures, the last of every `hold_out_every` is held out.

    0 holds out none. With `count_lost` a lost capture still counts, so sensors of one rate hold out the same moments.
    A sensor always has a capture that trains.
    """
    if hold_out_every < 0 or hold_out_every == 1:
        raise LogError(f"hold_out_every is {hold_out_every}. Give 2 or more, or 0 to train on every frame.")
    runs = _runs(log)
    training: list[Capture] = []
    for run in runs:
        numbers = period_numbers(run, runs) if count_lost else range(len(run))
        counted = zip(run, numbers, strict=True)
        training += [capture for capture, n in counted if not hold_out_every or (n + 1) % hold_out_every] or run[:1]
    return parts_of(log, set(training))


def split_as_released(log: DriveLog) -> tuple[DriveLog, DriveLog]:
    """The training and the held-out part, as SplatAD's authors split: half of each sensor's captures train, evenly
    spaced from its first to its last. Of 80, those are 0, 2, …, 76 and 79."""
    training = set()
    for run in _runs(log):
        training |= {run[place] for place in np.linspace(0, len(run) - 1, (len(run) + 1) // 2).astype(int)}
    return parts_of(log, training)


def parts_of(log: DriveLog, training: Collection[Capture]) -> tuple[DriveLog, DriveLog]:
    """The log with these captures, and the log with the others. Both keep every sensor."""
    return _filtered(log, lambda capture: capture in training), _filtered(log, lambda capture: capture not in training)


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` of the items, each from the middle of an equal share of them."""
    count = min(count, len(items))
    return [items[(2 * share + 1) * len(items) // (2 * count)] for share in range(count)]


def period_numbers(run: Run, runs: Sequence[Run]) -> list[int]:
    """Each capture's number in periods, from 0 at the first capture of any of the `runs` with the same rate."""
    if len(run) < 2:
        return [0] * len(run)
    period = _period(run)
    peers = [other[0] for other in runs if len(other) > 1 and abs(_period(other) / period - 1) < SAME_RATE]
    earliest = min(run[0], *peers, key=lambda capture: capture.time)
    first = _periods_between(earliest, run[0], period, run[0].frame - earliest.frame)

    # Frame numbers show a loss only if they count these captures: keyframes alone may be frames 0, 6, 13 and so on.
    is_counted = median_low(later.frame - earlier.frame for earlier, later in pairwise(run)) == 1
    steps = []
    for earlier, later in pairwise(run):
        by_frame = later.frame - earlier.frame if is_counted else 1
        steps.append(max(by_frame, _periods_between(earlier, later, period, by_frame)))
    return list(accumulate(steps, initial=first))


def _runs(log: DriveLog) -> list[Run]:
    """Each sensor's captures, the lidars' first."""
    runs: dict[str, list[Capture]] = {}
    for capture in sorted(log.captures, key=lambda capture: isinstance(capture, ImageCapture)):
        runs.setdefault(capture.sensor.name, []).append(capture)
    return list(runs.values())


def _filtered(log: DriveLog, wanted: Callable[[Capture], bool]) -> DriveLog:
    return replace(log, images=tuple(filter(wanted, log.images)), sweeps=tuple(filter(wanted, log.sweeps)))


def _common_frames(log: DriveLog) -> dict[Capture, int]:
    """Each capture's own frame if its sensor keeps step with the first one, or else that one's nearest frame."""
    frames = {capture: capture.frame for capture in log.captures}
    first, *others = _runs(log) or [[]]
    if len(first) > 1:
        frame_at = make_interp_spline([c.time for c in first], [c.frame for c in first], k=1)
        for run in others:
            places = frame_at([capture.time for capture in run])
            if np.abs(places - [capture.frame for capture in run]).max() >= 0.9:
                frames.update(zip(run, np.rint(places).astype(int).tolist(), strict=True))
    return frames


def _reduced(log: DriveLog, sizes: Mapping[Camera, tuple[int, int]], factor: int) -> DriveLog:
    """Each camera keeps so many blocks of `factor` × `factor` pixels, across and down from the top left."""
    smaller = {camera: _smaller_camera(camera, *size, factor) for camera, size in sizes.items()}
    masks: dict[tuple[Camera, int], Bool[np.ndarray, "h w"]] = {}  # a camera's images mostly share one
    images = []
    for image in log.images:
        camera, key = smaller[image.sensor], (image.sensor, id(image.mask))
        if image.mask is not None and key not in masks:
            blocks = image.mask[: camera.height * factor, : camera.width * factor]
            masks[key] = blocks.reshape(camera.height, factor, camera.width, factor).all(axis=(1, 3))
        # The cut lines were read last, or first, so the middle of what remains has another time.
        delay = camera.readout_sign * (camera.readout_time - image.sensor.readout_time) / 2
        load = partial(_load_smaller, image.load, camera, factor)
        images.append(
            ImageCapture(camera, image.frame, image.time + delay, load, masks.get(key), image.original or image)
        )
    return replace(log, cameras=tuple(smaller.values()), images=tuple(images))


def _smaller_camera(camera: Camera, width: int, height: int, factor: int) -> Camera:
    kept = height * factor / camera.height if camera.reads_rows else width * factor / camera.width
    binned = camera.with_lens(camera.lens.binned(factor))
    return replace(binned, width=width, height=height, readout_time=camera.readout_time * kept)


def _load_smaller(load: Callable[[], np.ndarray], camera: Camera, factor: int) -> UInt8[np.ndarray, "h w 3"]:
    return np.array(Image.fromarray(load()).reduce(factor, box=(0, 0, camera.width * factor, camera.height * factor)))


def _period(run: Run) -> float:
    return median_low(later.time - earlier.time for earlier, later in pairwise(run))


def _periods_between(earlier: Capture, later: Capture, period: float, expected: int) -> int:
    """The `expected` number, unless the times contradict it."""
    measured = (later.time - earlier.time) / period
    return expected if abs(measured - expected) < LATE else round(measured)
