"""What a scenario holds under `terrain`."""

import sys
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from splatad_ns.errors import TerrainError
from splatad_ns.formats.validation import explain
from splatad_ns.lighting.lights import Metres, Setting
from splatad_ns.terrain.placed import BREEZE, VIEW_DISTANCE

Speed = Annotated[float, Field(ge=-100, le=100)]


class TerrainSettings(Setting):
    """Which terrain surrounds a drive, and where the drive lies in it. A string alone stands for `file`."""

    file: Annotated[str, Field(min_length=1)]
    position: tuple[Metres, Metres] | None = None
    """Of the scene's origin, east and north of the terrain's middle."""
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    longitude: Annotated[float, Field(ge=-180, le=360)] | None = None
    """Of the scene's origin, in degrees of WGS 84."""
    log_crs: Annotated[str, Field(min_length=1)] | None = None
    """The projection that the log's own coordinates are in."""
    yaw_deg: float = 0.0
    """Turns the scene to the left about its origin."""
    height: Metres | None = None
    """Of the scene's origin, in the scan's heights. By default, that which puts the road on the ground."""
    refine: bool = True
    """Whether to correct all this against the log's lidar."""
    wind: tuple[Speed, Speed] = BREEZE
    """Metres per second, east and north."""
    view_distance: Annotated[float, Field(ge=1, le=1e5)] = VIEW_DISTANCE

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"file": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("give both latitude and longitude")
        if sum(each is not None for each in (self.position, self.latitude, self.log_crs)) > 1:
            raise ValueError("give only one of position, latitude with longitude, and log_crs")
        return self


def checked(given: object) -> TerrainSettings:
    """Validates a scenario's `terrain`. Raises `TerrainError` with the fault in one sentence."""
    try:
        return TerrainSettings.model_validate(given)
    except ValidationError as error:
        raise TerrainError(f"terrain: {explain(error, sys.modules[__name__], 'keys with values')}") from error
