"""`Terrain`, and its file: safetensors with a JSON header."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels.packets import KIND, RADIUS, Packets, Template
from splatad_ns.scene.file import replacing
from splatad_ns.terrain.errors import TerrainError
from splatad_ns.terrain.frame import Frame

FORMAT_VERSION = 1
HEADER_KEY = "splatad_terrain"
_CURE = "Give a file that splatad terrain build wrote."


@dataclass(frozen=True, eq=False)
class Terrain:
    packets: Packets
    frame: Frame
    spacing: float

    @property
    def device(self) -> torch.device:
        return self.packets.records.device

    @property
    def drawn(self) -> Float[Tensor, "D 16"]:
        """The records of the packets that have a shape."""
        return self.packets.records[: len(self.packets.spheres)]

    @property
    def bounds(self) -> Float[Tensor, "2 3"]:
        return self.packets.boxes[1].view(2, 3)

    def counts(self) -> dict[Template, int]:
        return dict(zip(Template, self.drawn[:, KIND].long().bincount(minlength=len(Template)).tolist(), strict=True))

    def to(self, device: torch.device | str) -> "Terrain":
        return replace(self, packets=self.packets.to(device))


def save_terrain(terrain: Terrain, path: Path) -> None:
    header = {"version": FORMAT_VERSION, "spacing": terrain.spacing, "drawn": len(terrain.drawn), **vars(terrain.frame)}
    tensors = {"packets": terrain.packets.records.cpu(), "neighbours": terrain.packets.neighbours.cpu()}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, {HEADER_KEY: json.dumps(header)}))


def holds_terrain(path: Path) -> bool:
    try:
        return _header(path) is not None
    except TerrainError:
        return False


def load_terrain(path: Path | str, device: torch.device | str = "cpu") -> Terrain:
    path = Path(path).expanduser()
    if (text := _header(path)) is None:
        raise TerrainError(f"{path} holds tensors but no terrain. {_CURE}")
    try:
        header = json.loads(text)
        if header["version"] > FORMAT_VERSION:
            raise TerrainError(
                f"{path} has terrain format version {header['version']}, and this splatad-ns reads up to "
                f"{FORMAT_VERSION}. Upgrade splatad-ns."
            )
        tensors = safetensors.torch.load_file(path)
        records, (x, y) = tensors["packets"], header["middle"]
        known = torch.isin(records[:, KIND], torch.arange(len(Template))) & (records[:, RADIUS] > 0)
        if not (header["drawn"] and known.all() and records.isfinite().all()):
            raise ValueError("it has no packets, or one with an impossible value")
        packets = Packets.bounded(records.to(device), tensors["neighbours"].to(device), header["drawn"])
        return Terrain(packets, Frame(header["crs"], (float(x), float(y))), float(header["spacing"]))
    except TerrainError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise TerrainError(f"{path} holds a damaged terrain ({error!r}). Copy or build it again.") from error


def _header(path: Path) -> str | None:
    if not path.is_file():
        raise TerrainError(f"{path} is missing. {_CURE}")
    try:
        with safetensors.safe_open(path, "pt") as file:
            return (file.metadata() or {}).get(HEADER_KEY)
    except (OSError, safetensors.SafetensorError) as error:
        raise TerrainError(f"{path} is cut short or is no terrain ({error}). {_CURE}") from error
