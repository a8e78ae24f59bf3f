"""What is settled for a whole drive before its segments train: its poses, its actors, and where it is cut."""

import json
from dataclasses import dataclass
from pathlib import Path

from splatad_ns.drive.segments import Span
from splatad_ns.formats.versions import Format
from splatad_ns.scene.file import SceneFileError, check_verdicts, naming_damage, read_file, write_file
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.stored_recording import header_text, pack_recording, unpack_recording, verdicts

FORMAT = Format("plan", 1, SceneFileError)
PLAN_FILE, HEADER_KEY = "plan.safetensors", "splatad_plan"


@dataclass(frozen=True, eq=False)
class Plan:
    recording: Recording
    """Of the whole drive: with its registered poses, the movers that were found, and the captures that train."""
    spans: tuple[Span, ...]
    method: str
    settings: tuple[str, ...]
    """What decided it, besides the data."""
    digests: tuple[str, ...]
    """Of the data."""

    def save(self, path: Path) -> None:
        """Writes it at one stroke."""
        header, tensors = pack_recording(self.recording)
        own = {name: value for name, value in vars(self).items() if name != "recording"}
        write_file(path, HEADER_KEY, header_text({"version": FORMAT.version} | header | own), tensors)

    @staticmethod
    def load(path: Path) -> "Plan":
        """Reads what `save` wrote."""
        text, tensors = read_file(path, HEADER_KEY)
        with naming_damage(path):
            header = json.loads(text)
            FORMAT.upgrade(path, header["version"], header, tensors)
            check_verdicts(path, verdicts(recording := unpack_recording(header, tensors)))
            spans = tuple((float(start), float(end)) for start, end in header["spans"])
            return Plan(recording, spans, header["method"], tuple(header["settings"]), tuple(header["digests"]))
