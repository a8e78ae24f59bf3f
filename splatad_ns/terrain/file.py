"""`Terrain`, and its file: safetensors with a JSON header."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import safetensors
import safetensors.torch
import torch
from jaxtyping import Float
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from torch import Tensor

from splatad_ns.errors import TerrainError
from splatad_ns.formats.outputs import replacing
from splatad_ns.formats.versions import Format
from splatad_ns.kernels.packets import KIND, RADIUS, Packets, Template
from splatad_ns.kernels.terrain import FARTHEST
from splatad_ns.terrain.map_frame import MapFrame

FORMAT = Format("terrain", 1, TerrainError)
HEADER_KEY = "splatad_terrain"
SPACINGS = (0.25, 8.0)
"""The least and the greatest, in metres."""
_CURE = "Give a file that splatad terrain build wrote."


class _Header(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False)

    version: Annotated[int, Field(ge=1)]
    spacing: Annotated[float, Field(ge=SPACINGS[0], le=SPACINGS[1])]
    drawn: Annotated[int, Field(ge=1)]
    crs: str | None
    middle: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Terrain:
    packets: Packets
    frame: MapFrame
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
        """The number of drawn packets of each template."""
        return dict(zip(Template, self.drawn[:, KIND].long().bincount(minlength=len(Template)).tolist(), strict=True))


def save_terrain(terrain: Terrain, path: Path) -> None:
    """Writes a terrain file, which replaces any earlier one only once it is whole."""
    header = {"version": FORMAT.version, "spacing": terrain.spacing, "drawn": len(terrain.drawn), **vars(terrain.frame)}
    tensors = {"packets": terrain.packets.records.cpu(), "neighbours": terrain.packets.neighbours.cpu()}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, {HEADER_KEY: json.dumps(header)}))


def holds_terrain(path: Path) -> bool:
    """Whether a file's header says that it is a terrain."""
    try:
        return _header(path) is not None
    except TerrainError:
        return False


def load_terrain(path: Path | str, device: torch.device | str = "cpu") -> Terrain:
    """Reads a terrain file onto a device. Raises `TerrainError` if it is missing, damaged or too new."""
    path = Path(path).expanduser()
    if (text := _header(path)) is None:
        raise TerrainError(f"{path} holds tensors but no terrain. {_CURE}")
    try:
        FORMAT.upgrade(path, json.loads(text)["version"])
        header = _Header.model_validate_json(text)
        packets = _packets(safetensors.torch.load_file(path), header.drawn, device)
        return Terrain(packets, MapFrame(header.crs, header.middle), header.spacing)
    except TerrainError:
        raise
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        cause = f"its {error.errors()[0]['loc'][0]} is wrong" if isinstance(error, ValidationError) else repr(error)
        raise TerrainError(f"{path} holds a damaged terrain ({cause}). Copy or build it again.") from error


def _packets(tensors: dict[str, Tensor], drawn: int, device: torch.device | str) -> Packets:
    packets = Packets.bounded(tensors["packets"].to(device), tensors["neighbours"].to(device), drawn)
    records, links = tensors["packets"], tensors["neighbours"]
    known = torch.isin(records[:, KIND], torch.arange(len(Template), device="cpu")) & (records[:, RADIUS] > 0)
    if not (known.all() and records.isfinite().all() and (packets.boxes[1].abs() < FARTHEST).all()):
        raise ValueError("a packet has an impossible value")
    if links.min() < -1 or links.max() >= len(records):
        raise ValueError("a packet has a neighbour that is not there")
    return packets


def _header(path: Path) -> str | None:
    if not path.is_file():
        raise TerrainError(f"{path} is missing. {_CURE}")
    try:
        with safetensors.safe_open(path, "pt") as file:
            return (file.metadata() or {}).get(HEADER_KEY)
    except (OSError, safetensors.SafetensorError) as error:
        raise TerrainError(f"{path} is cut short or is no terrain ({error}). {_CURE}") from error
