"""`SplatScene`: the Gaussians of any 3DGS file, rendered and relit."""

import os
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import torch
from gsplat.cuda._torch_impl import _spherical_harmonics
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from splatad_ns.formats.splat_file import TURNS, StoredSplats, Up, read_splats
from splatad_ns.geometry.motion import Motion, quaternion_product, quaternion_to_matrix
from splatad_ns.kernels.devices import choose_device
from splatad_ns.kernels.pipeline import Bodies, Gaussians, blend, project
from splatad_ns.kernels.surfaces import renumbered
from splatad_ns.kernels.views import camera_view
from splatad_ns.lighting.frustum import Frustum, on_device
from splatad_ns.lighting.scenery import Scenery
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.surfaces import Rasterized, fill
from splatad_ns.render.frame import Frame, Shot, render_frame
from splatad_ns.render.relight import passes_without_vehicle
from splatad_ns.simulation.arguments import look_up

USUAL_UPS: dict[Up, tuple[int, int]] = {"-y": (1, -1), "z": (2, 1)}
"""COLMAP's, and nerfstudio's and Blender's, each with its column and its sign."""
SKY_RADII = 12.0
"""Gaussians this many radii from the centre are the sky."""


class SplatScene:
    """A 3DGS file as a layer. Its world is the file's, in the file's unit, rotated so that z is up.

    `centre` and `radius` give the sphere that holds most of the Gaussians.
    """

    def __init__(self, splats: StoredSplats, up: Up | None = None, device: torch.device | str = "cpu") -> None:
        self._splats, self.up = splats, cast(Up, up or splats.up or _likely_up(splats))
        rotation = Rotation.from_rotvec(look_up(TURNS, self.up, "axis"), degrees=True)
        means, quats, scales, opacities, self._harmonics = (each.to(device) for each in splats[:5])
        self._world_from_file = on_device(rotation.as_matrix(), means.device)
        quats = quaternion_product(on_device(rotation.as_quat(scalar_first=True), means.device)[None], quats)
        means = means @ self._world_from_file.T
        self._gaussians = Gaussians(means, quats, scales, opacities, opacities[:, None], raw=True)

        centre = means.median(dim=0).values
        distances, width = (means - centre).norm(dim=1), _quantile(scales.median(dim=1).values.exp(), 0.9)
        self.centre = centre.cpu().double().numpy()
        self.radius = max(_quantile(distances, 0.8), 3 * width)
        self._scenery = Scenery(self._gaussians, distances > SKY_RADII * self.radius, max(width, self.radius / 200))

    @staticmethod
    def load(path: Path | str, up: Up | None = None, device: torch.device | str | None = None) -> "SplatScene":
        """Reads a .ply or a .splat. By default `up` is what the file says, or else guessed."""
        device = choose_device(device)
        return SplatScene(read_splats(Path(os.path.expanduser(path))), up, device)

    def turned(self, up: Up) -> "SplatScene":
        """The same file with another of its axes as the vertical."""
        return SplatScene(self._splats, up, self._harmonics.device)

    def __len__(self) -> int:
        return len(self._harmonics)

    def render(self, camera: Frustum, lighting: Lighting | None = None) -> Float[Tensor, "H W 3"]:
        """Renders the file on black, relit if a lighting is given, in sRGB from 0 to 1."""
        return render_frame(Shot.still(camera), [self], passes_without_vehicle(lighting, "A splat file")).rgb

    def draw(self, shot: Shot, below: Frame | None) -> Frame:
        """Rasterises the file, as a first layer."""
        camera, gaussians, device = shot.frustum, self._gaussians, self._harmonics.device
        matrix, (height, width) = on_device(camera.lens.matrix, device), camera.shape
        view = camera_view(matrix, width, height, near_plane=camera.near, far_plane=camera.far, antialiased=False)
        bodies = Bodies(Motion.at_rest(on_device(camera.view_from_world, device)[None]))
        splats = project(gaussians, bodies, view)
        blended = blend(renumbered(splats), self._colours(splats.gaussian_ids.contiguous(), camera), view)
        colour = blended.features.view(*camera.shape, 3).clamp(0, 1)
        depth, alpha = blended.median_depth.view(camera.shape), blended.alpha.view(camera.shape)
        drawn = Rasterized(colour, depth, alpha, camera, view, gaussians, bodies, splats)
        return Frame(colour, depth, alpha, partial(fill, drawn, self._scenery), lambda: [self._scenery.still])

    def _colours(self, rows: Tensor, camera: Frustum) -> Float[Tensor, "M 3"]:
        rays = self._gaussians.means.index_select(0, rows) - on_device(camera.position, rows.device)
        degree, harmonics = round(self._harmonics.shape[1] ** 0.5) - 1, self._harmonics.index_select(0, rows)
        return (_spherical_harmonics(degree, rays @ self._world_from_file, harmonics) + 0.5).clamp_(min=0)


def _likely_up(splats: StoredSplats) -> Up:
    """The usual axis with the most level ground beneath the rest."""
    step = len(splats.means) // 100_000 + 1
    means, quats, scales, opacities = (each[::step] for each in splats[:4])
    areas = (scales.sum(dim=1) - scales.amin(dim=1)).exp() * opacities.sigmoid()
    areas.clamp_(max=_quantile(areas, 0.9))
    normals = quaternion_to_matrix(quats)[torch.arange(len(quats)), :, scales.argmin(dim=1)]

    def ground(up: Up) -> float:
        column, sign = USUAL_UPS[up]
        heights = sign * means[:, column]
        return float((areas * normals[:, column] ** 8)[heights < _quantile(heights, 0.3)].sum())

    return max(USUAL_UPS, key=ground)


def _quantile(values: Float[Tensor, " N"], share: float) -> float:
    """PyTorch's own refuses over 16 million values."""
    return float(np.quantile(values.cpu().numpy(), share))
