"""`SplatScene`: the Gaussians of any 3DGS file, rendered and relit."""

import os
from pathlib import Path
from typing import cast

import numpy as np
import torch
from gsplat.cuda._torch_impl import _spherical_harmonics
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from splatad_ns.kernels.devices import choose_device
from splatad_ns.kernels.pipeline import Bodies, Cloud, blend, project
from splatad_ns.lighting.casters import view_of
from splatad_ns.lighting.frustum import Frustum, on_device
from splatad_ns.lighting.gbuffer import GBuffer
from splatad_ns.lighting.scenery import Scenery
from splatad_ns.lighting.settings import Lighting
from splatad_ns.lighting.shading import shade
from splatad_ns.lighting.surfaces import Drawn, fill, renumbered
from splatad_ns.scene.motion import rotation_matrix_of
from splatad_ns.scene.snapshot import quaternion_product
from splatad_ns.simulation.errors import SimulationError, look_up
from splatad_ns.simulation.splat_file import TURNS, StoredSplats, Up, read_splats

USUAL_UPS: dict[Up, tuple[int, int]] = {"-y": (1, -1), "z": (2, 1)}
"""COLMAP's, and nerfstudio's and Blender's, each with its column and its sign."""
SKY_RADII = 12.0
"""Gaussians this many radii from the centre are the sky."""


class SplatScene:
    """Its world is the file's, in the file's unit, turned so that z is up.

    `centre` and `radius` give the ball that holds most of the Gaussians.
    """

    def __init__(self, splats: StoredSplats, up: Up | None = None, device: torch.device | str = "cpu") -> None:
        self._splats, self.up = splats, cast(Up, up or splats.up or _likely_up(splats))
        turn = Rotation.from_rotvec(look_up(TURNS, self.up, "axis"), degrees=True)
        means, quats, scales, opacities, self._harmonics = (each.to(device) for each in splats[:5])
        self._world_from_file = on_device(turn.as_matrix(), means.device)
        quats = quaternion_product(on_device(np.roll(turn.as_quat(), 1), means.device)[None], quats)
        means = means @ self._world_from_file.T
        self._cloud = Cloud(means, quats, scales, opacities, opacities[:, None], raw=True)

        centre = means.median(dim=0).values
        distances, width = (means - centre).norm(dim=1), _quantile(scales.median(dim=1).values.exp(), 0.9)
        self.centre = centre.cpu().double().numpy()
        self.radius = max(_quantile(distances, 0.8), 3 * width)
        self._scenery = Scenery(self._cloud, distances > SKY_RADII * self.radius, max(width, self.radius / 200))

    @staticmethod
    def load(path: Path | str, up: Up | None = None, device: torch.device | str | None = None) -> "SplatScene":
        """From a .ply or a .splat. By default `up` is what the file says, or else guessed."""
        device = choose_device(str(device) if device else None)
        return SplatScene(read_splats(Path(os.path.expanduser(path))), up, device)

    def turned(self, up: Up) -> "SplatScene":
        return SplatScene(self._splats, up, self._harmonics.device)

    @staticmethod
    def check(lighting: Lighting | None) -> None:
        if lighting and (bodies := [light.fixed_to for light in lighting.given_lights if light.fixed_to]):
            raise SimulationError(f"A splat file has no '{bodies[0]}' to fix a light to. Leave out fixed_to.")

    def __len__(self) -> int:
        return len(self._harmonics)

    @torch.no_grad()
    def render(self, camera: Frustum, lighting: Lighting | None = None) -> Float[Tensor, "H W 3"]:
        """On black. There is no vehicle and no road, so no headlights and no street lamps."""
        if lighting is None:
            return self._draw(camera).colour
        self.check(lighting)
        casters = self._scenery.casters(self._cloud, np.eye(4)[None], np.ones(1, bool))
        return shade(self.gbuffer(camera, lighting), lighting, lighting.given_lights, casters)

    @torch.no_grad()
    def gbuffer(self, camera: Frustum, lighting: Lighting) -> GBuffer:
        return fill(self._draw(camera), self._scenery, lighting.normals, lighting.depth)

    def _draw(self, camera: Frustum) -> Drawn:
        device, size = self._harmonics.device, (camera.height, camera.width)
        still, view = torch.zeros(1, 3, device=device), view_of(camera, device, antialiased=False)
        bodies = Bodies(on_device(camera.view_from_world, device)[None], still, still)
        splats = project(self._cloud, bodies, view)
        rows = splats.ids[:, 0].contiguous()
        rays = (self._cloud.means.index_select(0, rows) - on_device(camera.position, device)) @ self._world_from_file
        degree = round(self._harmonics.shape[1] ** 0.5) - 1
        colours = (_spherical_harmonics(degree, rays, self._harmonics.index_select(0, rows)) + 0.5).clamp_(min=0)
        blended = blend(renumbered(splats), colours, view)
        colour = blended.features.view(*size, 3).clamp(0, 1)
        return Drawn(
            colour, blended.median_depth.view(size), blended.alpha.view(size), camera, view, self._cloud, bodies, splats
        )


def _likely_up(splats: StoredSplats) -> Up:
    """The usual axis with the most level ground beneath the rest."""
    step = len(splats.means) // 100_000 + 1
    means, quats, scales, opacities = (each[::step] for each in splats[:4])
    areas = (scales.sum(dim=1) - scales.amin(dim=1)).exp() * opacities.sigmoid()
    areas.clamp_(max=_quantile(areas, 0.9))
    normals = rotation_matrix_of(quats)[torch.arange(len(quats)), :, scales.argmin(dim=1)]

    def ground(up: Up) -> float:
        column, sign = USUAL_UPS[up]
        heights = sign * means[:, column]
        return float((areas * normals[:, column] ** 8)[heights < _quantile(heights, 0.3)].sum())

    return max(USUAL_UPS, key=ground)


def _quantile(values: Float[Tensor, " N"], share: float) -> float:
    """PyTorch's own refuses over 16 million values."""
    return float(np.quantile(values.cpu().numpy(), share))
