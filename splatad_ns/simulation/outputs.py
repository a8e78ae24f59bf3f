"""What the sensors give, and how the tensors of a render come to the host."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from jaxtyping import Float32, UInt8
from torch import Tensor

from splatad_ns.errors import SimulationError
from splatad_ns.kernels.develop import quantise
from splatad_ns.render.frame import Frame, fired_by, rays_of
from splatad_ns.sensors import Lidar, Sweep

OUTPUTS = ("rgb", "depth", "alpha", "normals")
Tensors = dict[str, Any]
"""By name: tensors or, once downloaded, arrays. What was not asked for is `None`."""


@dataclass(frozen=True, eq=False)
class Photo:
    """An output that `render_rig` was not asked for is `None`."""

    rgb: UInt8[np.ndarray, "H W 3"]
    depth: Float32[np.ndarray, "H W"]
    """Metres along the optical axis, or of range for a fisheye; 0 in the sky, on the vehicle and in holes."""
    alpha: Float32[np.ndarray, "H W"]
    normals: Float32[np.ndarray, "H W 3"] | None = None
    """With lighting only. In the world's frame; 0 in the sky."""
    time: float = math.nan
    """When its middle line shows the world: the time for the vehicle's pose and the actors' boxes."""


def checked_outputs(outputs: Sequence[str] | str) -> tuple[str, ...]:
    """Refuses an output that no photo has."""
    names = (outputs,) if isinstance(outputs, str) else tuple(outputs)
    if unknown := [name for name in names if name not in OUTPUTS]:
        raise SimulationError(f"A photo has no '{unknown[0]}'. Ask for some of {', '.join(OUTPUTS)}.")
    return names


def pictures(frame: Frame, outputs: Sequence[str]) -> Tensors:
    """A photo's arrays, as tensors on the frame's device."""
    wanted = {name: getattr(frame, name) if name in outputs else None for name in OUTPUTS}
    return wanted | {"rgb": quantise(frame.rgb) if "rgb" in outputs else None}


def answered(fired: Sweep, returns: Float32[np.ndarray, "2 R"]) -> Sweep:
    """A copy of a lidar's rays, with these ranges and intensities."""
    return replace(copy.deepcopy(fired), ranges=returns[0], intensities=returns[1])


def with_points(lidar: Lidar, returns: Float32[Tensor, "2 R"]) -> Tensors:
    """The same as tensors, with the points that `Sweep.points` gives."""
    ranges, intensities = returns
    points = rays_of(lidar, returns.device).directions * ranges[:, None]
    points[:, 2] += torch.from_numpy(fired_by(lidar).heights).to(returns.device, non_blocking=True)
    return {"ranges": ranges, "intensities": intensities, "points": points}


def downloaded(groups: Sequence[Tensors]) -> list[Tensors]:
    """The same dicts with arrays in place of their tensors. A GPU sends them all in one copy."""
    tensors = [value for group in groups for value in group.values() if isinstance(value, Tensor)]
    if len(tensors) < 2 or tensors[0].is_cpu:
        on_host = {id(tensor): tensor.contiguous().cpu() for tensor in tensors}
    else:
        tensors.sort(key=Tensor.element_size, reverse=True)  # so that each starts on a multiple of its size
        parts = [each.contiguous().as_strided([each.numel()], [1]).view(torch.uint8) for each in tensors]
        pinned = torch.cat(parts).to("cpu", non_blocking=True)
        torch.cuda.synchronize(tensors[0].device)
        # Each array gets memory of its own, or one that is kept would hold on to all.
        pairs = zip(tensors, pinned.split([len(part) for part in parts]), strict=True)
        on_host = {id(each): part.view(each.dtype).view(each.shape).clone() for each, part in pairs}
    return [
        {name: on_host[id(value)].numpy() if isinstance(value, Tensor) else value for name, value in group.items()}
        for group in groups
    ]
