"""The `meta` dictionary that gsplat's `rasterization` returns and its strategies read."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from splatad_ns.kernels.arguments import ABSGRAD, CENTRE, CONIC, DEPTH, OPACITY, RADIUS
from splatad_ns.kernels.pipeline import Splats
from splatad_ns.kernels.profiling import profiled
from splatad_ns.kernels.views import TILE_SIDE, View


@profiled("meta")
def describe(
    cameras: list[Splats], view: View, count: int, radius_clip: float, packed: bool
) -> tuple[dict[str, Any], list[Splats]]:
    """Return `meta`, and the same splats made to depend on its `means2d`, so that their gradient passes through it.

    Packed, `meta` has a row for each splat that is drawn. Otherwise it has [cameras, Gaussians], with a radius of 0
    for the rest.
    """
    if radius_clip > 0:
        cameras = [_wider_than(radius_clip, splats) for splats in cameras]
    records = _joined([splats.records for splats in cameras])
    gaussian_ids = _joined([splats.gaussian_ids for splats in cameras]).long()
    camera_ids = _joined([gaussian_ids.new_full(splats.ids.shape[:1], c) for c, splats in enumerate(cameras)])
    centres, whole = _Split.apply(records)
    meta: dict[str, Any] = {"means2d": centres, "conics": records[:, CONIC], "opacities": records[:, OPACITY]}
    meta |= {"depths": records[:, DEPTH], "radii": records.detach()[:, RADIUS].ceil().int()}
    if packed:
        meta |= {"camera_ids": camera_ids, "gaussian_ids": gaussian_ids}
    else:
        for key, values in meta.items():
            blank = values.new_zeros(len(cameras), count, *values.shape[1:])
            meta[key] = blank.index_put((camera_ids, gaussian_ids), values)
        meta |= {"camera_ids": None, "gaussian_ids": None}
    meta |= {"width": view.width, "height": view.height, "n_cameras": len(cameras)}
    meta |= {"tile_size": TILE_SIDE, "tile_width": view.columns, "tile_height": view.rows}
    if not records.requires_grad:
        return meta, cameras
    records = _Join.apply(centres if packed else meta["means2d"][camera_ids, gaussian_ids], whole)
    if view.absgrad:
        means2d, places = meta["means2d"], ... if packed else (camera_ids, gaussian_ids)
        records.register_hook(partial(_keep_absgrad, means2d, places))
    parts = records.split([splats.ids.shape[0] for splats in cameras]) if len(cameras) > 1 else [records]
    return meta, [Splats(splats.ids, part, count) for splats, part in zip(cameras, parts, strict=True)]


class _Split(torch.autograd.Function):
    """With `_Join`, leads the centres' gradient through a tensor of their own. Neither copies the records."""

    @staticmethod
    def forward(ctx: Any, records: Tensor) -> tuple[Tensor, Tensor]:
        return records[:, CENTRE], records[:]

    @staticmethod
    def backward(ctx: Any, v_centres: Tensor, v_records: Tensor) -> Tensor:
        v_records[:, CENTRE] = v_centres
        return v_records


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, centres: Tensor, records: Tensor) -> Tensor:
        return records[:]

    @staticmethod
    def backward(ctx: Any, v_records: Tensor) -> tuple[Tensor, Tensor]:
        return v_records[:, CENTRE], v_records


def _keep_absgrad(means2d: Tensor, places: Any, v_records: Tensor) -> None:
    absgrad = torch.zeros_like(means2d)
    absgrad[places] = v_records[:, ABSGRAD]
    vars(means2d)["absgrad"] = absgrad


def _wider_than(radius: float, splats: Splats) -> Splats:
    rows = _rows_where(splats.records[:, RADIUS].ceil() > radius)
    return Splats(splats.ids.index_select(0, rows), splats.records.index_select(0, rows), splats.gaussian_count)


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def _rows_where(condition: Tensor) -> Tensor:
    """Meta tensors hold no values, so there every row is kept."""
    return torch.arange(len(condition), device="meta") if condition.device.type == "meta" else condition.nonzero()[:, 0]
