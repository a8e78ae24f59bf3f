"""The `meta` dictionary that gsplat's `rasterization` returns and its strategies read."""

from typing import Any

import torch
from jaxtyping import Float, Int32
from torch import Tensor

from splatad_ns.kernels.pipeline import Splats
from splatad_ns.kernels.views import TILE_SIDE, View


@torch.no_grad()
def radii(conics: Float[Tensor, "M 3"]) -> Int32[Tensor, " M"]:
    """Three standard deviations along the longer axis, in whole pixels, with gsplat's floor on the root."""
    xx, xy, yy = conics.unbind(dim=1)
    determinant = 1 / (xx * yy - xy * xy)
    half_trace = 0.5 * (xx + yy) * determinant
    longest = half_trace + (half_trace**2 - determinant).clamp(min=0.01).sqrt()
    return (3 * longest.sqrt()).ceil().nan_to_num(0).clamp(max=2**30).int()


def describe(
    cameras: list[Splats], view: View, count: int, radius_clip: float, packed: bool
) -> tuple[dict[str, Any], list[Splats]]:
    """Return `meta`, and the same splats made to depend on its `means2d`, so that their gradient passes through it.

    Packed, `meta` has a row for each splat that is drawn. Otherwise it has [cameras, Gaussians], with a radius of 0
    for the rest.
    """
    kept, sizes = [], []
    for splats in cameras:
        size = radii(splats.records[:, 2:5])
        rows = _rows_where(splats.drawn & (size > radius_clip))
        kept.append(Splats(splats.ids.index_select(0, rows), splats.records.index_select(0, rows), count))
        sizes.append(size.index_select(0, rows))
    gaussian_ids = torch.cat([splats.ids[:, 0] for splats in kept]).long()
    camera_ids = torch.cat([torch.full_like(splats.ids[:, 0], c) for c, splats in enumerate(kept)]).long()
    records = torch.cat([splats.records for splats in kept])
    meta: dict[str, Any] = {"means2d": records[:, :2], "conics": records[:, 2:5], "opacities": records[:, 5]}
    meta |= {"depths": records[:, 8], "radii": torch.cat(sizes)}
    if packed:
        meta |= {"camera_ids": camera_ids, "gaussian_ids": gaussian_ids}
        centres = meta["means2d"]
    else:
        for key, values in meta.items():
            blank = values.new_zeros(len(cameras), count, *values.shape[1:])
            meta[key] = blank.index_put((camera_ids, gaussian_ids), values)
        meta |= {"camera_ids": None, "gaussian_ids": None}
        centres = meta["means2d"][camera_ids, gaussian_ids]
    meta |= {"width": view.width, "height": view.height, "n_cameras": len(cameras)}
    meta |= {"tile_size": TILE_SIDE, "tile_width": view.columns, "tile_height": view.rows}
    parts = torch.cat([centres, records[:, 2:]], dim=1).split([splats.ids.shape[0] for splats in kept])
    return meta, [Splats(splats.ids, part, count) for splats, part in zip(kept, parts, strict=True)]


def _rows_where(condition: Tensor) -> Tensor:
    """Meta tensors hold no values, so there every row is kept."""
    return torch.arange(len(condition), device="meta") if condition.device.type == "meta" else condition.nonzero()[:, 0]
