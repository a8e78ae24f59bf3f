"""Renders a scenario into a folder, a capture at a time, as a labelled log with a `drive.json`."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from splatad_ns.drive.drive_json.writer import CloudFormat, Json, check_empty, folder_of, write_capture, write_index
from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture, Track
from splatad_ns.formats.outputs import claim_folder
from splatad_ns.formats.video import video
from splatad_ns.geometry import Trajectory
from splatad_ns.scene.scene import MAGNIFIED
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.simulation.channels import Channel, channels
from splatad_ns.simulation.journal import Journal, fingerprint, is_unfinished
from splatad_ns.simulation.label_files import (
    Frames,
    doubts,
    picture_path,
    write_coco,
    write_coverage,
    write_label_images,
)
from splatad_ns.simulation.scenario import Scenario
from splatad_ns.simulation.simulator import Simulator

DEPTH_STEPS = 256
"""To a metre in a depth image, as in KITTI's."""
MARGIN = 0.2
"""Seconds of poses before the first capture and after the last, besides half a sweep and a camera's delay."""
POSE_STEP = 0.02

Progress = Callable[[Iterator[None], int], Iterable[None]]
"""Wraps steps, whose number it is given."""


@dataclass(frozen=True)
class Outputs:
    depth: bool = True
    video: bool = True
    clouds: CloudFormat = "ply"
    labels: bool = False
    downscale: int = 1


def record(
    simulator: Simulator,
    scenario: Scenario,
    folder: Path,
    outputs: Outputs | None = None,
    progress: Progress = lambda steps, total: steps,
    resumable: bool = False,
) -> DriveLog:
    """Renders a scenario into a new or empty folder. Nothing is written until all of it has proved usable.

    `resumable` is for a simulator without edits of its own. The folder may then also hold an unfinished render of the
    same scene, scenario and outputs, which is completed.

    Returns what `drive.json` describes, without the captures. It warns of frames that training did not cover, and of
    images finer than training's.
    """
    outputs = outputs or Outputs()

    def write(channel: Channel, frame: int, draft: Path) -> Json:
        write_files = _write_image if isinstance(channel.sensor, Camera) else _write_sweep
        return write_files(edited, channel, frame, outputs, draft)

    with claim_output(folder, resumable):
        edited = scenario.apply(simulator)
        wanted = channels(scenario, edited, outputs.downscale)
        journal = Journal(folder, fingerprint(simulator.stage, scenario, outputs) if resumable else {})
        picture = (lambda frame: folder / frame["capture"]["file"]) if outputs.video else None
        frames = write_frames(wanted, journal, write, picture, progress)
        log = _log(edited, wanted)
        _write_indexes(edited, log, frames, outputs, folder)
        journal.finish()
    warn_of_limits(edited, wanted, frames)
    return log


@contextmanager
def claim_output(folder: Path, resumable: bool) -> Iterator[None]:
    """Locks a folder that is new or empty or, if the render is `resumable`, holds an unfinished one."""
    with claim_folder(folder):
        if not (resumable and is_unfinished(folder)):
            check_empty(folder)
        yield


def write_frames(
    wanted: Sequence[Channel],
    journal: Journal,
    write: Callable[[Channel, int, Path], Json],
    picture: Callable[[Json], Path] | None,
    progress: Progress,
) -> Frames:
    """Calls `write` for each frame that the journal lacks. With `picture`, which finds a frame's image file in what
    `write` returned, each camera gets a video."""
    frames = dict[str, list[Json]]()

    def steps() -> Iterator[None]:
        for channel in wanted:
            name = channel.sensor.name
            own = frames[name] = []
            for frame in range(len(channel.times)):
                own.append(journal.once(f"frame {frame} of {name}", partial(write, channel, frame)))
                yield
            if picture and isinstance(channel.sensor, Camera):
                journal.once(f"video of {name}", partial(_write_video, channel, [picture(each) for each in own]))

    for _ in progress(steps(), sum(len(channel.times) for channel in wanted)):
        pass
    return frames


def warn_of_limits(simulator: Simulator, wanted: Sequence[Channel], frames: Frames) -> None:
    """Warns of images finer than training's, and of frames that training did not cover."""
    for message in (*_finer_than_trained(simulator, wanted), *doubts(frames)):
        warnings.warn(message, stacklevel=3)


