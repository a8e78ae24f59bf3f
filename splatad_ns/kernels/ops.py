"""Each kernel as a `torch.library` operator with a fake implementation. `pipeline.py` joins them up.

An operator takes only tensors, numbers and lists of them, so a view arrives as `sensor, arrays, numbers`, and
Gaussians as a list and `raw`.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from splatad_ns.kernels import backend
from splatad_ns.kernels.arguments import DEPTH, SPLAT_FLOATS, SUM_FLOATS, TRANSMITTANCE, pack

REVOLUTIONS = {"Camera": 1, "Lidar": 3}
VIEW_ARRAYS = {"Camera": ("intrinsics", "lens", "seen"), "Lidar": ("rays", "ray_ids", "boxes", "phase")}
VIEW_INTEGERS = ("width", "height", "projection", "depth_is_range", "columns", "rows", "antialiased")
VIEW_LIMITS = ("near_plane", "far_plane", "lowest_sine", "highest_sine")
VIEW_NUMBERS = (*VIEW_INTEGERS, *VIEW_LIMITS, "seconds_per_x", "seconds_per_y", "blur")
MOST_NARROW_TILES = 2**15 - 1
RAY_KERNELS = {"blend_forward": "blend_rays_forward", "blend_backward": "blend_rays_backward"}
RAY_BLOCK = 128
"""Threads in a block of those kernels."""
RAYS_PER_WARP = 16
"""Of a lidar in CUDA. With more, the warps' work is more even; with fewer, there are more warps to fill a GPU."""
GAUSSIAN_ARRAYS = ("means", "quats", "scales", "opacities", "bodies", "velocities", "body_ids", "present")


def _tile_rays(sensor: str, arrays: Sequence[Tensor]) -> int:
    return arrays[0].shape[1] if sensor == "Lidar" else backend.BLOCK


def _view(sensor: str, arrays: Sequence[Tensor], numbers: Sequence[float]) -> Any:
    named = {name: int(n) if name in VIEW_INTEGERS else n for name, n in zip(VIEW_NUMBERS, numbers, strict=True)}
    named["tile_rays"] = _tile_rays(sensor, arrays)
    return pack("View", **dict(zip(VIEW_ARRAYS[sensor], arrays, strict=False)), **named)


def _projector(sensor: str, arrays: Sequence[Tensor]) -> str:
    """The structure that culls and projects. A plain pinhole has no `lens` among its arrays."""
    return "LensCamera" if sensor == "Camera" and len(arrays) > 1 else sensor


def _gaussians(gaussians: Sequence[Tensor | None], raw: bool) -> ctypes.Structure:
    named: dict[str, Any] = dict(zip(GAUSSIAN_ARRAYS, gaussians, strict=True))
    return pack("Gaussians", **named, count=len(named["means"]), body_count=len(named["bodies"]), raw=raw)


def _unknown_length(like: Tensor) -> Any:
    """A length that depends on the data. Plain meta tensors cannot leave it open, so they get one that will do."""
    return like.shape[0] if like.device.type == "meta" else torch.library.get_ctx().new_dynamic_size()


def _fake_ids(sensor: str, arrays: Any, numbers: Any, gaussians: Any, raw: bool, features: Tensor, *_: Any) -> Tensor:
    return features.new_empty((_unknown_length(features), 2), dtype=torch.int32)


@backend.operator("cull", _fake_ids)
def cull(
    sensor: str,
    arrays: list[Tensor],
    numbers: list[float],
    gaussians: list[Tensor | None],
    raw: bool,
    features: Tensor,
    chunks: Tensor | None = None,
) -> Tensor:
    """Finds what the view draws, as [M, 2] pairs of a Gaussian and a revolution of the lidar."""
    values = {"view": _view(sensor, arrays, numbers), "gaussians": _gaussians(gaussians, raw), "chunks": chunks}
    values |= {"features": features, "channels": features.shape[1]}
    projector = _projector(sensor, arrays)
    if not backend.uses_cuda(features.device):
        return torch.from_numpy(backend.run_on_cpu(projector, "cull", pack("CullArgs", **values))).view(-1, 2)
    seen = features.new_empty((len(features), REVOLUTIONS[sensor]), dtype=torch.bool)
    arguments = pack("CullArgs", seen=seen, **values)
    backend.run(backend.cuda_program("project", projector), "cull", arguments, len(seen), seen.device)
    return seen.nonzero().to(torch.int32, memory_format=torch.contiguous_format)


