"""What a `drive.json` may hold. The field docstrings become the descriptions in its JSON Schema."""

import math
from collections import Counter
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from splatad_ns.drive.beams import MAX_RINGS
from splatad_ns.drive.box_times import BoxDating
from splatad_ns.drive.limits import MAX_FRAMES, MAX_POSITION, MAX_RANGE
from splatad_ns.sensors import Readout, distortion

LONGEST_NAME = 80
SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
SPIN_KEYS = ("elevations_deg", "heights", "azimuth_step_deg", "clockwise", "start_azimuth_deg")
"""Only a lidar that spins has these."""

TimeUnit = Literal["s", "ms", "us", "ns"]
Moment = Literal["start", "middle", "end"]
Time = Annotated[int | float, Field(gt=-1e19, lt=1e19)]
Name = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
Positive = Annotated[float, Field(gt=0)]
Extent = Annotated[float, Field(ge=0)]
Elevation = Annotated[float, Field(gt=-90, lt=90)]
Vector = tuple[float, float, float]
Four = tuple[float, float, float, float]


class Entry(BaseModel):
    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )


class Pose(Entry):
    """A rigid transform: a position with one of the quaternions, or a matrix."""

    position: Vector | None = None
    """Metres."""
    quaternion_wxyz: Four | None = None
    quaternion_xyzw: Four | None = None
    matrix: Annotated[list[Four], Field(min_length=3, max_length=4)] | None = None
    """Row by row, with the position in the last column. The row 0, 0, 0, 1 may be left out."""

    @model_validator(mode="after")
    def _is_rigid(self) -> Self:
        rotations = [each for each in (self.quaternion_wxyz, self.quaternion_xyzw, self.matrix) if each]
        if len(rotations) != 1 or (self.position is None) == (self.matrix is None):
            raise ValueError("give position with quaternion_wxyz or quaternion_xyzw, or give matrix alone")
        if np.abs(self.position or self.matrix or 0).max() > MAX_POSITION:
            raise ValueError(f"it has a value over {MAX_POSITION:g}")
        if self.matrix is None:
            if abs((length := np.linalg.norm(rotations[0])) - 1) > 0.01:
                raise ValueError(f"the quaternion has the length {length:.3g} in place of 1")
        elif self.matrix[3:] not in ([], [(0, 0, 0, 1)]):
            raise ValueError("the matrix does not end with the row 0, 0, 0, 1, so it may be transposed")
        elif np.abs((rotation := np.array(self.matrix)[:3, :3]) @ rotation.T - np.eye(3)).max() > 0.01:
            raise ValueError("the first three columns of the matrix are not a rotation")
        elif np.linalg.det(rotation) < 0:
            raise ValueError("the matrix mirrors: two axes are swapped, or one is negated")
        return self


class DatedPose(Pose):
    """A pose in the world, whose z points up."""

    time: Time


class Capture(Entry):
    """One image or sweep."""

    file: Annotated[str, Field(min_length=1)]
    """From the folder of drive.json. If the file is missing, the frame is left out."""
    time: Time
    frame: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    """Its number. By default, its place in the order of time, from 0."""


class ImageEntry(Capture):
    """One image."""

    pose: Pose | None = None
    """The camera's own in the world, at the image's middle line. By default it is the vehicle's, with the camera's
    extrinsics."""


class SweepEntry(Capture):
    """One revolution or scan of a lidar: a .ply, .pcd, .las, .laz, .npy or .bin file."""

    dropped: str | None = None
    """A cloud with a point on each ray that did not return, in the sensor's frame, with ring and time. By default,
    dropped rays are found in the gaps between the returns."""


