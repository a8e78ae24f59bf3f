"""Renders a scenario as a ROS 2 bag.

An MCAP file that was cut short cannot be continued. So each capture's messages first go into files of their own, of
which the journal keeps count, and are moved into the bag once all are there.
"""

import heapq
import math
import shutil
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path

from PIL import Image

from splatad_ns.drive.drive_json.writer import Json
from splatad_ns.sensors import Camera
from splatad_ns.simulation.bag.captures import Capture, capture_image, capture_sweep
from splatad_ns.simulation.bag.clock import TICK, Clock
from splatad_ns.simulation.bag.layout import layout_of
from splatad_ns.simulation.bag.lenses import nearest_ros_lens, ros_model
from splatad_ns.simulation.bag.messages import Message
from splatad_ns.simulation.bag.storage import write_bag
from splatad_ns.simulation.bag.world import Transforms, World
from splatad_ns.simulation.channels import Channel, channels
from splatad_ns.simulation.journal import Journal, fingerprint
from splatad_ns.simulation.label_files import write_coverage
from splatad_ns.simulation.recorder import Outputs, Progress, claim_output, warn_of_limits, write_frames
from splatad_ns.simulation.scenario import Scenario
from splatad_ns.simulation.simulator import Simulator

SPOOL_NAME = "unfinished-messages"


def record_bag(
    simulator: Simulator,
    scenario: Scenario,
    folder: Path,
    outputs: Outputs | None = None,
    tf: Transforms = "all",
    progress: Progress = lambda steps, total: steps,
    resumable: bool = False,
) -> list[str]:
    """As `record`, but the folder becomes a rosbag2. Returns the names of its sensors.

    It also warns of a lens, a name or a clock that ROS cannot take as it is.
    """
    outputs = outputs or Outputs()

    def write(channel: Channel, frame: int, draft: Path) -> Json:
        sensor, time = channel.sensor, channel.times[frame]
        render = capture_image if isinstance(sensor, Camera) else capture_sweep
        capture = render(edited, channel, time, outputs, layout, clock)
        return _spool(capture, f"{SPOOL_NAME}/{wanted.index(channel)}-{frame}", outputs.video, draft) | {
            "capture": {"file": layout.outlets[sensor.name].topic, "time": capture.stamp / 1e9},
            "coverage": edited.coverage(sensor, time, like=channel.like),
        }

    with claim_output(folder, resumable):
        edited = scenario.apply(simulator)
        wanted = [_with_ros_lens(channel) for channel in channels(scenario, edited, outputs.downscale)]
        layout, clock = layout_of(edited, [channel.sensor for channel in wanted]), Clock.of(edited, wanted)
        journal = Journal(folder, fingerprint(simulator.stage, scenario, ("mcap", outputs, tf)) if resumable else {})
        picture = (lambda frame: folder / frame["picture"]) if outputs.video else None
        frames = write_frames(wanted, journal, write, picture, progress)
        write_coverage(frames, folder, "topic")

        spooled = sorted((frame for own in frames.values() for frame in own), key=itemgetter("end"))
        world = World(edited, layout, clock, tf, outputs.labels).messages(frame["stamp"] for frame in spooled)
        messages = heapq.merge(world, _unspooled(spooled, folder), key=itemgetter(0))
        write_bag(messages, {"clock_shift_s": str(clock.shift)}, folder / SPOOL_NAME, folder)
        shutil.rmtree(folder / SPOOL_NAME)
        journal.finish()
    if clock.shift:
        warnings.warn(f"ROS has no time before 0, so the stamps are {clock.shift} s after the log's.", stacklevel=2)
    warn_of_limits(edited, wanted, frames)
    return list(frames)


def _with_ros_lens(channel: Channel) -> Channel:
    """An image must agree with its `CameraInfo`, so it is rendered through a lens that the message can describe."""
    camera = channel.sensor
    if not isinstance(camera, Camera) or ros_model(camera.distortion):
        return channel
    nearest, miss = nearest_ros_lens(camera)
    warnings.warn(
        f"CameraInfo cannot describe the lens of {camera.name}, so it is rendered through the nearest that it can. "
        f"That moves a point by up to {math.ceil(100 * miss) / 100:.2f} pixels, and does not show the vehicle's body.",
        stacklevel=2,
    )
    return replace(channel, sensor=nearest)


def _spool(capture: Capture, stem: str, for_video: bool, folder: Path) -> Json:
    """Writes a file for each message, and a picture for the video. Returns what is needed to find them again."""
    (folder / SPOOL_NAME).mkdir()
    entry: Json = {"stamp": capture.stamp, "end": capture.end, "messages": []}
    for number, (topic, content) in enumerate(capture.messages.items()):
        message, file = Message.of(topic, content), f"{stem}-{number}.cdr"
        (folder / file).write_bytes(message.data)
        entry["messages"].append([topic, message.kind, file])
    if for_video and capture.rgb is not None:
        entry["picture"] = f"{stem}.jpg"
        Image.fromarray(capture.rgb).save(folder / entry["picture"], quality=98, subsampling=0)
    return entry


def _unspooled(frames: Sequence[Json], folder: Path) -> Iterator[tuple[int, Message]]:
    """A capture is published at the first tick from its end on, by when the poses cover all of it. Its files are
    deleted as they go, so that the disk need not hold the bag twice."""
    for frame in frames:
        published = -(-frame["end"] // TICK) * TICK
        for topic, kind, file in frame["messages"]:
            yield published, Message(topic, kind, (folder / file).read_bytes())
            (folder / file).unlink()