def _run_projection(kernel: str, sensor: str, arrays: list[Tensor], ids: Tensor, **values: Any) -> None:
    arguments = pack("ProjectArgs", ids=ids, count=len(ids), **values)
    backend.run(backend.cuda_program("project", _projector(sensor, arrays)), kernel, arguments, len(ids), ids.device)


def _new_splats(sensor: str, ids: Tensor) -> Tensor:
    return ids.new_empty((ids.shape[0], SPLAT_FLOATS[sensor]), dtype=torch.float32)


@backend.operator("project_forward", lambda sensor, *others: _new_splats(sensor, others[-1]))
def project_forward(
    sensor: str, arrays: list[Tensor], numbers: list[float], gaussians: list[Tensor | None], raw: bool, ids: Tensor
) -> Tensor:
    """Projects each of `ids` to a `Splat` of csrc/math/records.h."""
    splats, view = backend.paged(_new_splats(sensor, ids)), _view(sensor, arrays, numbers)
    _run_projection(
        "project_forward", sensor, arrays, ids, view=view, gaussians=_gaussians(gaussians, raw), splats=splats
    )
    return splats


def _new_gradients(arrays: Sequence[Tensor | None]) -> list[Tensor]:
    return [torch.empty_like(array) for array in arrays if array is not None and array.is_floating_point()]


def _zero_gradients(arrays: Sequence[Tensor | None]) -> list[Tensor]:
    return [backend.paged(gradient).zero_() for gradient in _new_gradients(arrays)]


@backend.operator("project_backward", lambda sensor, arrays, numbers, gaussians, *_: _new_gradients(gaussians))
def project_backward(
    sensor: str,
    arrays: list[Tensor],
    numbers: list[float],
    gaussians: list[Tensor | None],
    raw: bool,
    ids: Tensor,
    splats: Tensor,
    v_splats: Tensor,
) -> list[Tensor]:
    """The gradients of the Gaussians' float arrays, in their order."""
    gradients = _zero_gradients(gaussians)
    values: dict[str, Any] = {f"v_{name}": gradient for name, gradient in zip(GAUSSIAN_ARRAYS, gradients, strict=False)}
    values |= {"view": _view(sensor, arrays, numbers), "gaussians": _gaussians(gaussians, raw)}
    _run_projection(
        "project_backward", sensor, arrays, ids, splats=splats, v_splats=backend.aligned(v_splats), **values
    )
    return gradients


def _new_offsets(numbers: Sequence[float], splats: Tensor) -> Tensor:
    tiles = int(numbers[VIEW_NUMBERS.index("rows")] * numbers[VIEW_NUMBERS.index("columns")])
    return splats.new_empty(tiles + 1, dtype=torch.int32)


def _fake_lists(sensor: str, arrays: Any, numbers: list[float], splats: Tensor) -> tuple[Tensor, Tensor]:
    return _new_offsets(numbers, splats), splats.new_empty(_unknown_length(splats), dtype=torch.int32)


@backend.operator("bin", _fake_lists)
def bin_splats(sensor: str, arrays: list[Tensor], numbers: list[float], splats: Tensor) -> tuple[Tensor, Tensor]:
    """Where each tile's list starts, and the lists: the splats that touch the tile, from near to far."""
    offsets = _new_offsets(numbers, splats)
    shared = {"view": _view(sensor, arrays, numbers), "splats": backend.aligned(splats), "count": len(splats)}
    if not backend.uses_cuda(splats.device):
        return offsets, torch.from_numpy(backend.run_on_cpu(sensor, "bin", pack("BinArgs", offsets=offsets, **shared)))

    # One sort of the splats by depth, then a stable sort of the pairs by tile alone: two bytes, where those will do.
    program, device = backend.cuda_program("bin", sensor), splats.device
    shared["order"] = order = splats[:, DEPTH].argsort(stable=True)
    shared["ends"] = ends = torch.empty_like(order)
    backend.run(program, "bin", pack("BinArgs", **shared), len(order), device)
    pairs = int(ends.cumsum_(0)[-1]) if len(ends) else 0
    if pairs >= 2**31:
        raise MemoryError(f"the Gaussians cover {pairs} tiles in all; render fewer or smaller ones")
    field, dtype = ("narrow_tiles", torch.int16) if len(offsets) <= MOST_NARROW_TILES else ("tiles", torch.int32)
    tiles, members = offsets.new_empty(pairs, dtype=dtype), offsets.new_empty(pairs)
    if pairs:
        backend.run(program, "bin", pack("BinArgs", members=members, **{field: tiles}, **shared), len(order), device)
    tiles, by_tile = tiles.sort(stable=True)
    numbered = torch.arange(len(offsets), dtype=dtype, device=device)
    return torch.searchsorted(tiles, numbered, out_int32=True), members.index_select(0, by_tile)