class Distortion(Entry):
    """A lens model."""

    model: distortion.Model
    coefficients: list[float]
    """pinhole: OpenCV's k1, k2, p1, p2, then k3, k4 to k6, s1 to s4 and the two tilts if there are any. fisheye:
    OpenCV's k1 to k4. ftheta and ftheta-backward: the six of NVIDIA's polynomial, then c, d and e if there are any.
    mei: xi, k1, k2, then p1 and p2 if there are any."""
    max_angle_deg: Annotated[float, Field(gt=0, le=180)] | None = None
    """From the axis to the rim of the image circle, if the lens has one."""

    @model_validator(mode="after")
    def _is_a_lens(self) -> Self:
        self.made()
        return self

    def made(self) -> distortion.Distortion:
        """The model, as a `Camera` takes it."""
        max_angle = self.max_angle_deg and math.radians(self.max_angle_deg)
        return distortion.Distortion(self.model, tuple(self.coefficients), max_angle)


class CameraEntry(Entry):
    """A camera with x right, y down and z forward. As in OpenCV, the first pixel's centre is at (0, 0)."""

    name: Name
    ego_from_sensor: Pose
    width: Annotated[int, Field(ge=2, le=16384)]
    height: Annotated[int, Field(ge=2, le=16384)]
    fx: Positive
    fy: Positive
    cx: float
    cy: float
    distortion: Distortion | None = None
    mask: str | Literal[False] | None = None
    """An image of the same size: white where the scene shows, and black on the vehicle. false masks nothing. By default
    the vehicle is looked for in the images."""
    readout_time: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """Seconds that a rolling shutter takes from one edge to the other."""
    readout_direction: Readout = "top_to_bottom"
    images: Annotated[list[ImageEntry], Field(max_length=MAX_FRAMES)]
    """An image's time is that of its middle line."""

    @field_validator("mask", mode="before")
    @classmethod
    def _is_a_file_or_false(cls, mask: object) -> object:
        if not (mask is None or mask is False or isinstance(mask, str)):
            raise ValueError("give a file's name, or false to mask nothing, or leave it out to have the vehicle found")
        return mask


class LidarEntry(Entry):
    """A lidar. What is left out is measured from the sweeps, or else assumed."""

    name: Name
    ego_from_sensor: Pose
    spins: bool | None = None
    """Whether it spins about its z axis. One that does not, such as a solid-state unit, is read as a list of rays."""
    rays: Annotated[str, Field(min_length=1)] | None = None
    """A CSV file with the scan pattern of a lidar that does not spin: azimuth_deg, elevation_deg, and the time in
    seconds from the middle of the sweep."""
    points_in: Literal["sensor", "ego", "world"] = "sensor"
    """The frame of the stored points."""
    compensated: bool | None = None
    """Whether the points are deskewed: the vehicle's motion is taken out, so that all are as seen at one moment."""
    compensated_to: Moment | Literal["time"] | None = None
    """That moment: the sweep's time, or a moment of its revolution."""
    time_marks: Moment | None = None
    """The moment of a revolution that a sweep's time is."""
    point_times: Literal["offset", "absolute"] | None = None
    """Whether the points' own times count from the sweep's time, or are on the drive's clock."""
    point_time_unit: TimeUnit | None = None
    columns: list[str] | None = None
    """The names of the columns of .bin and plain .npy files. By default x, y, z and intensity."""
    intensity_column: Name | None = None
    """The column that holds the intensities. By default reflectivity, or else intensity."""
    intensity_scale: Positive | None = None
    """The intensity that counts as 1."""
    ego_extent: tuple[Extent, Extent, Extent] | None = None
    """Returns within so many metres along the sensor's x, y and z hit the vehicle, and are left out."""
    elevations_deg: Annotated[list[Elevation], Field(min_length=1, max_length=MAX_RINGS)] | None = None
    """By ring."""
    heights: list[float] | None = None
    """Metres up the z axis at which each ring's beam leaves. They go with elevations_deg, and are 0 by default."""
    azimuth_step_deg: Annotated[float, Field(ge=0.01, le=360)] | None = None
    """Between two firings of a ring."""
    period: Annotated[float, Field(gt=0, le=1)] | None = None
    """Seconds per revolution or scan."""
    clockwise: bool | None = None
    """Whether the azimuth, atan2(y, x), falls with time."""
    start_azimuth_deg: float | None = None
    """Where each sweep begins. Only points without times of their own need it."""
    divergence: tuple[Positive, Positive] = (3e-3, 1.5e-3)
    """Horizontal and vertical beam divergence in radians."""
    max_range: Positive | None = None
    """Metres beyond which it reports nothing."""
    sweeps: Annotated[list[SweepEntry], Field(max_length=MAX_FRAMES)]

    @property
    def stated_spin(self) -> bool | None:
        """Whether it spins, if any key tells."""
        if self.spins is not None:
            return self.spins
        return False if self.rays else any(getattr(self, key) is not None for key in SPIN_KEYS) or None

    @model_validator(mode="after")
    def _has_the_keys_of_its_kind(self) -> Self:
        if self.spins and self.rays:
            raise ValueError("rays is only for a lidar that does not spin")
        if self.stated_spin is False and (keys := [key for key in SPIN_KEYS if getattr(self, key) is not None]):
            raise ValueError(f"a lidar that does not spin has no {' and no '.join(keys)}")
        return self

    @model_validator(mode="after")
    def _has_a_height_per_ring(self) -> Self:
        if self.heights is not None and len(self.heights) != len(self.elevations_deg or ()):
            raise ValueError("heights must be as many as elevations_deg")
        if any(abs(height) > MAX_RANGE for height in self.heights or ()):
            raise ValueError(f"heights must be within {MAX_RANGE:,.0f} m")
        return self

    @model_validator(mode="after")
    def _has_a_moment_only_if_compensated(self) -> Self:
        if self.compensated_to and (self.compensated is False or self.points_in == "world"):
            raise ValueError("compensated_to is only for compensated points in the sensor's or the vehicle's frame")
        return self


