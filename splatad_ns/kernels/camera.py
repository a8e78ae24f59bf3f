"""`rasterization`: gsplat's function of that name, with a rolling shutter, on either device."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels import checks
from splatad_ns.kernels.lenses import Projection
from splatad_ns.kernels.meta import describe
from splatad_ns.kernels.pipeline import Bodies, Gaussians, blend, project
from splatad_ns.kernels.views import READOUT_AXES, TILE_SIDE, camera_view
from splatad_ns.sensors import Distortion, Lens, Readout

MAX_SIDE = 2**14
IDEAL = {"fisheye": Projection.RADIAL, "ortho": Projection.PARALLEL}


def rasterization(
    means: Float[Tensor, "N 3"],
    quats: Float[Tensor, "N 4"],
    scales: Float[Tensor, "N 3"],
    opacities: Float[Tensor, " N"],
    colors: Float[Tensor, "*C N D"] | Float[Tensor, "*C N K 3"],
    viewmats: Float[Tensor, "C 4 4"],
    Ks: Float[Tensor, "C 3 3"],
    width: int,
    height: int,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    radius_clip: float = 0.0,
    eps2d: float = 0.3,
    sh_degree: int | None = None,
    packed: bool = True,
    tile_size: int = 16,
    backgrounds: Float[Tensor, "C D"] | None = None,
    render_mode: Literal["RGB", "D", "ED", "RGB+D", "RGB+ED"] = "RGB",
    sparse_grad: bool = False,
    absgrad: bool = False,
    rasterize_mode: Literal["classic", "antialiased"] = "classic",
    channel_chunk: int = 32,
    distributed: bool = False,
    camera_model: str = "pinhole",
    covars: Tensor | None = None,
    *,
    velocities: Float[Tensor, "N 3"] | None = None,
    linear_velocity: Float[Tensor, "C 3"] | None = None,
    angular_velocity: Float[Tensor, "C 3"] | None = None,
    readout_time: float = 0.0,
    readout_direction: Readout = "top_to_bottom",
    distortion: Distortion | None = None,
) -> tuple[Float[Tensor, "C H W X"], Float[Tensor, "C H W 1"], dict[str, Any]]:
    """Render Gaussians into cameras, and return the images, their alphas and `meta`.

    The arguments up to `covars` are those of gsplat 1.4. `channel_chunk` has no effect. A Gaussian with a value
    that is not finite is skipped. Gradients reach every tensor but `Ks`.

    Args:
        velocities: of the Gaussians, in the world frame, in metres per second.
        linear_velocity: of each camera, in its own frame.
        angular_velocity: of each camera, in its own frame, in radians per second.
        readout_time: seconds from one edge of the image to the other. The poses hold for its middle.
        readout_direction: the order in which rows or columns are exposed.
        distortion: the cameras' lens model, in place of `camera_model`. `Ks` are then read on the host. A fisheye
            sees past 90° from its axis, and its depth is range.
    """
    lacking = {"sparse_grad": sparse_grad, "distributed": distributed, "covars": covars is not None}
    lacking[f"tile_size={tile_size!r}"] = tile_size != TILE_SIDE
    if any(lacking.values()):
        raise NotImplementedError(f"rasterization does not support {', '.join(k for k in lacking if lacking[k])}")
    tensors = checks.Tensors()
    tensors.gaussians(means, quats, scales, opacities, velocities)
    tensors.require("viewmats", viewmats, "C", 4, 4)
    tensors.require("Ks", Ks, "C", 3, 3)
    tensors.allow("linear_velocity", linear_velocity, "C", 3)
    tensors.allow("angular_velocity", angular_velocity, "C", 3)
    checks.integer("the length of viewmats", len(viewmats), 1, checks.MAX_COUNT)
    palettes = _colors_by_camera(colors, sh_degree, means, viewmats, tensors)
    tensors.allow("backgrounds", backgrounds, "C", palettes[0].shape[1])
    checks.integer("width", width, 1, MAX_SIDE)
    checks.integer("height", height, 1, MAX_SIDE)
    checks.planes(near_plane, far_plane)
    for name, value in {"radius_clip": radius_clip, "eps2d": eps2d, "readout_time": readout_time}.items():
        checks.number(name, value, at_least=0)
    checks.choice("render_mode", render_mode, ("RGB", "D", "ED", "RGB+D", "RGB+ED"))
    checks.choice("rasterize_mode", rasterize_mode, ("classic", "antialiased"))
    checks.choice("readout_direction", readout_direction, READOUT_AXES)
    checks.choice("camera_model", camera_model, ("pinhole", *IDEAL))
    if distortion is not None and (not isinstance(distortion, Distortion) or camera_model != "pinhole"):
        raise ValueError("distortion must be a Distortion, and camera_model must then be left out")

    still = viewmats.new_zeros(len(viewmats), 3)
    linear, angular = (still if rate is None else -rate for rate in (linear_velocity, angular_velocity))
    gaussians = Gaussians(means, quats, scales, opacities, palettes[0], velocities)
    views, projected = [], []
    for c, palette in enumerate(palettes):
        view = camera_view(
            Ks[c],
            width,
            height,
            readout_time=readout_time,
            readout_direction=readout_direction,
            near_plane=near_plane,
            far_plane=far_plane,
            blur=eps2d,
            antialiased=rasterize_mode == "antialiased",
        )
        if camera_model in IDEAL:
            view = view.ideal(IDEAL[camera_model])
        elif distortion is not None:
            lens = Lens.of_matrix(width, height, Ks[c].tolist(), distortion)
            if not (np.isfinite(lens.matrix).all() and lens.matrix.diagonal().min() > 0):
                raise ValueError("with a distortion, Ks must be finite and have positive focal lengths")
            view = view.through(lens)
        view = replace(view, absgrad=absgrad)
        world = Bodies(Motion.moving(viewmats[c, None], linear[c, None], angular[c, None]))
        views.append(view)
        projected.append(project(replace(gaussians, features=palette), world, view))
    meta, projected = describe(projected, views[0], len(means), radius_clip, packed)

    images, alphas = [], []
    for c, (splats, palette, view) in enumerate(zip(projected, palettes, views, strict=True)):
        out = blend(splats, palette if "RGB" in render_mode else palette[:, :1], view)
        image = out.features if backgrounds is None else out.features + (1 - out.alpha[:, None]) * backgrounds[c]
        if render_mode != "RGB":
            depth = (out.mean_depth if render_mode.endswith("ED") else out.expected_depth)[:, None]
            image = torch.cat([image, depth], dim=1) if "RGB" in render_mode else depth
        images.append(image.view(height, width, -1))
        alphas.append(out.alpha.view(height, width, 1))
    return _stacked(images), _stacked(alphas), meta


def _stacked(parts: list[Tensor]) -> Tensor:
    return parts[0][None] if len(parts) == 1 else torch.stack(parts)


def _colors_by_camera(
    colors: Tensor, sh_degree: int | None, means: Tensor, viewmats: Tensor, tensors: checks.Tensors
) -> list[Float[Tensor, "N D"]]:
    shape: tuple[int | str, ...] = ("N", "D") if sh_degree is None else ("N", "K", 3)
    shared = not isinstance(colors, Tensor) or colors.dim() <= len(shape)
    tensors.require("colors", colors, *(shape if shared else ("C", *shape)))
    palettes = [colors] * len(viewmats) if shared else list(colors)
    if sh_degree is None:
        checks.integer("the number of channels of colors", colors.shape[-1], 1, checks.MAX_COUNT)
        return palettes

    from gsplat.cuda._torch_impl import _spherical_harmonics  # plain PyTorch; importing gsplat is slow

    checks.integer("sh_degree", sh_degree, 0, 4)
    checks.integer("the number of coefficients of colors", colors.shape[-2], (sh_degree + 1) ** 2, checks.MAX_COUNT)
    # What the kernels will skip is made finite here, or its NaNs would spread through the gradients.
    invertible = (viewmats + torch.linalg.inv_ex(viewmats).inverse).isfinite().flatten(1).all(dim=1)
    viewmats = torch.where(invertible[:, None, None], viewmats, torch.eye(4, device=viewmats.device))
    centres = torch.linalg.inv_ex(viewmats).inverse[:, :3, 3]
    means = torch.where(means.isfinite(), means, 0)
    shaded = [
        _spherical_harmonics(sh_degree, means - centre, torch.where(palette.isfinite(), palette, 0))
        for centre, palette in zip(centres, palettes, strict=True)
    ]
    return [
        torch.where(palette.isfinite().all(dim=1), (rgb + 0.5).clamp(min=0), torch.nan)
        for rgb, palette in zip(shaded, palettes, strict=True)
    ]
