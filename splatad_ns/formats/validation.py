"""Puts what pydantic finds wrong with a user's file into one sentence."""

import difflib
import json
from types import ModuleType
from typing import Any

from pydantic import ValidationError


def explain(failure: ValidationError, schema: ModuleType | None = None, mapping: str = "an object, in braces") -> str:
    """Words the first fault of a validation. The keys of the models in `schema` are offered for a misspelt one."""
    # A misspelt key is also a missing one, and is the better one to name.
    error: Any = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    steps = list(error["loc"])
    if "time" in steps[:-1]:  # pydantic names the member of a union too
        steps, error["msg"] = steps[: steps.index("time") + 1], "Input should be a finite number"
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).lstrip(".")
    match error["type"]:
        case "extra_forbidden":
            models = vars(schema).values() if schema else ()
            keys = {key for model in models for key in getattr(model, "__pydantic_fields__", ())}
            near = difflib.get_close_matches(steps[-1].lower(), keys - {steps[-1]}, n=1)
            return f"{place} is not a known key." + (f" Did you mean {near[0]}?" if near else "")
        case "missing":
            return f"{place} is missing."
        case "value_error":
            return f"{place}{': ' if place else ''}{error['ctx']['error']}."
        case "model_type":
            return f"{place or 'the whole file'} should be {mapping}."
    given = error["input"]
    shown = "" if isinstance(given, list | tuple | dict) else f" is {json.dumps(given, default=str)[:40]}"
    return f"{place}{shown}: {error['msg'][0].lower()}{error['msg'][1:]}."
