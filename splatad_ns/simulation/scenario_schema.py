"""What a scenario file may hold. docs/scenarios.md describes it for users."""

import math
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from splatad_ns.drive.beams import MAX_RINGS
from splatad_ns.drive.drive_json import schema
from splatad_ns.drive.drive_json.schema import Name, Positive
from splatad_ns.lighting.settings import Lighting, Switched
from splatad_ns.sensors import DistortedLens, Lens, Pinhole, Readout
from splatad_ns.simulation.manoeuvre_schema import Body, Cross, CutIn, Lead, Manoeuvre, WithSpeed
from splatad_ns.terrain.georeference.settings import TerrainSettings

FORMAT_VERSION = 4
"""2 added `lighting`, 3 `terrain`, and 4 manoeuvres, grids and lenses. A scenario is saved as the oldest that has its
keys, for older releases."""
MANOEUVRES = ("cut_in", "lead", "cross")
MAX_ACTORS, MAX_POSES, MAX_SENSORS = 500, 20_000, 64

Metres = Annotated[float, Field(ge=-1e6, le=1e6)]
Seconds = Annotated[float, Field(ge=-1e6, le=1e6)]
FileName = Annotated[str, Field(min_length=1)]
Side = Annotated[int, Field(ge=2, le=16384)]


class Shift(schema.Entry):
    """In the body's own frame."""

    time: Seconds | None = None
    forward: Metres = 0.0
    left: Metres = 0.0
    up: Metres = 0.0
    yaw_deg: float = 0.0


class Angles(schema.Entry):
    yaw_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None


class Waypoint(Angles):
    """In the scene's frame."""

    time: Seconds = 0.0
    position: tuple[Metres, Metres, Metres]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, dict) else value


def _in_order(entries: list[Any]) -> list[Any]:
    times = [entry.time for entry in entries]
    if len(times) > 1 and (None in times or any(later - earlier < 1e-9 for earlier, later in pairwise(times))):
        raise ValueError("each of several entries needs a time, and the times must rise")
    return entries


class Route(schema.Entry):
    poses: Annotated[
        list[Waypoint], Field(max_length=MAX_POSES), BeforeValidator(_listed), AfterValidator(_in_order)
    ] = []
    shift: Annotated[list[Shift], Field(max_length=MAX_POSES), BeforeValidator(_listed), AfterValidator(_in_order)] = []


class Ego(Route, WithSpeed):
    vehicle: Body = Body()

    @property
    def retimed(self) -> bool:
        return self.speed_mps is not None or self.speed_kph is not None


class ActorEdit(Route):
    id: Name
    remove: bool = False
    copy_of: Name | None = None
    copy_of_best: Name | None = None
    scene: FileName | None = None
    cut_in: CutIn | None = None
    lead: Lead | None = None
    cross: Cross | None = None
    delay: Seconds = 0.0
    speed: Annotated[float, Field(ge=0, le=100)] = 1.0

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.remove and self.model_dump(exclude_defaults=True).keys() != {"id", "remove"}:
            raise ValueError("an actor that is removed takes no other edit")
        if self.copy_of and self.copy_of_best:
            raise ValueError("give copy_of or copy_of_best, but not both")
        if self.scene and not (self.copy_of or self.copy_of_best):
            raise ValueError("scene needs copy_of, the track id in that scene, or copy_of_best")
        given = [key for key in MANOEUVRES if getattr(self, key)]
        others = [
            key for key in ("poses", "delay", "speed") if getattr(self, key) != ActorEdit.model_fields[key].default
        ]
        if given and (both := given + others)[1:]:
            raise ValueError(f"{both[0]} gives the actor its path, time and speed, so leave out {both[1]}")
        return self

    @property
    def manoeuvre(self) -> tuple[str, Manoeuvre] | None:
        """With its key."""
        return next(((key, getattr(self, key)) for key in MANOEUVRES if getattr(self, key)), None)


class SensorEntry(Angles):
    name: Name
    like: Name | None = None
    position: tuple[Metres, Metres, Metres] | None = None
    ego_from_sensor: schema.Pose | None = None

    @model_validator(mode="after")
    def _has_one_mounting(self) -> Self:
        if self.ego_from_sensor and {self.position, self.yaw_deg, self.pitch_deg, self.roll_deg} != {None}:
            raise ValueError("give ego_from_sensor, or position and angles, but not both")
        return self


def _lens_or_false(value: Any) -> Any:
    """A file's `false` is text. A lens is validated here, so that its faults are named without the union's members."""
    if str(value).lower() in ("false", "off", "no"):
        return False
    return None if value is None else schema.Distortion.model_validate(value)