def _write_indexes(simulator: Simulator, log: DriveLog, frames: Frames, outputs: Outputs, folder: Path) -> None:
    write_coverage(frames, folder)
    if outputs.labels:
        actors = {simulator.instances[name]: track for name, track in simulator.actors.items()}
        write_coco(frames, log.cameras, actors, folder)
    masks = {camera.name: mask for camera in log.cameras if (mask := simulator.mask(camera)) is not None}
    write_index(log, {name: [each["capture"] for each in own] for name, own in frames.items()}, folder, masks)


def _finer_than_trained(simulator: Simulator, wanted: Sequence[Channel]) -> Iterator[str]:
    sizes = []
    for channel in wanted:
        camera, trained = channel.sensor, simulator.trained_cameras.get(channel.like)
        if isinstance(camera, Camera) and trained and trained.lens.pixel_angle > MAGNIFIED * camera.lens.pixel_angle:
            sizes.append(f"{camera.name} at {camera.width}×{camera.height} from {trained.width}×{trained.height}")
    if sizes:
        yield f"The scene was trained on smaller images, so these lack fine detail: {', '.join(sizes)}."


def _write_image(simulator: Simulator, channel: Channel, frame: int, outputs: Outputs, folder: Path) -> Json:
    camera, time, boxes = channel.sensor, channel.times[frame], []
    assert isinstance(camera, Camera)
    photo = simulator.render_camera(camera, time, like=channel.like)
    if outputs.depth:
        steps = np.rint(photo.depth * DEPTH_STEPS)
        depth = Image.fromarray(np.where(steps < 2**16, steps, 0).astype(np.uint16))
        depth.save(picture_path(folder, "depth", camera.name, frame))
    if outputs.labels:
        labels = simulator.label_camera(camera, time, like=channel.like, interval=channel.period)
        write_label_images(labels, camera.name, frame, folder)
        boxes = [asdict(box) for box in labels.boxes]
    capture = write_capture(ImageCapture(camera, frame, photo.time, photo.rgb.copy), folder)
    return {"capture": capture, "coverage": simulator.coverage(camera, time, like=channel.like), "boxes": boxes}


def _write_sweep(simulator: Simulator, channel: Channel, frame: int, outputs: Outputs, folder: Path) -> Json:
    lidar, time, columns = channel.sensor, channel.times[frame], {}
    assert isinstance(lidar, Lidar)
    if outputs.labels:
        labels = simulator.label_lidar(lidar, time, like=channel.like)
        columns = {"instance": labels.instances, "coverage": labels.coverage}
    load = partial(simulator.render_lidar, lidar, time, like=channel.like)
    capture = write_capture(SweepCapture(lidar, frame, time, load), folder, outputs.clouds, **columns)
    return {"capture": capture, "coverage": simulator.coverage(lidar, time, like=channel.like)}


def _write_video(channel: Channel, images: Sequence[Path], folder: Path) -> None:
    """From the written images, so that it does not matter which command rendered them."""
    camera = channel.sensor
    assert isinstance(camera, Camera)
    path = folder / f"{folder_of('camera', camera.name)}.mp4"
    with video(path, camera.width, camera.height, 1 / channel.period) as add_frame:
        for image in images:
            with Image.open(image) as picture:
                add_frame(np.asarray(picture))


def _log(simulator: Simulator, wanted: Sequence[Channel]) -> DriveLog:
    sensors = [channel.sensor for channel in wanted]
    cameras = tuple(sensor for sensor in sensors if isinstance(sensor, Camera))
    lidars = tuple(sensor for sensor in sensors if isinstance(sensor, Lidar))
    margin = MARGIN + max((lidar.period / 2 for lidar in lidars), default=0)
    margin += max((abs(simulator.camera_delay(camera)) for camera in simulator.cameras), default=0)
    start, end = min(c.times[0] for c in wanted) - margin, max(c.times[-1] for c in wanted) + margin
    times = np.arange(start, end + POSE_STEP, POSE_STEP)
    tracks = tuple(cut for track in simulator.actors.values() if (cut := _between(track, start, end)))
    name = f"{simulator.recording.name[:70]}-simulated"
    return DriveLog(name, Trajectory(times, simulator.ego.at(times)), cameras, lidars, (), (), tracks, simulator.origin)


def _between(track: Track, start: float, end: float) -> Track | None:
    times = track.trajectory.times
    if times[-1] < start or end < times[0]:
        return None
    times = np.unique(times.clip(start, end).round(6))
    return replace(track, trajectory=Trajectory(times, track.trajectory.at(times)))