def _run_blending(
    kernel: str,
    sensor: str,
    arrays: list[Tensor],
    numbers: list[float],
    inputs: Sequence[Any],
    absgrad: bool = False,
    **values: Any,
) -> None:
    splats, features, ids, offsets, lists, clear_ranges, measured = inputs
    values |= {"splats": backend.aligned(splats), "features": backend.aligned(features), "channels": features.shape[1]}
    values |= {"ids": ids, "offsets": offsets, "lists": lists, "clear_ranges": clear_ranges, "measured": measured}
    if sensor == "Lidar" and backend.uses_cuda(splats.device):
        _blend_rays(RAY_KERNELS[kernel], arrays, numbers, values)
        return
    arguments = pack("BlendArgs", view=_view(sensor, arrays, numbers), **values)
    program = backend.cuda_program("blend", "AbsgradCamera" if absgrad else sensor, features.shape[1])
    backend.run(program, kernel, arguments, (len(offsets) - 1) * _tile_rays(sensor, arrays), splats.device)


def _blend_rays(kernel: str, arrays: list[Tensor], numbers: list[float], values: dict[str, Any]) -> None:
    """A lidar's blending in CUDA. The backward pass finds the hits again, so that no memory is held for them."""
    rays, lists = backend.aligned(arrays[0]), values["lists"]
    tiles, tile_rays, _ = rays.shape
    hits = lists.new_empty((-(-len(lists) // backend.WARP), tile_rays))
    arguments = pack("BlendArgs", view=_view("Lidar", [rays, *arrays[1:]], numbers), hits=hits, **values)
    program = backend.cuda_program("blend_rays", "Lidar", values["channels"])
    backend.run(program, "find_hits", arguments, len(lists), lists.device)
    warps = tiles * tile_rays // RAYS_PER_WARP
    backend.run(program, kernel, arguments, warps * backend.WARP, lists.device, RAY_BLOCK)


def _new_outputs(features: Any, rays: int) -> tuple[Tensor, Tensor, Tensor]:
    blended = features.new_empty((rays, features.shape[1]))
    return blended, features.new_empty((rays, SUM_FLOATS)), features.new_empty(rays)


@backend.operator("blend_forward", lambda sensor, arrays, numbers, inputs, rays: _new_outputs(inputs[1], rays))
def blend_forward(
    sensor: str, arrays: list[Tensor], numbers: list[float], inputs: list[Tensor | None], rays: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Blends each ray's features, `Sums` and stop. `inputs` are splats, features, ids, offsets, lists and ranges."""
    blended, sums, stops = map(backend.paged, _new_outputs(inputs[1], rays))
    if sensor == "Lidar":  # a ray that is not finite is in no tile
        blended.zero_()
        sums.zero_()[:, TRANSMITTANCE].fill_(1)
    _run_blending("blend_forward", sensor, arrays, numbers, inputs, blended=blended, sums=sums, stops=stops)
    return blended, sums, stops


@backend.operator("blend_backward", lambda sensor, arrays, numbers, inputs, *_: _new_gradients(inputs[:2]))
def blend_backward(
    sensor: str,
    arrays: list[Tensor],
    numbers: list[float],
    inputs: list[Tensor | None],
    outputs: list[Tensor],
    absgrad: bool = False,
) -> list[Tensor]:
    """The gradients of the splats and the features, from the sums, the stops and the outputs' gradients."""
    v_splats, v_features = _zero_gradients(inputs[:2])
    values = dict(zip(("sums", "stops", "v_blended", "v_sums"), map(backend.aligned, outputs), strict=True))
    _run_blending(
        "blend_backward", sensor, arrays, numbers, inputs, absgrad, v_splats=v_splats, v_features=v_features, **values
    )
    return [v_splats, v_features]