class CameraEntry(SensorEntry):
    width: Side | None = None
    height: Side | None = None
    fov_deg: Annotated[float, Field(gt=0, lt=360)] | None = None
    fx: Positive | None = None
    fy: Positive | None = None
    cx: float | None = None
    cy: float | None = None
    distortion: Annotated[schema.Distortion | Literal[False] | None, BeforeValidator(_lens_or_false)] = None
    readout_time: Annotated[float, Field(ge=0, le=0.5)] | None = None
    readout_direction: Readout | None = None
    rate: Annotated[float, Field(ge=0.01, le=1000)] | None = None

    @model_validator(mode="after")
    def _has_one_lens(self) -> Self:
        if self.fov_deg and (self.fx or self.fy):
            raise ValueError("give fov_deg, or fx and fy, but not both")
        if self.fov_deg and self.distortion:
            DistortedLens.spanning(2, 2, math.radians(self.fov_deg), self.distortion.made())
        elif self.fov_deg and self.fov_deg >= 180:
            raise ValueError("a pinhole's fov_deg must be under 180. For more, give a fisheye as distortion")
        return self

    def lens(self, base: Lens) -> Lens:
        """The lens that this entry makes of a recorded one. A new size keeps the field of view from left to right, and
        a new field of view or focal length makes it a pinhole, unless it comes with a distortion."""
        width = self.width or max(round((self.height or base.height) * base.width / base.height), 2)
        height = self.height or max(round(width * base.height / base.width), 2)
        distortion = self.distortion.made() if self.distortion else None
        lens: Lens
        if self.fov_deg:
            across = width, height, math.radians(self.fov_deg)
            lens = DistortedLens.spanning(*across, distortion) if distortion else Pinhole.spanning(*across)
        elif focal := self.fx or self.fy:
            lens = Lens.of(width, height, focal, self.fy or focal, width / 2, height / 2, distortion)
        else:
            lens = replace(base.resized(width, height), fy=base.fy * width / base.width)
            lens = lens if self.distortion is None else lens.with_distortion(distortion)
        centre = self.model_dump(include={"cx", "cy"}, exclude_none=True)
        return replace(lens, **{name: value + 0.5 for name, value in centre.items()})


class LidarEntry(SensorEntry):
    model: Name | None = None
    elevations_deg: (
        Annotated[list[Annotated[float, Field(gt=-90, lt=90)]], Field(min_length=1, max_length=MAX_RINGS)] | None
    ) = None
    heights: list[Metres] | None = None
    rays: FileName | None = None
    azimuth_step_deg: Annotated[float, Field(ge=0.01, le=360)] | None = None
    period: Annotated[float, Field(ge=0.001, le=1)] | None = None
    clockwise: bool | None = None
    divergence: tuple[Positive, Positive] | None = None
    max_range: Positive | None = None

    @model_validator(mode="after")
    def _has_one_pattern(self) -> Self:
        if sum(each is not None for each in (self.model, self.elevations_deg, self.rays)) > 1:
            raise ValueError("give only one of model, elevations_deg and rays")
        if self.heights is not None and len(self.heights) != len(self.elevations_deg or ()):
            raise ValueError("heights must be as many as elevations_deg")
        if self.rays and (self.azimuth_step_deg, self.clockwise) != (None, None):
            raise ValueError("a list of rays has no azimuth_step_deg and no clockwise")
        return self


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


class ScenarioEntry(schema.Entry):
    version: Annotated[int, Field(ge=1)] = 1
    start: Seconds | None = None
    end: Seconds | None = None
    ego: Ego = Ego()
    actors: Annotated[list[ActorEdit], Field(max_length=MAX_ACTORS)] = []
    cameras: Annotated[list[Annotated[CameraEntry, BeforeValidator(_named)]], Field(max_length=MAX_SENSORS)] | None = (
        None
    )
    lidars: Annotated[list[Annotated[LidarEntry, BeforeValidator(_named)]], Field(max_length=MAX_SENSORS)] | None = None
    lighting: Annotated[Lighting | None, Switched] = None
    terrain: TerrainSettings | None = None

    @model_validator(mode="after")
    def _has_unique_names(self) -> Self:
        names = Counter(sensor.name.casefold() for sensor in (*(self.cameras or ()), *(self.lidars or ())))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise ValueError(f"two sensors are named '{repeated[0]}'")
        return self

    @property
    def lowest_version(self) -> int:
        """The oldest format that has all the keys in use."""
        if (
            self.ego != Ego(poses=self.ego.poses, shift=self.ego.shift)
            or any(edit.manoeuvre or edit.copy_of_best for edit in self.actors)
            or any(camera.distortion is not None for camera in self.cameras or ())
        ):
            return 4
        return 3 if self.terrain else 2 if self.lighting else 1
