"""A lens on a device: its model as the kernels read it, and the ray of each pixel."""

import functools
import math
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from splatad_ns.sensors import DistortedLens, Lens
from splatad_ns.sensors.distortion import OPENCV_TERMS, RADIAL_TERMS

BEYOND_LIMIT, FARTHEST = math.radians(60), math.radians(175)
"""A Gaussian is drawn up to this far beyond a lens's limit, since it may reach into the image, and at most this far
from the axis."""
CACHED = 32
"""Lenses whose tables are kept."""


class Projection(IntEnum):
    """As in csrc/math/lens.h."""

    PERSPECTIVE = 0
    RADIAL = 1
    PARALLEL = 2


@functools.lru_cache(CACHED)
def lens_model(lens: DistortedLens, device: torch.device) -> Float[Tensor, " floats"]:
    """A `LensModel` of csrc/math/lens.h."""
    return _model(lens.polynomial, lens.distortion.opencv_terms, lens.distortion.homography, lens.limit, device)


@functools.cache
def ideal_model(device: torch.device) -> Float[Tensor, " floats"]:
    """That of an equidistant lens without distortion, which also serves an orthographic view."""
    return _model([1.0], np.zeros(OPENCV_TERMS), np.eye(3), FARTHEST, device)


def pixel_rays(lens: Lens, device: torch.device) -> tuple[Float[Tensor, "#H #W"], ...]:
    """The x, y and z at depth 1 of the ray through each pixel's centre. They may be cached: leave them as they are."""
    if isinstance(lens, DistortedLens):
        return _ray_table(lens, device).unbind(dim=2)
    rows, columns = (torch.arange(side, device=device) + 0.5 for side in (lens.height, lens.width))
    x, y, _ = lens.unproject(columns[None], rows[:, None])
    return x, y, x.new_ones(1, 1)


class PixelRays(NamedTuple):
    """The same rays as csrc/pixel_arguments.h takes them: a table, or a pinhole's first ray and its steps."""

    table: Float[Tensor, "H W 3"] | None = None
    left: float = 0.0
    top: float = 0.0
    across: float = 0.0
    down: float = 0.0

    @staticmethod
    def of(lens: Lens, device: torch.device) -> "PixelRays":
        """Those of a lens."""
        if isinstance(lens, DistortedLens):
            return PixelRays(_ray_table(lens, device))
        (left, top, _), (right, below, _) = lens.unproject(0.5, 0.5), lens.unproject(1.5, 1.5)
        return PixelRays(None, left, top, right - left, below - top)

    def cropped(self, rows: slice, columns: slice) -> "PixelRays":
        """Those of a part of the image."""
        left, top = self.left + columns.start * self.across, self.top + rows.start * self.down
        return PixelRays(None if self.table is None else self.table[rows, columns], left, top, self.across, self.down)


@functools.lru_cache(CACHED)
def intrinsics(lens: Lens, device: torch.device) -> Float[Tensor, "3 3"]:
    """A lens's intrinsic matrix."""
    return _lasting(lens.matrix.astype(np.float32), device)


@functools.lru_cache(CACHED)
def seen_pixels(lens: Lens, device: torch.device) -> Bool[Tensor, "H W"] | None:
    """The pixels to which a lens sends a ray, or `None` if it sends one to all."""
    return None if (seen := lens.seen()) is None else _lasting(seen, device)


@functools.lru_cache(CACHED)
def _ray_table(lens: DistortedLens, device: torch.device) -> Float[Tensor, "H W 3"]:
    return _lasting(lens.rays().astype(np.float32, "C"), device)


def _model(
    radial: Sequence[float], opencv: np.ndarray, homography: np.ndarray, limit: float, device: torch.device
) -> Tensor:
    angles = math.cos(limit), math.sin(limit), math.cos(min(limit + BEYOND_LIMIT, FARTHEST))
    parts = np.pad(radial, (0, RADIAL_TERMS - len(radial))), opencv, homography.ravel(), angles
    return _lasting(np.concatenate(parts, dtype=np.float32), device)


@torch.inference_mode(False)
def _lasting(values: np.ndarray, device: torch.device) -> Tensor:
    """A cached tensor may be made during a render, and then be used in training."""
    return torch.tensor(values).to(device)
