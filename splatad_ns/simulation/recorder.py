"""Renders a scenario into a folder, a capture at a time, as a labelled log with a `drive.json`."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from splatad_ns.drive.drive_json.writer import CloudFormat, Json, check_empty, folder_of, write_capture, write_index
from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture, Track
from splatad_ns.drive.sensors import Camera, Lidar
from splatad_ns.drive.trajectory import Trajectory
from splatad_ns.simulation.channels import Channel, channels
from splatad_ns.simulation.scenario import Scenario
from splatad_ns.simulation.sensors import RayList
from splatad_ns.simulation.simulator import Simulator
from splatad_ns.simulation.video import video

DEPTH_STEPS = 256
"""To a metre in a depth image, as in KITTI's."""
MARGIN = 0.2
"""Seconds of poses before the first capture and after the last, besides half a sweep."""
POSE_STEP = 0.02


@dataclass(frozen=True)
class Outputs:
    depth: bool = True
    video: bool = True
    clouds: CloudFormat = "ply"


def record(
    simulator: Simulator,
    scenario: Scenario,
    folder: Path,
    outputs: Outputs | None = None,
    progress: Callable[[Iterator[None], int], Iterable[None]] = lambda steps, total: steps,
) -> DriveLog:
    """Into a new or empty folder, in which nothing is written until the whole scenario has proved usable.

    Returns what `drive.json` describes, without the captures. That format has no place for a `RayList`, whose clouds
    are written all the same.
    """
    check_empty(folder)
    simulator, entries = scenario.apply(simulator), dict[str, list[Json]]()
    wanted = channels(scenario, simulator)
    folder.mkdir(parents=True, exist_ok=True)

    def steps() -> Iterator[None]:
        for channel in wanted:
            write = _write_images if isinstance(channel.sensor, Camera) else _write_sweeps
            for entry in write(simulator, channel, folder, outputs or Outputs()):
                entries.setdefault(channel.sensor.name, []).append(entry)
                yield

    for _ in progress(steps(), sum(len(channel.times) for channel in wanted)):
        pass
    log = _labels(simulator, wanted)
    write_index(log, entries, folder)
    return log


def _write_images(simulator: Simulator, channel: Channel, folder: Path, outputs: Outputs) -> Iterator[Json]:
    camera = channel.sensor
    assert isinstance(camera, Camera)
    with ExitStack() as stack:
        add_frame: Callable[[UInt8[np.ndarray, "H W 3"]], None] | None = None
        if outputs.video:
            path = folder / f"{folder_of('camera', camera.name)}.mp4"
            add_frame = stack.enter_context(video(path, camera.width, camera.height, 1 / channel.period))
        for frame, time in enumerate(channel.times):
            photo = simulator.render_camera(camera, time, like=channel.like)
            if add_frame:
                add_frame(photo.rgb)
            if outputs.depth:
                (own := folder / folder_of("depth", camera.name)).mkdir(exist_ok=True)
                steps = np.rint(photo.depth * DEPTH_STEPS)
                Image.fromarray(np.where(steps < 2**16, steps, 0).astype(np.uint16)).save(own / f"{frame:06d}.png")
            yield write_capture(ImageCapture(camera, frame, time, photo.rgb.copy), folder)


def _write_sweeps(simulator: Simulator, channel: Channel, folder: Path, outputs: Outputs) -> Iterator[Json]:
    lidar = channel.sensor
    assert isinstance(lidar, Lidar)
    for frame, time in enumerate(channel.times):
        load = functools.partial(simulator.render_lidar, lidar, time, like=channel.like)
        yield write_capture(SweepCapture(lidar, frame, time, load), folder, outputs.clouds)


def _labels(simulator: Simulator, wanted: Sequence[Channel]) -> DriveLog:
    sensors = [channel.sensor for channel in wanted if not isinstance(channel.sensor, RayList)]
    cameras = tuple(sensor for sensor in sensors if isinstance(sensor, Camera))
    lidars = tuple(sensor for sensor in sensors if isinstance(sensor, Lidar))
    margin = MARGIN + max((lidar.period / 2 for lidar in lidars), default=0)
    start, end = min(c.times[0] for c in wanted) - margin, max(c.times[-1] for c in wanted) + margin
    times = np.arange(start, end + POSE_STEP, POSE_STEP)
    tracks = tuple(cut for track in simulator.actors.values() if (cut := _between(track, start, end)))
    name = f"{simulator.scene.recording.name[:70]}-simulated"
    return DriveLog(name, Trajectory(times, simulator.ego.at(times)), cameras, lidars, (), (), tracks, simulator.origin)


def _between(track: Track, start: float, end: float) -> Track | None:
    times = track.trajectory.times
    if times[-1] < start or end < times[0]:
        return None
    times = np.unique(times.clip(start, end).round(6))
    return replace(track, trajectory=Trajectory(times, track.trajectory.at(times)))
