"""`DriveLog`: the one form in which the rest of the package sees a dataset."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from jaxtyping import Bool, UInt8

from splatad_ns.drive.provenance import Value
from splatad_ns.drive.ros_names import RosNames
from splatad_ns.errors import InputError
from splatad_ns.geometry import Pose, Trajectory, to_child
from splatad_ns.sensors import Camera, Lidar, Sweep


class LogError(InputError):
    """A log cannot be used. The message names the file, the cause and the cure."""


@dataclass(frozen=True, eq=False)
class ImageCapture:
    """One image, read when it is asked for."""

    sensor: Camera
    frame: int
    """Its number among this sensor's captures in the dataset."""
    time: float
    """When the middle of the image was exposed."""
    load: Callable[[], UInt8[np.ndarray, "H W 3"]]
    mask: Bool[np.ndarray, "H W"] | None = None
    """The pixels that show the scene, if not all do. The others are neither trained on nor scored."""
    original: "ImageCapture | None" = None
    """The image as it was recorded, if this one has been cropped or shrunk."""


@dataclass(frozen=True, eq=False)
class SweepCapture:
    """One sweep, read when it is asked for."""

    sensor: Lidar
    frame: int
    """Its number among this sensor's captures in the dataset."""
    time: float
    """The middle of the sweep."""
    load: Callable[[], Sweep]


Capture = ImageCapture | SweepCapture


@dataclass(frozen=True, eq=False)
class Track:
    """An annotated object. Its box frame is centred on the box, with x forward, y left and z up."""

    id: str
    """The dataset's own name for it."""
    label: str
    size: tuple[float, float, float]
    """Length, width and height."""
    trajectory: Trajectory
    """The object exists from the first of these times to the last."""
    deformable: bool = False


@dataclass(frozen=True)
class Origin:
    """What was subtracted from the dataset's own times and positions. The axes are the dataset's, with z up."""

    time_ns: int = 0
    position: tuple[float, float, float] = (0.0, 0.0, 0.0)


@dataclass(frozen=True, eq=False)
class DriveLog:
    """A drive, in metres and seconds from `origin`. Captures are ordered by sensor, then by time."""

    name: str
    ego: Trajectory
    """The vehicle's frame has x forward, y left and z up."""
    cameras: tuple[Camera, ...]
    lidars: tuple[Lidar, ...]
    images: tuple[ImageCapture, ...]
    sweeps: tuple[SweepCapture, ...]
    tracks: tuple[Track, ...] = ()
    origin: Origin = field(default_factory=Origin)
    lidar_values: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    """By the name of each lidar that the log does not describe in full: how it was read, and on what grounds."""
    found_masks: tuple[str, ...] = ()
    """The cameras that came without a mask, and in whose images the vehicle's body was found and masked."""
    ros_names: RosNames | None = None
    """If the log is a bag."""
    camera_offsets: Mapping[str, Trajectory] = field(default_factory=dict)
    """By the name of each camera whose images have poses of their own: those, in the frame that its extrinsics give."""

    @classmethod
    def of(cls, name: str, ego: Trajectory, captures: list[Capture], tracks: Iterable[Track], origin: Origin) -> Self:
        """The log of these captures, with the sensors that made them."""
        images = tuple(capture for capture in captures if isinstance(capture, ImageCapture))
        sweeps = tuple(capture for capture in captures if isinstance(capture, SweepCapture))
        cameras = tuple(dict.fromkeys(image.sensor for image in images))
        lidars = tuple(dict.fromkeys(sweep.sensor for sweep in sweeps))
        return cls(name, ego, cameras, lidars, images, sweeps, tuple(tracks), origin)

    @property
    def captures(self) -> tuple[Capture, ...]:
        return (*self.images, *self.sweeps)

    @property
    def sensors(self) -> tuple[Camera | Lidar, ...]:
        return (*self.cameras, *self.lidars)

    @property
    def is_posed_by_lidar(self) -> bool:
        """Whether the poses were measured from the sweeps, and so have been registered with all of them already."""
        return any(value.key == "poses" for values in self.lidar_values.values() for value in values)

    @property
    def span(self) -> tuple[float, float]:
        """The times of the first and the last capture."""
        times = [float(capture.time) for capture in self.captures]
        return min(times), max(times)

    def ego_from_sensor(self, capture: Capture) -> Pose:
        """The extrinsics of a capture's sensor, moved to the capture's own pose if it has one."""
        extrinsics, offsets = capture.sensor.ego_from_sensor, self.camera_offsets.get(capture.sensor.name)
        return extrinsics @ offsets.held_at(capture.time) if offsets else extrinsics

    def world_from_sensor(self, capture: Capture) -> Pose:
        """The pose of a capture's sensor at the middle of its exposure or sweep."""
        return self.ego.at(capture.time) @ self.ego_from_sensor(capture)

    def pixels_of(self, points: np.ndarray, image: ImageCapture) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """Which world points fall in an image's usable part, and the rows and columns of those."""
        u, v, seen = image.sensor.project(to_child(self.world_from_sensor(image), points))
        if image.mask is not None:
            seen[seen] = image.mask[v[seen].astype(int), u[seen].astype(int)]
        return seen, (v[seen].astype(int), u[seen].astype(int))
