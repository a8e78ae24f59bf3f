"""Which recorded sensor a scenario's entry starts from."""

import difflib
import re
from collections.abc import Sequence

from splatad_ns.errors import SimulationError
from splatad_ns.simulation.scenario_schema import SensorEntry

SIDES = ("left", "right", "rear", "back")
SIMILARITY = 0.8
"""Of two names, from which one is taken for a misspelling of the other."""


def base_name(entry: SensorEntry, recorded: Sequence[str], kind: str) -> str:
    """The name of the recorded sensor that an entry starts from: that under `like`, or its own. A new sensor starts
    from the first, unless its name says that another is meant. One that changes nothing is no new sensor, and
    its name is returned for the caller to refuse."""
    if entry.like or entry.name in recorded or entry.model_fields_set <= {"name", "rate"}:
        return entry.like or entry.name
    if not _may_be_first(entry, recorded):
        raise SimulationError(
            f"There is no {kind} '{entry.name}'. The known ones are: {', '.join(recorded)}. Give one of those names, "
            f"or add like: with the one that a new {kind} starts from."
        )
    return recorded[0]


def _may_be_first(entry: SensorEntry, recorded: Sequence[str]) -> bool:
    name, first, *others = (re.sub(r"[\W_]", "", each.casefold()) for each in (entry.name, *recorded))
    if name == first:
        return True
    if name in others:
        return False
    if entry.ego_from_sensor or entry.position or (entry.yaw_deg, entry.pitch_deg, entry.roll_deg) != (None,) * 3:
        return True  # it has a place of its own
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", entry.name).casefold())
    names_another_side = any(side in words and side not in first for side in SIDES)
    is_numbered_like_another = name.rstrip("0123456789") in [other.rstrip("0123456789") for other in others]
    return not (
        names_another_side or is_numbered_like_another or difflib.get_close_matches(name, others, 1, SIMILARITY)
    )
