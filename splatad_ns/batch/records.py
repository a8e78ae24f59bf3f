"""What a job's folder remembers of each step: with which settings it began, and whether it ended."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from splatad_ns.batch.errors import BatchError

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Record:
    settings: tuple[str, ...]
    finished: bool = False
    seconds: float | None = None
    """Unknown for a step that was resumed."""

    def save(self, folder: Path, step: str) -> None:
        write_whole(folder / f"{step}.json", json.dumps({"version": FORMAT_VERSION} | asdict(self), indent=2) + "\n")

    @staticmethod
    def load(folder: Path, step: str) -> "Record | None":
        if not (path := folder / f"{step}.json").is_file():
            return None
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] <= FORMAT_VERSION:
                return Record(tuple(stored["settings"]), stored["finished"], stored["seconds"])
        except (ValueError, KeyError, TypeError) as error:
            raise BatchError(f"{path} is damaged. Remove its folder to run the job again.") from error
        raise BatchError(f"{path} has format version {stored['version']}. Upgrade splatad-ns.")


def write_whole(path: Path, text: str) -> None:
    """A reader finds the old text or the new, even if this process is killed."""
    draft = path.with_name(f".{path.name}.part")
    draft.write_text(text, "utf8", "replace")
    draft.replace(path)
