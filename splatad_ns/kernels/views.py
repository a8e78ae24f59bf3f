"""A camera or a lidar, in the one form that the kernels take."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from jaxtyping import Float
from torch import Tensor

from splatad_ns.kernels.lenses import Projection, ideal_model, lens_model, seen_pixels
from splatad_ns.kernels.ops import VIEW_NUMBERS
from splatad_ns.kernels.rays import TiledRays
from splatad_ns.sensors import DistortedLens, Lens, Readout

TILE_SIDE = 16
STEEPEST = math.radians(85)
"""Nearer a lidar's poles, azimuth is too far from linear."""
READOUT_AXES = {"top_to_bottom": (0, 1), "bottom_to_top": (0, -1), "left_to_right": (1, 0), "right_to_left": (-1, 0)}


@dataclass(frozen=True)
class View:
    """See `View` in csrc/arguments.h."""

    sensor: Literal["Camera", "Lidar"]
    arrays: list[Tensor]
    ray_count: int
    columns: int
    rows: int
    near_plane: float
    far_plane: float
    blur: float
    antialiased: bool
    seconds_per_x: float
    seconds_per_y: float = 0.0
    width: int = 0
    height: int = 0
    lowest_sine: float = 0.0
    highest_sine: float = 0.0
    origin_height: Tensor | None = None
    """How far up its z axis a lidar's rays leave, on average."""
    projection: Projection = Projection.PERSPECTIVE
    depth_is_range: bool = False
    absgrad: bool = False
    """Whether the backward pass also sums the absolute gradients of a camera's splats."""

    def through(self, lens: Lens) -> "View":
        """A pinhole's view, made that of a lens with the same intrinsic matrix. Pixels with no ray stay empty."""
        if not isinstance(lens, DistortedLens):
            return self
        device = self.arrays[0].device
        seen, projection = seen_pixels(lens, device), Projection.RADIAL if lens.is_radial else Projection.PERSPECTIVE
        return replace(
            self,
            arrays=[*self.arrays, lens_model(lens, device), *([] if seen is None else [seen])],
            projection=projection,
            depth_is_range=lens.is_radial,
        )

    def ideal(self, projection: Projection) -> "View":
        """A pinhole's view, made equidistant or orthographic. As in gsplat, its depth stays z."""
        return replace(self, arrays=[*self.arrays, ideal_model(self.arrays[0].device)], projection=projection)

    def operands(self) -> tuple[str, list[Tensor], list[float]]:
        """The view as the first three arguments of an operator."""
        return self.sensor, self.arrays, [float(getattr(self, name)) for name in VIEW_NUMBERS]


def camera_view(
    intrinsics: Float[Tensor, "3 3"],
    width: int,
    height: int,
    *,
    readout_time: float = 0.0,
    readout_direction: Readout = "top_to_bottom",
    near_plane: float,
    far_plane: float = 1e10,
    blur: float = 0.3,
    antialiased: bool = True,
) -> View:
    """A pinhole camera's view, in tiles of 16 × 16 pixels. `blur` is a variance in pixels²."""
    along_x, along_y = READOUT_AXES[readout_direction]
    return View(
        sensor="Camera",
        arrays=[intrinsics.detach().contiguous()],
        ray_count=width * height,
        columns=math.ceil(width / TILE_SIDE),
        rows=math.ceil(height / TILE_SIDE),
        near_plane=near_plane,
        far_plane=far_plane,
        blur=blur,
        antialiased=antialiased,
        seconds_per_x=along_x * readout_time / width,
        seconds_per_y=along_y * readout_time / height,
        width=width,
        height=height,
    )


def lidar_view(
    rays: TiledRays,
    *,
    divergence: tuple[float, float],
    near_plane: float = 0.2,
    far_plane: float = 300.0,
    antialiased: bool = True,
    elevations: tuple[float, float] = (-STEEPEST, STEEPEST),
) -> View:
    """A lidar's view of its tiled rays, blurred by the geometric mean of the two beam divergences. It shows the
    Gaussians whose centres lie between the two `elevations`."""
    return View(
        sensor="Lidar",
        arrays=[rays.rays, rays.ids, rays.boxes, rays.phase],
        ray_count=rays.count,
        columns=rays.columns,
        rows=rays.rows,
        near_plane=near_plane,
        far_plane=far_plane,
        lowest_sine=math.sin(max(elevations[0], -STEEPEST)),
        highest_sine=math.sin(min(elevations[1], STEEPEST)),
        blur=divergence[0] * divergence[1],
        antialiased=antialiased,
        seconds_per_x=1 / rays.spin_rate if rays.spin_rate else 0.0,
        origin_height=rays.origin_height,
    )
