"""`Lighting`: all that decides how a picture is relit, and its presets."""

import sys
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from splatad_ns.errors import InputError
from splatad_ns.formats.validation import explain
from splatad_ns.lighting.lights import Amount, Colour, Directional, Factor, Light, Point, Setting, Share, Spot

MAX_LIGHTS = 256
NULLABLE = ("sky", "horizon", "sun", "street_lamps")
"""The keys for which a file's null takes the preset's value away."""

Normals = Literal["raw", "filtered", "learned"]
Headlights = Literal["none", "ego", "all"]
Depth = Literal["median", "expected"]
ToneMapping = Literal["clip", "reinhard", "filmic"]

PRESETS: dict[str, dict[str, Any]] = {
    "dusk": {
        "recorded": 0,
        "flatten": 0.1,
        "ambient": (0.13, 0.14, 0.22),
        "sky": (0.16, 0.17, 0.32),
        "horizon": (0.95, 0.45, 0.24),
        "sun": {"elevation_deg": 11, "colour": (1.0, 0.5, 0.22), "intensity": 1.2},
        "headlights": "all",
        "tone_mapping": "filmic",
    },
    "night": {
        "recorded": 0,
        "flatten": 0.2,
        "ambient": (0.012, 0.016, 0.028),
        "sky": (0.004, 0.006, 0.014),
        "horizon": (0.012, 0.014, 0.024),
        "headlights": "all",
        "street_lamps": {},
        "tone_mapping": "filmic",
    },
}


def _switch(value: Any) -> Any:
    """`true` stands for the defaults and `false` for nothing, in any of YAML's spellings."""
    word = str(value).strip().lower() if isinstance(value, str | bool) else ""
    return {} if word in ("true", "on", "yes") else None if word in ("false", "off", "no", "none") else value


def _which_headlights(value: Any) -> Any:
    switched = _switch(value)
    return "none" if switched is None else "all" if switched == {} else value


def _typed(light: Any) -> Any:
    kind = light.get("type") if isinstance(light, dict) else getattr(light, "type", None)
    if kind not in ("directional", "point", "spot"):
        raise ValueError("give a type, which is directional, point or spot")
    return light


def _listed(lights: Any) -> Any:
    return [lights] if isinstance(lights, dict | str) else lights


Switched = BeforeValidator(_switch)
AnyLight = Annotated[Directional | Point | Spot, Field(discriminator="type"), BeforeValidator(_typed)]


class StreetLamps(Setting):
    """A row of lamps along the recorded path."""

    spacing: Annotated[float, Field(ge=5, le=1000)] = 30.0
    height: Annotated[float, Field(ge=0.5, le=50)] = 6.5
    """Above the road."""
    left: Annotated[float, Field(ge=-50, le=50)] = -1.5
    colour: Colour = (1.0, 0.62, 0.28)
    intensity: Amount = 25.0


class Lighting(Setting):
    """How a picture is relit. `model_validate` also takes a preset's name, or a dict that changes its `preset`."""

    recorded: Factor = 1.0
    """How much of the recorded light stays. At 1 the lights add to it, and at 0 they replace it."""
    ambient: Colour = (0.0, 0.0, 0.0)
    sky: Colour | None = None
    """Multiplies the recorded sky. By default, `recorded` plus `ambient`."""
    horizon: Colour | None = None
    """The same at the horizon, if it differs."""
    sun: Annotated[Directional | None, Switched] = None
    headlights: Annotated[Headlights, BeforeValidator(_which_headlights)] = "none"
    street_lamps: Annotated[StreetLamps | None, Switched] = None
    lights: Annotated[tuple[AnyLight, ...], Field(max_length=MAX_LIGHTS), BeforeValidator(_listed)] = ()
    flatten: Share = 0.0
    """How far the recorded brightness is evened out before the new lights fall on it. It dims sunlit patches."""
    roughness: Annotated[float, Field(ge=0.05, le=1)] = 0.7
    specular: Share = 0.02
    """The share of light that surfaces mirror, head on."""
    exposure: Annotated[float, Field(ge=-20, le=20)] = 0.0
    """Stops."""
    tone_mapping: ToneMapping = "clip"
    normals: Normals = "filtered"
    depth: Depth = "median"

    @property
    def given_lights(self) -> tuple[Light, ...]:
        return (self.sun, *self.lights) if self.sun else self.lights

    @model_validator(mode="before")
    @classmethod
    def _from_preset(cls, given: Any) -> Any:
        given = {"preset": given} if isinstance(given, str) else given
        if not isinstance(given, dict) or "preset" not in given:
            return given
        if (preset := PRESETS.get(str(given["preset"]).strip().lower())) is None:
            raise ValueError(f"there is no preset '{given['preset']}'. The known ones are: {', '.join(PRESETS)}")
        merged = preset | {key: value for key, value in given.items() if key != "preset"}
        nested = [key for key in preset if isinstance(preset[key], dict) and isinstance(merged[key], dict)]
        return merged | {key: preset[key] | merged[key] for key in nested}


def checked(given: object) -> Lighting:
    """Validates a lighting in any of its forms. Raises `InputError` with the fault in one sentence."""
    try:
        return Lighting.model_validate(given)
    except ValidationError as error:
        raise InputError(f"lighting: {explain(error, sys.modules[__name__], 'keys with values')}") from error
