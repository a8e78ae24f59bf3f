"""What a scene keeps of its drive: everything but the images and the sweeps."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.drive.log import DriveLog, Origin, Track
from splatad_ns.drive.ros_names import RosNames
from splatad_ns.drive.tracks import extend, moving_tracks, parked_tracks
from splatad_ns.geometry import Trajectory
from splatad_ns.scene.originals import Original
from splatad_ns.sensors import Camera, Lidar
from splatad_ns.sensors.sensor import Sensor

TRACK_MARGIN = 1.0
"""Seconds that an actor exists beyond its labels, which often end while a sensor still sees it."""


class Capture(NamedTuple):
    sensor: str
    frame: int
    time: float


@dataclass(frozen=True, eq=False)
class Recording:
    name: str
    origin: Origin
    span: tuple[float, float]
    """The times of the drive's first and last capture, held-out ones included."""
    ego: Trajectory
    cameras: tuple[Camera, ...]
    lidars: tuple[Lidar, ...]
    actors: tuple[Track, ...]
    """The tracks that move. The others are part of the static world."""
    captures: tuple[Capture, ...]
    """Those that the scene is trained on."""
    parked: tuple[Track, ...] = ()
    """The tracks that stand still."""
    originals: tuple[Original, ...] = ()
    """One for each of `cameras`, which have the size at which they are trained. Older scenes have none."""
    ros_names: RosNames | None = None
    """If the drive was a bag."""
    camera_offsets: dict[str, Trajectory] = field(default_factory=dict)
    """As in `DriveLog`."""

    @staticmethod
    def of(log: DriveLog, span: tuple[float, float]) -> "Recording":
        """Keeps the training part of a log, and the whole log's `span`."""
        captures = [Capture(c.sensor.name, int(c.frame), float(c.time)) for c in log.captures]
        actors = tuple(extend(track, TRACK_MARGIN) for track in moving_tracks(log))
        parked = parked_tracks(log, (span[0] - TRACK_MARGIN, span[1] + TRACK_MARGIN))
        originals = tuple(Original.of(each, [i for i in log.images if i.sensor is each]) for each in log.cameras)
        rig = log.ego, log.cameras, log.lidars
        offsets = {each.name: own for each in log.cameras if (own := log.camera_offsets.get(each.name))}
        return Recording(
            log.name, log.origin, span, *rig, actors, tuple(captures), parked, originals, log.ros_names, offsets
        )

    @property
    def sensors(self) -> tuple[Camera | Lidar, ...]:
        return (*self.cameras, *self.lidars)

    def distances_from_path(self, points: Float[Tensor, "N 3"], spacing: float) -> Float[Tensor, " N"]:
        """Each point's metres from the nearest of the vehicle's places, which are taken `spacing` metres apart."""
        path = self.ego.at(np.linspace(*self.span, 1000))[:, :3, 3]
        travelled = np.append(0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum())
        places = torch.from_numpy(path[np.unique(travelled // spacing, return_index=True)[1]]).to(points)
        return torch.cat([torch.cdist(part, places).amin(dim=1) for part in points.split(2**16)])

    def times_of(self, sensor: Sensor) -> list[float]:
        """The times of a sensor's training captures."""
        return [capture.time for capture in self.captures if capture.sensor == sensor.name]
