"""Bakes the camera decoder into plain colours and opacities, which any splat viewer can show.

Such a viewer has no decoder, no rolling shutter and no antialiasing. So the colours and opacities are fitted, through
a render without those, to the scene's own pictures from its training cameras.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from scipy.spatial.transform import Rotation
from torch import Tensor

from splatad_ns.drive.selection import spread
from splatad_ns.formats.splat_file import Snapshot
from splatad_ns.geometry.motion import quaternion_product, rotate
from splatad_ns.kernels.develop import HORIZON
from splatad_ns.kernels.pipeline import blend, project
from splatad_ns.scene.gaussians import GaussianParameters
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import Scene, SceneState
from splatad_ns.scene.sky import Sky
from splatad_ns.sensors import Camera

FITTED_VIEWS, SCORED_VIEWS, ROUNDS = 60, 8, 6
MOST_PIXELS = 500_000
COLOUR_RATE, OPACITY_RATE = 0.01, 0.05
DOME_RADIUS, DOME_GAUSSIANS = 10_000.0, 12_000
"""Metres, and the most Gaussians. A small scene gets a tenth of its own number."""
INVISIBLE = -20.0
"""An opacity logit that the exporter leaves out."""


@dataclass(frozen=True)
class Baked:
    scene: Scene
    gaussians: GaussianParameters
    """The scene's, then those that stand for its sky map."""
    colours: Float[Tensor, "N 3"]
    opacities: Float[Tensor, " N"]
    """Logits."""

    @staticmethod
    def unbaked(scene: Scene) -> "Baked":
        """The scene's base colours and opacities, from which baking starts."""
        parameters = scene.gaussians if scene.sky is None else _with_dome(scene.gaussians, scene.sky)
        base = parameters.tensors()
        return Baked(scene, parameters, base.features.detach()[:, :3].clamp(0, 1), base.opacities.detach().clone())

    def snapshot(self, time: float | None = None) -> Snapshot:
        """The baked Gaussians in the world at a time, by default the drive's start."""
        state = self.scene.state_at(self.scene.recording.span[0] if time is None else time, self.gaussians)
        gaussians = replace(state.gaussians, features=self.colours, opacities=self.opacities)
        return snapshot(self.scene, state=replace(state, gaussians=gaussians))

    def render(self, camera: Camera, viewpoint: Viewpoint) -> Float[Tensor, "H W 3"]:
        """Renders as a splat viewer would, on the scene's background."""
        scene = self.scene
        with torch.no_grad():
            state = scene.state_at(viewpoint.time, self.gaussians)
            _, bodies = scene.pose(viewpoint, False, state)
        fixed = {name: getattr(state.gaussians, name).detach() for name in ("means", "quats", "scales")}
        gaussians = replace(state.gaussians, **fixed, features=self.colours, opacities=self.opacities, velocities=None)
        view = replace(scene.camera_view(camera), antialiased=False)
        blended = blend(project(gaussians, bodies, view), self.colours, view)
        return (blended.features + (1 - blended.alpha[:, None]) * scene.background).view(camera.height, camera.width, 3)

    @torch.no_grad()
    def fidelity(self) -> float | None:
        """The mean PSNR against the scene's own pictures, from between the fitted views. `None` with no cameras."""
        views = _views(self.scene, SCORED_VIEWS, later=0.05)
        errors = [(self.render(*view) - self.scene.render_camera(*view).rgb).square().mean() for view in views]
        return float(-10 * torch.stack(errors).clamp(min=1e-10).log10().mean()) if errors else None


