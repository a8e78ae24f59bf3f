"""What a job's folder remembers: with which settings and files each step began, whether it ended, and the scores."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, StrictBool, StrictStr
from pydantic.dataclasses import dataclass

from splatad_ns.errors import BatchError
from splatad_ns.formats.outputs import write_whole
from splatad_ns.formats.versions import Format

FORMAT = Format("record", 1, BatchError)

Scores = dict[str, dict[str, float]]
"""By protocol and metric."""


@dataclass(frozen=True)
class Record:
    settings: tuple[StrictStr, ...]
    finished: StrictBool
    seconds: Annotated[float, Field(strict=True, allow_inf_nan=False)] | None
    """Unknown for a step that was resumed."""
    digests: dict[str, str] | None = None
    """Of the files and folders that it read, by path. A record may lack them."""

    def save(self, folder: Path, step: str) -> None:
        """Writes the record of a step into a job's folder, at one stroke."""
        write_whole(folder / f"{step}.json", json.dumps({"version": FORMAT.version} | asdict(self), indent=2) + "\n")

    @staticmethod
    def load(folder: Path, step: str) -> "Record | None":
        """Reads the record of a step, if the step was ever begun."""
        if not (path := folder / f"{step}.json").is_file():
            return None
        try:
            content = json.loads(path.read_bytes())
            FORMAT.upgrade(path, content.pop("version"))
            return Record(**content)
        except BatchError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise BatchError(f"{path} is damaged. Remove its folder to run the job again.") from error


def read_evaluation(path: Path) -> tuple[Scores, tuple[str, ...]]:
    """The means and the notes that `splatad evaluate` wrote."""
    try:
        found = _Evaluation.model_validate(json.loads(path.read_bytes()))
    except (ValueError, RecursionError) as error:
        raise BatchError(f"{path} cannot be read as an evaluation. Remove it to evaluate again.") from error
    scores = {name: protocol.all for name, protocol in found.protocols.items()}
    if found.extrapolation:
        scores["extrapolation"] = found.extrapolation.distances
    return scores, tuple(found.notes)


class _Protocol(BaseModel, strict=True):
    all: dict[str, float]


class _Extrapolation(BaseModel, strict=True):
    distances: dict[str, float]


class _Evaluation(BaseModel, strict=True):
    protocols: dict[str, _Protocol]
    extrapolation: _Extrapolation | None
    notes: list[str]