class TrackEntry(Entry):
    """A labelled object. Its frame is centred on its box, with x forward, y left and z up."""

    id: Name
    label: str = "object"
    size: tuple[Positive, Positive, Positive]
    """Length, width and height in metres."""
    deformable: bool = False
    """Whether it changes shape, as a pedestrian does."""
    poses: Annotated[list[DatedPose], Field(min_length=1)]


class OriginEntry(Entry):
    """What has been subtracted from all times and world positions."""

    time_ns: int = 0
    position: Vector = (0.0, 0.0, 0.0)


class DriveEntry(Entry):
    """A recorded drive for splatad-ns."""

    model_config = ConfigDict(title="drive.json")

    json_schema: Annotated[str | None, Field(alias="$schema")] = None
    """For editors."""
    version: Literal[1]
    """Of the format."""
    name: Name | None = None
    """By default, the folder's."""
    time_unit: TimeUnit = "s"
    """Of every key named time. Whole numbers keep all their digits."""
    origin: OriginEntry | None = None
    """By default, the first pose's time and position are subtracted."""
    poses: list[DatedPose] = []
    """The vehicle's, at any rate. Its frame has x forward, y left and z up. Without any, they follow from the images'
    own poses, or else from the first lidar's sweeps."""
    cameras: list[CameraEntry] = []
    lidars: list[LidarEntry] = []
    tracks: list[TrackEntry] = []
    boxes_dated_by: BoxDating | None = None
    """What the times of the tracks' poses are: when the object was there; or the time of the sweep that the box was
    drawn around, whose points were compensated or raw. By default, whichever puts most points in the boxes."""

    @model_validator(mode="after")
    def _has_unique_names(self) -> Self:
        sensors = [camera.name for camera in self.cameras] + [lidar.name for lidar in self.lidars]
        for kind, names in (("sensors are named", sensors), ("tracks have the id", [t.id for t in self.tracks])):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"two {kind} '{repeated[0]}'")
        return self
