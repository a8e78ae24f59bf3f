"""The files of 3D Gaussian Splatting: its PLY layout, and the packed `.splat` of web viewers."""

import codecs
import itertools
import math
import re
from collections import deque
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import plyfile
import torch
from jaxtyping import Float
from numpy.lib.recfunctions import unstructured_to_structured
from scipy.spatial.transform import Rotation
from scipy.special import logit
from torch import Tensor

from splatad_ns.errors import SimulationError
from splatad_ns.formats.outputs import replacing
from splatad_ns.formats.splat_columns import COLOURS, HARMONIC, MEANS, QUATS, SCALES, check_names, table_of
from splatad_ns.geometry.motion import quaternion_product
from splatad_ns.geometry.poses import LARGEST

FAINTEST = math.log(1 / 254)
"""The logit of an opacity of 1/255."""
COLUMNS = (*MEANS, "nx", "ny", "nz", *COLOURS, "opacity", *SCALES, *QUATS)
PACKED = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("colour", "u1", 3), ("opacity", "u1"), ("quat", "u1", 4)])
VERTICAL = "Vertical Axis: "
"""The comment with which nerfstudio's exports name it."""
TURNS = {"x": (0, -90, 0), "y": (90, 0, 0), "z": (0, 0, 0), "-x": (0, 90, 0), "-y": (-90, 0, 0), "-z": (180, 0, 0)}
"""The rotation vectors, in degrees, that make each axis z."""
MAX_GAUSSIANS, HEADER_BYTES = 50_000_000, 2**16

Up = Literal["x", "y", "z", "-x", "-y", "-z"]


class StoredSplats(NamedTuple):
    """With logarithmic scales, and opacities as logits."""

    means: Float[Tensor, "N 3"]
    quats: Float[Tensor, "N 4"]
    scales: Float[Tensor, "N 3"]
    opacities: Float[Tensor, " N"]
    harmonics: Float[Tensor, "N K 3"]
    up: str | None = None
    """The axis that the file calls vertical."""


class Snapshot(NamedTuple):
    """Plain Gaussians in the world's frame, with logarithmic scales, opacities as logits, and base colours."""

    means: Float[Tensor, "N 3"]
    quats: Float[Tensor, "N 4"]
    scales: Float[Tensor, "N 3"]
    opacities: Float[Tensor, " N"]
    colours: Float[Tensor, "N 3"]


def write_splats(path: Path, splats: Snapshot, up: Up = "-y") -> int:
    """Writes a PLY, and returns how many Gaussians it has. Those that cannot show are left out. The world's z
    becomes the file's axis `up`: viewers such as SuperSplat read no comment, and take −y as COLMAP does."""
    file_from_world = Rotation.from_rotvec(TURNS[up], degrees=True).inv()
    means = splats.means @ splats.means.new_tensor(file_from_world.as_matrix().round()).T
    quats = quaternion_product(splats.quats.new_tensor(file_from_world.as_quat(scalar_first=True))[None], splats.quats)
    colours, quats = (splats.colours - 0.5) / HARMONIC, quats / quats.norm(dim=1, keepdim=True)
    table = torch.column_stack([means, 0 * means, colours, splats.opacities, splats.scales, quats])
    table = table[table.isfinite().all(dim=1) & (splats.opacities >= FAINTEST)]
    vertices = plyfile.PlyElement.describe(unstructured_to_structured(table.cpu().numpy(), names=COLUMNS), "vertex")
    with replacing(path) as draft:
        plyfile.PlyData([vertices], comments=[VERTICAL + up]).write(draft)
    return len(table)


