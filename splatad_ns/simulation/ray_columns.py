"""Which column of a file of rays is which, and in what unit."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

COLUMNS = ("azimuth_deg", "elevation_deg", "time")
"""The manual's names, which count before any other spelling."""

_ANGLE_UNITS = dict.fromkeys(("deg", "degrees", "°"), math.pi / 180) | dict.fromkeys(("rad", "radians"), 1.0)
_TIME_UNITS = dict.fromkeys(("", "s", "sec", "seconds"), 1.0) | {"ms": 1e-3, "us": 1e-6, "μs": 1e-6, "ns": 1e-9}
_TIME_NAMES = ("time", "times", "t", "dt", "timestamp", "offsettime", "timeoffset")
_SPELLINGS = (
    {name + unit: size for name in ("azimuth", "az") for unit, size in _ANGLE_UNITS.items()},
    {name + unit: size for name in ("elevation", "el") for unit, size in _ANGLE_UNITS.items()},
    {name + unit: size for name in _TIME_NAMES for unit, size in _TIME_UNITS.items()} | {"offsetns": 1e-9},
)
"""For each of `COLUMNS`: its names without spaces and signs, with the radians or the seconds to their unit."""
_NO_TIMES = re.compile(
    r"(ring|channel|laser|beam|line|row|column|col|ray|point)?(id|index|number)?|unnamed0|[xyz]"
    r"|(range|distance|height)m?|intensity|reflectivity|note|comment"
)


class Column(NamedTuple):
    place: int
    unit: float
    """In radians or seconds."""


def find_columns(names: Sequence[str]) -> list[Column]:
    """Finds the columns of the azimuth, the elevation and any time. Raises `ValueError` with the cause."""
    found = []
    for usual, spellings in zip(COLUMNS, _SPELLINGS, strict=True):
        places = [place for place, name in enumerate(names) if _bare(name) in spellings]
        places = [place for place in places if names[place].strip().lower() == usual] or places
        if len(places) > 1:
            raise ValueError(f"its columns '{names[places[0]]}' and '{names[places[1]]}' both stand for {usual}")
        if not places and usual != "time":
            kind = usual.removesuffix("_deg")
            raise ValueError(f"its first line, '{','.join(names)[:60]}', names neither {usual} nor {kind}_rad")
        found += [Column(place, spellings[_bare(names[place])]) for place in places]
    return found


def may_be_time(name: str) -> bool:
    """Whether a column of numbers that was not found could still be meant as the rays' times."""
    bare = _bare(name)
    return not (_NO_TIMES.fullmatch(bare) or any(bare in spellings for spellings in _SPELLINGS))


def _bare(name: str) -> str:
    return re.sub(r"[\s_\-./:()\[\]#]", "", name.casefold())
