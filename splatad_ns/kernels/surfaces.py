"""Blends splats with a row of features for each splat, and not for each Gaussian."""

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels import backend, checks
from splatad_ns.kernels.arguments import SPLAT_FLOATS, pack
from splatad_ns.kernels.pipeline import Blended, Splats, blend
from splatad_ns.kernels.profiling import profiled
from splatad_ns.kernels.views import View


def renumbered(splats: Splats) -> Splats:
    """Renumbers splats so that `blend` takes a row of features for each."""
    places = torch.arange(splats.ids.shape[0], dtype=torch.int32, device=splats.ids.device)
    return Splats(torch.stack([places, 0 * places], dim=1), splats.records, places.shape[0])


@torch.no_grad()
def blend_surfaces(splats: Splats, features: Float[Tensor, "M D"], view: View) -> Blended:
    """What `blend` gives for a camera, without gradients. A CPU has a faster kernel for two features."""
    if not features.is_cpu or backend.uses_cuda(features.device) or features.shape[1] != 2:
        return blend(renumbered(splats), features, view)
    tensors = checks.Tensors()
    tensors.require("features", features, "M", 2)
    tensors.require("splats", splats.records, "M", SPLAT_FLOATS["Camera"])
    arrays = {"splats": splats.records.contiguous(), "features": features.contiguous()}
    shutter = {"seconds_per_x": view.seconds_per_x, "seconds_per_y": view.seconds_per_y}
    planes = backend.paged(features.new_empty(5, view.height * view.width))
    packed = pack("View", width=view.width, height=view.height, **shutter)
    with profiled("blend"):
        backend.run_on_cpu(
            None, "blend_surfaces", pack("SurfaceArgs", view=packed, planes=planes, count=len(features), **arrays)
        )
    for seen in view.arrays[2:]:  # the pixels to which a lens sends a ray
        planes *= seen.flatten()
    unscored = planes.new_zeros(()).expand(planes.shape[1])
    return Blended(planes[:2].T, planes[2], planes[3], planes[4], unscored, unscored)
