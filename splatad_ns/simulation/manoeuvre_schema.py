"""The keys of a manoeuvre, of the vehicle's speed and of its body. docs/manoeuvres.md describes them for users."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from splatad_ns.drive.drive_json.schema import Entry

KPH = 1 / 3.6
"""Metres a second."""
TOP_SPEED = 100.0
"""Metres a second."""
GRIP = 12.0
"""The most metres a second squared at which tyres brake or turn a car."""

Mps = Annotated[float, Field(ge=0, le=TOP_SPEED)]
Kph = Annotated[float, Field(ge=0, le=360)]
Gap = Annotated[float, Field(ge=0, le=1000)]
TimeGap = Annotated[float, Field(ge=0, le=60)]
Length = Annotated[float, Field(ge=0.1, le=30)]
Offset = Annotated[float, Field(ge=-30, le=30)]

SPEEDS = ("speed_mps", "speed_kph", "relative_speed_mps", "relative_speed_kph")
GAPS = ("gap", "headway", "ttc")


class Body(Entry):
    """The arguments of `Vehicle.of`."""

    length: Length | None = None
    width: Length | None = None
    wheelbase: Length | None = None
    front: Offset | None = None
    centre_line: Offset | None = None


class WithSpeed(Entry):
    speed_mps: Mps | None = None
    speed_kph: Kph | None = None

    @model_validator(mode="after")
    def _has_one_speed(self) -> Self:
        self.one_of(*SPEEDS)
        return self

    def one_of(self, *keys: str) -> str | None:
        """The one of these keys that is given, if any. Several are refused."""
        given = [key for key in keys if getattr(self, key, None) is not None]
        if len(given) > 1:
            raise ValueError(f"give {given[0]} or {given[1]}, but not both")
        return given[0] if given else None

    def in_mps(self, *keys: str) -> float | None:
        """In metres a second, the one of these speeds that is given, if any."""
        key = self.one_of(*keys)
        return None if key is None else getattr(self, key) * (KPH if key.endswith("_kph") else 1)


class Manoeuvre(WithSpeed):
    time: float | None = None
    """When the gap holds. By default, at the log's start."""
    gap: Gap | None = None
    headway: TimeGap | None = None
    ttc: TimeGap | None = None

    @model_validator(mode="after")
    def _has_one_gap(self) -> Self:
        if self.one_of(*GAPS) is None:
            raise ValueError("give gap in metres, or headway or ttc in seconds")
        return self


class Lead(Manoeuvre):
    relative_speed_mps: Annotated[float, Field(ge=-TOP_SPEED, le=TOP_SPEED)] | None = None
    relative_speed_kph: Annotated[float, Field(ge=-360, le=360)] | None = None
    left: Offset = 0.0
    deceleration: Annotated[float, Field(ge=0, le=GRIP)] = 0.0
    final_speed_mps: Mps | None = None
    final_speed_kph: Kph | None = None

    @model_validator(mode="after")
    def _brakes_to_its_final_speed(self) -> Self:
        if (key := self.one_of("final_speed_mps", "final_speed_kph")) and not self.deceleration:
            raise ValueError(f"{key} needs a deceleration above 0")
        return self


class CutIn(Lead):
    side: Literal["left", "right"]
    gap: Annotated[float, Field(ge=-100, le=1000)] | None = None
    lane_width: Annotated[float, Field(ge=0.5, le=30)] = 3.5
    duration: Annotated[float, Field(ge=0.1, le=60)] | None = None
    lateral_speed_mps: Annotated[float, Field(ge=0.01, le=20)] | None = None

    @model_validator(mode="after")
    def _has_one_pace(self) -> Self:
        self.one_of("duration", "lateral_speed_mps")
        return self


class Cross(Manoeuvre):
    side: Literal["left", "right"]
    time: float
    """When the gap and the overlap hold."""
    overlap_percent: Annotated[float, Field(ge=-1000, le=1000)] = 50.0

    @model_validator(mode="after")
    def _moves(self) -> Self:
        if self.one_of(*SPEEDS) is None:
            raise ValueError("give speed_kph or speed_mps")
        return self
