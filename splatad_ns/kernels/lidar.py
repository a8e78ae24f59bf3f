"""`lidar_rasterization`: the twin of `rasterization` for any list of lidar rays."""

from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels import checks
from splatad_ns.kernels.pipeline import Bodies, Gaussians, blend, project
from splatad_ns.kernels.rays import tile_rays
from splatad_ns.kernels.views import lidar_view


def lidar_rasterization(
    means: Float[Tensor, "N 3"],
    quats: Float[Tensor, "N 4"],
    scales: Float[Tensor, "N 3"],
    opacities: Float[Tensor, " N"],
    features: Float[Tensor, "N D"],
    viewmat: Float[Tensor, "4 4"],
    azimuths: Float[Tensor, " R"],
    elevations: Float[Tensor, " R"],
    *,
    times: Float[Tensor, " R"] | None = None,
    heights: Float[Tensor, " R"] | None = None,
    clear_ranges: Float[Tensor, " R"] | None = None,
    measured_ranges: Float[Tensor, " R"] | None = None,
    spin_rate: float = 0.0,
    velocities: Float[Tensor, "N 3"] | None = None,
    linear_velocity: Float[Tensor, " 3"] | None = None,
    angular_velocity: Float[Tensor, " 3"] | None = None,
    divergence: tuple[float, float] = (3e-3, 1.5e-3),
    near_plane: float = 0.2,
    far_plane: float = 300.0,
    rasterize_mode: Literal["classic", "antialiased"] = "antialiased",
) -> tuple[Float[Tensor, "R D"], Float[Tensor, "R 1"], dict[str, Tensor]]:
    """Render Gaussians along the rays of one sweep, and return the blended features, the alphas and `meta`.

    `meta` holds, for each ray, `expected_range` (Σ wᵢ rᵢ, not divided by alpha), `median_range` (where alpha reaches
    a half, or else the expected range over alpha), `line_of_sight` and `agreement`. Gradients reach the Gaussians,
    `viewmat` and all velocities, but not the rays. A Gaussian or a ray that is not finite is skipped, as is a Gaussian
    whose centre lies within 5° of a pole.

    Args:
        viewmat: the lidar from the world, at time 0.
        azimuths: atan2(y, x) of each ray, in radians, in the frame that the lidar had when it fired.
        elevations: radians above the xy plane.
        times: when each ray was fired, in seconds. They may span up to two revolutions.
        heights: each ray leaves from (0, 0, height). Their spread should be small beside the ranges.
        clear_ranges: `line_of_sight` sums the alphas of the Gaussians whose centres are nearer than this.
        measured_ranges: `agreement` is Σ wᵢ · 0.4 / (0.4 + |rᵢ − this|), which reaches 1 only for an opaque surface at
            this range. It is 0 where this is not positive.
        spin_rate: the change of azimuth with `times` in radians per second, negative for clockwise. With it, each
            Gaussian's motion is linearised about the time at which the beams meet it; without it, about time 0.
        velocities: of the Gaussians, in the world frame, in metres per second.
        linear_velocity: of the lidar, in its own frame.
        angular_velocity: of the lidar's frame, not of its beams, in that frame.
        divergence: of the beam, horizontal and vertical, in radians.
        near_plane: the least range of a Gaussian's centre.
        far_plane: the greatest.
    """
    tensors = checks.Tensors()
    tensors.gaussians(means, quats, scales, opacities, velocities)
    tensors.require("features", features, "N", "D")
    tensors.require("viewmat", viewmat, 4, 4)
    tensors.require("azimuths", azimuths, "R")
    tensors.require("elevations", elevations, "R")
    known = {"clear_ranges": clear_ranges, "measured_ranges": measured_ranges}
    for name, value in ({"times": times, "heights": heights} | known).items():
        tensors.allow(name, value, "R")
    tensors.allow("linear_velocity", linear_velocity, 3)
    tensors.allow("angular_velocity", angular_velocity, 3)
    checks.integer("the number of channels of features", features.shape[1], 1, checks.MAX_COUNT)
    checks.number("spin_rate", spin_rate)
    if not isinstance(divergence, tuple | list) or len(divergence) != 2:
        raise TypeError(f"divergence must be a pair of angles, not {divergence!r}")
    for angle in divergence:
        checks.number("divergence", angle, at_least=0)
    checks.planes(near_plane, far_plane)
    checks.choice("rasterize_mode", rasterize_mode, ("classic", "antialiased"))

    zeros = torch.zeros_like(azimuths)
    times, spin_rate = (zeros, 0.0) if times is None else (times, spin_rate)
    rays = tile_rays(azimuths, elevations, times, zeros if heights is None else heights, spin_rate)
    antialiased = rasterize_mode == "antialiased"
    view = lidar_view(rays, divergence=divergence, near_plane=near_plane, far_plane=far_plane, antialiased=antialiased)
    linear, angular = (viewmat.new_zeros(3) if rate is None else -rate for rate in (linear_velocity, angular_velocity))
    gaussians = Gaussians(means, quats, scales, opacities, features, velocities)
    splats = project(gaussians, Bodies(Motion.moving(viewmat[None], linear[None], angular[None])), view)
    out = blend(splats, features, view, **known)
    meta = {"expected_range": out.expected_depth, "median_range": out.median_depth, "line_of_sight": out.line_of_sight}
    return out.features, out.alpha[:, None], meta | {"agreement": out.agreement}