def read_splats(path: Path) -> StoredSplats:
    """Reads a .ply or a .splat. Gaussians that are not finite or cannot show are left out."""
    if not path.is_file():
        raise SimulationError(f"{path} is not a file. Give a .ply or a .splat.")
    if path.suffix.lower() not in (".ply", ".splat"):
        raise SimulationError(f"{path} is not named as a splat file. Give a .ply or a .splat.")
    rows, up = _read_ply(path) if path.suffix.lower() == ".ply" else (_read_packed(path), None)
    table = torch.from_numpy(rows)
    bounded = table.isfinite().all(dim=1) & (table[:, :3].abs() + table[:, 4:7].exp() < LARGEST).all(dim=1)
    table = table[bounded & (table[:, 3] >= FAINTEST) & table[:, 7:11].any(dim=1)]
    if not len(table):
        raise SimulationError(f"{path} has no Gaussian that could be seen. Export it again.")
    parts = table.tensor_split([3, 4, 7, 11, 14], dim=1)
    means, opacities, scales, quats, plain, higher = (part.contiguous() for part in parts)
    harmonics = torch.cat([plain[:, None], higher.reshape(len(table), 3, higher.shape[1] // 3).mT], dim=1)
    return StoredSplats(means, quats, scales, opacities[:, 0], harmonics, up)


def _read_ply(path: Path) -> tuple[np.ndarray, str | None]:
    with path.open("rb") as file:
        start = file.read(HEADER_BYTES)
        _check_header(path, start.removeprefix(codecs.BOM_UTF8))
        file.seek(len(codecs.BOM_UTF8) if start.startswith(codecs.BOM_UTF8) else 0)
        try:
            ply = plyfile.PlyData.read(file)
            table = table_of(ply["vertex"].data)
        except (plyfile.PlyParseError, ValueError, KeyError, OverflowError) as error:
            if isinstance(error, plyfile.PlyElementParseError) and _ends_early(path, error):
                whole = f"{error.row:,} of its {error.element.count:,}"
                raise SimulationError(f"{path} is cut short: it has {whole} Gaussians. Copy it again.") from error
            raise SimulationError(f"{path} is a damaged or unusual PLY file: {error}. Export it again.") from error
    return table, next((axis for axis in TURNS if VERTICAL + axis in ply.comments), None)


def _check_header(path: Path, start: bytes) -> None:
    header, _, rest = start.decode("latin-1").partition("end_header")
    if not header.startswith("ply"):
        raise SimulationError(f"{path} is not a splat file: it does not begin as a PLY does. Give a 3DGS .ply.")
    if not rest:
        raise SimulationError(f"{path} is cut short: its header has no end. Copy it again.")
    check_names(path, re.findall(r"element\s+(\w+)", header), re.findall(r"property\s+\w+\s+(\w+)", header))
    _check_count(path, max(map(int, re.findall(r"element\s+\w+\s+(\d{1,30})", header)), default=0))


def _ends_early(path: Path, error: plyfile.PlyElementParseError) -> bool:
    """A text file may be cut within a line, or within a number."""
    if error.message == "early end-of-file":
        return True
    with path.open("rb") as file:
        last = deque(enumerate(itertools.dropwhile(lambda line: not line.startswith(b"end_header"), file), -1), 1)
    return any(row == error.row and not line.endswith(b"\n") for row, line in last)


def _read_packed(path: Path) -> np.ndarray:
    count, rest = divmod(path.stat().st_size, PACKED.itemsize)
    _check_count(path, count)
    rows: np.ndarray = np.fromfile(path, PACKED, count)
    quats = rows["quat"] / np.float32(128) - 1
    # The format has no header, but other bytes would not make unit quaternions.
    if count and np.mean(np.abs(np.linalg.norm(quats, axis=1) - 1) < 0.05) < 0.9:
        raise SimulationError(f"{path} is not a splat file: its bytes are not Gaussians. Give a 3DGS .ply or .splat.")
    if rest or not count:
        raise SimulationError(f"{path} is cut short: it ends within Gaussian {count + 1:,}. Copy it again.")
    opacities, colours = logit((rows["opacity"] / 255).clip(1e-4, 1 - 1e-4)), (rows["colour"] / 255 - 0.5) / HARMONIC
    scales = np.log(rows["scale"].clip(min=1e-12))
    return np.column_stack([rows["mean"], opacities, scales, quats, colours]).astype(np.float32)


def _check_count(path: Path, count: int) -> None:
    if count > MAX_GAUSSIANS:
        raise SimulationError(f"{path} has {count:,} Gaussians, and the limit is {MAX_GAUSSIANS:,}. Prune or crop it.")
