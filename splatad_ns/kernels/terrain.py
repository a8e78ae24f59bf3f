"""Marches rays through terrain's distance fields. There are no gradients."""

from dataclasses import dataclass
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels import backend, checks
from splatad_ns.kernels.arguments import pack
from splatad_ns.kernels.packets import CHUNK, FIELDS, NEIGHBOURS, Packets

SURFACE_FIELDS = 9
FARTHEST = 1e7
_BLOCK, _WARP, _WARP_ROWS = 64, 32, 4
"""As in `terrain.cu`."""


@dataclass(frozen=True)
class Traced:
    distances: Float[Tensor, "H W"]
    """Along each ray; 0 where it meets nothing."""
    surfaces: Float[Tensor, "9 H W"]
    """Empty unless they were asked for."""
    steps: Float[Tensor, "H W"]
    """How often each ray evaluated a packet's field."""

    @property
    def albedo(self) -> Float[Tensor, "3 H W"]:
        """The linear colour, darkened by ambient occlusion."""
        return self.surfaces[:3]

    @property
    def normals(self) -> Float[Tensor, "3 H W"]:
        return self.surfaces[3:6]

    @property
    def roughness(self) -> Float[Tensor, "H W"]:
        return self.surfaces[6]

    @property
    def specular(self) -> Float[Tensor, "H W"]:
        return self.surfaces[7]

    @property
    def templates(self) -> Float[Tensor, "H W"]:
        """The `Template` that each ray meets, or −1."""
        return self.surfaces[8]


def trace_terrain(
    packets: Packets,
    origins: Float[Tensor, "3 H W"],
    directions: Float[Tensor, "3 H W"],
    *,
    near: float = 0.0,
    far: float = FARTHEST,
    girth: float = 0.0,
    spread: float = 0.0,
    time: float = 0.0,
    wind: tuple[float, float] = (0.0, 0.0),
    guesses: Float[Tensor, "H W"] | None = None,
    surfaces: bool = True,
    occlusion: bool = True,
) -> Traced:
    """The nearest surface along each ray. Rays that are neighbours in the arrays should run close together.

    Args:
        packets: The terrain.
        origins: In its frame.
        directions: Of unit length. Any other ray meets nothing.
        near: The least distance of a hit.
        far: The greatest.
        girth: A ray is `girth` + `spread` · distance wide. Finer detail than that is left out.
        spread: Radians.
        time: Seconds, for the wind.
        wind: Its velocity along x and y.
        guesses: A distance within which each ray is expected to end. They change the work, and never the result.
        surfaces: Whether to give more than distances.
        occlusion: Whether to pass over the packets behind a ray's nearest hit so far. It too changes only the work.
    """
    tensors = checks.Tensors()
    tensors.require("origins", origins, 3, "H", "W")
    tensors.require("directions", directions, 3, "H", "W")
    tensors.allow("guesses", guesses, "H", "W")
    tensors.require("records", packets.records, "N", FIELDS)
    tensors.require("neighbours", packets.neighbours, "N", NEIGHBOURS, dtype=torch.int32)
    tensors.require("spheres", packets.spheres, "D", 4)
    tensors.require("boxes", packets.boxes, "B", 6)
    checks.integer("the number of rays", origins[0].numel(), 0, checks.MAX_COUNT)
    chunks = len(packets.boxes) // 2
    checks.integer("the number of spheres", len(packets.spheres), 0, min(len(packets.records), CHUNK * chunks))
    if len(packets.boxes).bit_count() != 1 or not chunks:
        raise ValueError(f"boxes must be a whole binary tree, not {len(packets.boxes)} rows")
    checks.planes(near, far)
    checks.number("girth", girth, at_least=0)
    checks.number("spread", spread, at_least=0)
    for name, value in {"time": time, "wind[0]": wind[0], "wind[1]": wind[1]}.items():
        checks.number(name, value)
    arrays = (array.contiguous() for array in (*vars(packets).values(), origins, directions))
    guesses = None if guesses is None else guesses.contiguous()
    numbers = [float(x) for x in (min(near, FARTHEST), min(far, FARTHEST), girth, spread, time, *wind)]
    return Traced(*_trace(*arrays, guesses, numbers, surfaces, occlusion))


def _new_outputs(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
    origins, with_surfaces = arguments[4], arguments[8]
    size = origins.shape[1:]
    return origins.new_empty(size), origins.new_empty(SURFACE_FIELDS * with_surfaces, *size), origins.new_empty(size)


@backend.operator("trace_terrain", _new_outputs)
def _trace(
    records: Tensor,
    neighbours: Tensor,
    spheres: Tensor,
    boxes: Tensor,
    origins: Tensor,
    directions: Tensor,
    guesses: Tensor | None,
    numbers: list[float],
    with_surfaces: bool,
    occlusion: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    height, width = origins.shape[1:]
    distances, steps = origins.new_empty(height, width), origins.new_empty(height, width)
    surfaces = backend.paged(origins.new_empty(SURFACE_FIELDS * with_surfaces, height, width))
    arguments = pack(
        "TerrainArgs",
        packets=records,
        neighbours=neighbours,
        spheres=spheres,
        boxes=boxes,
        origins=origins,
        directions=directions,
        guesses=guesses,
        distances=distances,
        surfaces=surfaces if with_surfaces else None,
        steps=steps,
        count=len(records),
        drawn=len(spheres),
        chunks=len(boxes) // 2,
        width=width,
        height=height,
        occlusion=occlusion,
        **dict(zip(("near", "far", "girth", "spread", "time", "wind_x", "wind_y"), numbers, strict=True)),
    )
    rows = _WARP_ROWS if height >= _WARP_ROWS else 1
    warps = -(-height // rows) * -(-width // (_WARP // rows))
    backend.run(backend.cuda_program("terrain"), "trace_terrain", arguments, warps * _WARP, origins.device, _BLOCK)
    return distances, surfaces, steps
