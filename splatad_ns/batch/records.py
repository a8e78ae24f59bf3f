"""What a job's folder remembers: with which settings and files each step began, whether it ended, and the scores."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import BaseModel, FiniteFloat

from splatad_ns.batch.errors import BatchError
from splatad_ns.formats.atomic import write_whole
from splatad_ns.formats.versions import Format

FORMAT = Format("record", 1, BatchError)

Scores = dict[str, dict[str, float]]
"""By protocol and metric."""


@dataclass(frozen=True)
class Record:
    settings: tuple[str, ...]
    finished: bool = False
    seconds: float | None = None
    """Unknown for a step that was resumed."""
    digests: dict[str, str] | None = None
    """Of the files and folders that it read, by path. A record may lack them."""

    def save(self, folder: Path, step: str) -> None:
        write_whole(folder / f"{step}.json", json.dumps({"version": FORMAT.version} | asdict(self), indent=2) + "\n")

    @staticmethod
    def load(folder: Path, step: str) -> "Record | None":
        if not (path := folder / f"{step}.json").is_file():
            return None
        try:
            content = json.loads(path.read_bytes())
            FORMAT.upgrade(path, content["version"])
            stored = _StoredRecord.model_validate(content)
        except BatchError:
            raise
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise BatchError(f"{path} is damaged. Remove its folder to run the job again.") from error
        return Record(tuple(stored.settings), stored.finished, stored.seconds, stored.digests)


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


class _StoredRecord(BaseModel, strict=True):
    settings: list[str]
    finished: bool
    seconds: FiniteFloat | None
    digests: dict[str, str] | None = None


class _Protocol(BaseModel, strict=True):
    all: dict[str, float]


class _Extrapolation(BaseModel, strict=True):
    distances: dict[str, float]


class _Evaluation(BaseModel, strict=True):
    protocols: dict[str, _Protocol]
    extrapolation: _Extrapolation | None
    notes: list[str]