@torch.inference_mode(False)
def bake(scene: Scene, progress: Callable[[Sequence[int]], Iterable[int]] = iter) -> Baked:
    """Fits colours and opacities to the scene's own pictures. A scene without cameras keeps its base colours."""
    baked, views = Baked.unbaked(scene), _views(scene, FITTED_VIEWS)
    with torch.no_grad():
        targets = [scene.render_camera(*view).rgb.half() for view in views]
    rates = {baked.colours.requires_grad_(): COLOUR_RATE, baked.opacities.requires_grad_(): OPACITY_RATE}
    optimizer = torch.optim.Adam([{"params": [p], "lr": rate} for p, rate in rates.items()], eps=1e-15, fused=True)
    generator = torch.Generator().manual_seed(0)
    order = [int(index) for _ in range(ROUNDS) for index in torch.randperm(len(views), generator=generator)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.1, len(order))
    for index in progress(order):
        with torch.enable_grad():
            optimizer.zero_grad()
            (baked.render(*views[index]) - targets[index]).square().mean().backward()
        optimizer.step()
        schedule.step()
        baked.colours.data.clamp_(0, 1)
    return Baked(scene, baked.gaussians, baked.colours.detach(), baked.opacities.detach())


@torch.no_grad()
def snapshot(scene: Scene, time: float | None = None, state: SceneState | None = None) -> Snapshot:
    """The scene at a time, by default the drive's start. Absent actors are invisible, and so is a Gaussian whose mean
    is not finite, which would make nerfstudio's exporter drop them all."""
    state = state or scene.state_at(scene.recording.span[0] if time is None else time)
    gaussians, bodies = state.gaussians, state.bodies
    assert gaussians.body_ids is not None
    ids = gaussians.body_ids.long()
    means = rotate(bodies.rotation[ids], gaussians.means) + bodies.position[ids]
    shown = state.present[ids] & means.isfinite().all(dim=1)
    rotations = torch.tensor(Rotation.from_matrix(bodies.rotation.cpu().numpy()).as_quat(scalar_first=True)).to(means)
    return Snapshot(
        means.where(shown[:, None], 0),
        quaternion_product(rotations[ids], gaussians.quats),
        gaussians.scales.detach(),
        gaussians.opacities.where(shown, INVISIBLE),
        gaussians.features[:, :3].clamp(0, 1),
    )


@torch.no_grad()
def _with_dome(gaussians: GaussianParameters, sky: Sky) -> GaussianParameters:
    """A viewer knows no sky map, so it becomes Gaussians that are spread evenly over a far dome."""
    count = min(DOME_GAUSSIANS, len(gaussians) // 10 + 1)
    places = torch.arange(count, device=gaussians.body_ids.device) + 0.5
    up, around = HORIZON + (1 - HORIZON) * places / count, places * math.pi * (3 - math.sqrt(5))
    level = (1 - up.square()).sqrt()
    directions = torch.stack([level * around.cos(), level * around.sin(), up], dim=1)
    dome = {name: values.new_zeros(count, *values.shape[1:]) for name, values in gaussians.params.items()}
    dome["means"], dome["features"][:, :3] = DOME_RADIUS * directions, sky.colours(directions)
    dome["quats"][:, 0], dome["opacities"][:] = 1, 4
    dome["scales"][:] = math.log(0.7 * DOME_RADIUS * math.sqrt(math.tau / count))
    params = {name: torch.cat([values, dome[name]]) for name, values in gaussians.params.items()}
    return GaussianParameters(params, torch.cat([gaussians.body_ids, gaussians.body_ids.new_zeros(count)]))


@torch.no_grad()
def _views(scene: Scene, count: int, later: float = 0.0) -> list[tuple[Camera, Viewpoint]]:
    cameras = {camera.name: _reduced(camera) for camera in scene.recording.cameras}
    captures = spread([capture for capture in scene.recording.captures if capture.sensor in cameras], count)
    return [(cameras[each.sensor], scene.rig.viewpoint(each.sensor, each.time + later)) for each in captures]


def _reduced(camera: Camera) -> Camera:
    """Without its name it has no glare, which belongs to the lens and not to the Gaussians."""
    factor = math.ceil(math.sqrt(camera.width * camera.height / MOST_PIXELS))
    return replace(camera.with_lens(camera.lens.binned(factor)), name="")
