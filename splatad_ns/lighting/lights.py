"""The kinds of light. They are also what a scenario file holds, so angles are in degrees and say so."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from jaxtyping import Float64
from pydantic import BeforeValidator, ConfigDict, Field, SerializerFunctionWrapHandler, model_serializer

from splatad_ns.drive.drive_json import schema
from splatad_ns.lighting.frustum import Vector, vector

EGO = "ego"
BEHIND = 165.0
"""The sun's default azimuth from the vehicle's heading: a little aside, so that shadows show beside their casters."""


def _grey(value: Any) -> Any:
    return (value,) * 3 if isinstance(value, str | int | float) else value


Amount = Annotated[float, Field(ge=0, le=1e6)]
Share = Annotated[float, Field(ge=0, le=1)]
Metres = Annotated[float, Field(ge=-1e6, le=1e6)]
Tilt = Annotated[float, Field(ge=-90, le=90)]
Spread = Annotated[float, Field(ge=1, le=170)]
Factor = Annotated[float, Field(ge=0, le=10)]
Colour = Annotated[tuple[Factor, Factor, Factor], BeforeValidator(_grey)]
"""Linear red, green and blue, or one number for all three."""


class Setting(schema.Entry):
    model_config = ConfigDict(frozen=True)

    def changed(self, **changes: Any) -> Self:
        """A copy with other values, which are validated."""
        return self.model_validate(dict(self) | changes)


class _Light(Setting):
    colour: Colour = (1.0, 1.0, 1.0)
    intensity: Amount = 1.0
    """At 1, a matt surface that faces the light looks as it was recorded. For a lamp that holds at 1 m."""
    shadows: bool = True
    fixed_to: schema.Name | None = None
    """`ego` or a track id, in whose frame the light is then given."""

    @model_serializer(mode="wrap")
    def _with_type(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A file needs it even where defaults are left out."""
        return {"type": vars(self)["type"], **dump(self)}


class Directional(_Light):
    """A light from infinitely far away, such as the sun."""

    type: Literal["directional"] = "directional"
    azimuth_deg: float | None = None
    """Where it comes from, to the left of the x axis. By default, from behind the vehicle as the drive starts."""
    elevation_deg: Tilt = 45.0

    @property
    def towards_light(self) -> Vector:
        return direction_of(BEHIND if self.azimuth_deg is None else self.azimuth_deg, self.elevation_deg)

    def behind(self, world_from_vehicle: Float64[np.ndarray, "4 4"]) -> Self:
        """A copy that shines from behind a vehicle at this pose."""
        return self.model_copy(update={"azimuth_deg": angles_of(world_from_vehicle[:3, 0])[0] + BEHIND})

    def carried(self, world_from_body: Float64[np.ndarray, "4 4"]) -> Self:
        """The light in the world's frame, given the pose of the body that it is fixed to."""
        azimuth, elevation = angles_of(world_from_body[:3, :3] @ self.towards_light)
        return self.model_copy(update={"azimuth_deg": azimuth, "elevation_deg": elevation, "fixed_to": None})


class _Lamp(_Light):
    position: tuple[Metres, Metres, Metres]
    intensity: Amount = 25.0
    range: Annotated[float, Field(gt=0, le=1000)] = 60.0
    """Metres at which it has faded out."""
    glare: Factor = 1.0
    """How brightly the lamp itself shows in the picture."""

    def carried(self, world_from_body: Float64[np.ndarray, "4 4"]) -> Self:
        """The lamp in the world's frame, given the pose of the body that it is fixed to."""
        position = vector(world_from_body[:3] @ (*self.position, 1))
        return self.model_copy(update={"position": position, "fixed_to": None})


class Point(_Lamp):
    type: Literal["point"] = "point"


class Spot(_Lamp):
    type: Literal["spot"] = "spot"
    yaw_deg: float = 0.0
    pitch_deg: Tilt = 0.0
    """Downwards."""
    width_deg: Spread = 60.0
    """Of the whole beam."""
    height_deg: Spread | None = None
    """By default, the beam is round."""
    softness: Share = 0.5
    """The share of the beam's radius over which it fades."""
    dipped: bool = False
    """Like a car's low beam: cut off above its axis, and fainter towards the road nearby."""

    @property
    def ahead(self) -> Vector:
        return direction_of(self.yaw_deg, -self.pitch_deg)

    @property
    def slopes(self) -> tuple[float, float]:
        """The beam's half width and half height, 1 m ahead."""
        across, upright = self.width_deg, self.height_deg or self.width_deg
        return math.tan(math.radians(across) / 2), math.tan(math.radians(upright) / 2)

    def carried(self, world_from_body: Float64[np.ndarray, "4 4"]) -> Self:
        """The spot in the world's frame, given the pose of the body that it is fixed to."""
        yaw, elevation = angles_of(world_from_body[:3, :3] @ self.ahead)
        return super().carried(world_from_body).model_copy(update={"yaw_deg": yaw, "pitch_deg": -elevation})


Lamp = Point | Spot
Light = Directional | Point | Spot


def angles_of(direction: Any) -> tuple[float, float]:
    """A direction's azimuth and elevation, in degrees."""
    x, y, z = direction
    return math.degrees(math.atan2(y, x)), math.degrees(math.atan2(z, math.hypot(x, y)))


def direction_of(azimuth_deg: float, elevation_deg: float) -> Vector:
    """The unit vector with this azimuth and this elevation."""
    around, up = math.radians(azimuth_deg), math.radians(elevation_deg)
    return math.cos(up) * math.cos(around), math.cos(up) * math.sin(around), math.sin(up)
