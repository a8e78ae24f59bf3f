"""What is timed. Each case is all that a user waits for, from the call to the finished tensors."""

import functools
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from splatad_ns.benchmark.work import Work
from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture
from splatad_ns.kernels import rasterization
from splatad_ns.kernels.pipeline import Bodies, Gaussians, project
from splatad_ns.kernels.views import camera_view
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.scene import NEAR_PLANE, Scene
from splatad_ns.scene.snapshot import snapshot
from splatad_ns.training import presets
from splatad_ns.training.training import Training

CLOUD_GAUSSIANS, CLOUD_SIZE, CLOUD_FOCAL = 500_000, (960, 540), 700


@dataclass(frozen=True)
class Case:
    name: str
    run: Callable[[], object]
    work: Work
    run_with: Callable[[Callable[..., Any]], object] | None = None
    """The same through another function with the arguments of gsplat's `rasterization`."""
    unlit: Callable[[], object] | None = None
    """The same without lighting."""


def cloud_cases(device: torch.device, shrink: int = 1) -> Iterator[Case]:
    """Random Gaussians that fill a view, more of them near than far."""
    count, (width, height) = CLOUD_GAUSSIANS // shrink**2, (side // shrink for side in CLOUD_SIZE)
    generator = torch.Generator().manual_seed(0)
    uniform, normal = (functools.partial(draw, count, generator=generator) for draw in (torch.rand, torch.randn))
    z = 2 + 60 * uniform(1) ** 1.5
    means = torch.cat([(uniform(2) - 0.5) * torch.tensor([width, height]) * z / CLOUD_FOCAL, z], dim=1)
    scales = z / CLOUD_FOCAL * (0.3 + 0.7 * normal(3)).exp()
    gaussians = [means, normal(4), scales, 0.05 + 0.6 * uniform(), uniform(3)]
    matrix = torch.tensor([[CLOUD_FOCAL, 0, width / 2], [0, CLOUD_FOCAL, height / 2], [0, 0, 1]])
    tensors = [tensor.to(device) for tensor in (*gaussians, torch.eye(4)[None], matrix[None])]
    yield from _rasterizations("cloud", tensors, width, height)


def street_cases(scene: Scene, log: DriveLog) -> Iterator[Case]:
    yield camera_case(scene, log)
    yield lidar_case(scene, log)
    yield from splat_cases(scene, log)


def camera_case(scene: Scene, log: DriveLog) -> Case:
    """The scene's own render, with its decoder."""
    (image,) = log.images
    scene.gaussians.prepare_culling()

    @torch.no_grad()
    def camera() -> object:
        return scene.render_camera(image.sensor, scene.rig.viewpoint(image.sensor.name, image.time))

    return Case("street camera", camera, work_of(scene, image))


def lidar_case(scene: Scene, log: DriveLog) -> Case:
    """The scene's own render, with the tiling of the rays and its decoder."""
    (sweep,) = log.sweeps
    scene.gaussians.prepare_culling()

    @torch.no_grad()
    def lidar() -> object:
        rays = LidarRays.of(sweep.sensor, sweep.load(), scene.device)
        return scene.render_lidar(rays, scene.rig.viewpoint(sweep.sensor.name, sweep.time))

    return Case("street lidar", lidar, work_of(scene, sweep))


def splat_cases(scene: Scene, log: DriveLog) -> Iterator[Case]:
    """The scene's Gaussians at one instant, as gsplat can draw them."""
    (image,) = log.images
    with torch.no_grad():
        still, pose = snapshot(scene, image.time), scene.rig.viewpoint(image.sensor.name, image.time).motion.matrix()
    gaussians = [still.means, still.quats, still.scales.exp(), still.opacities.sigmoid()]
    tensors = [*gaussians, scene.gaussians.params["features"].detach(), pose.inverse()[None]]
    tensors.append(pose.new_tensor(image.sensor.lens.matrix)[None])
    yield from _rasterizations("street splats", tensors, image.sensor.width, image.sensor.height, NEAR_PLANE)


def step_cases(scene: Scene, log: DriveLog, preset: presets.PresetName = "default") -> Iterator[Case]:
    works = [work_of(scene, capture) for capture in log.captures]  # before a step changes the scene
    for capture, work in zip(log.captures, works, strict=True):
        yield step_case(scene, log, capture, work, preset)


def step_case(
    scene: Scene,
    log: DriveLog,
    capture: ImageCapture | SweepCapture,
    work: Work,
    preset: presets.PresetName = "default",
) -> Case:
    """Steps on one capture from the second half of a run: at full size, and with no densification."""
    if isinstance(capture, ImageCapture):
        name, part = "step on an image", replace(log, images=(capture,), sweeps=())
    else:
        name, part = "step on a sweep", replace(log, images=(), sweeps=(capture,))
    return Case(name, stepping(scene, part, presets.Preset.steps * 3 // 4, preset), work)


def stepping(scene: Scene, log: DriveLog, first: int, preset: presets.PresetName = "default") -> Callable[[], object]:
    """Each call takes the next step of a run of the paper's length."""
    training, steps = (
        Training(scene, log, presets.preset(preset).training, presets.Preset.steps),
        itertools.count(first),
    )

    def step() -> object:
        with autotuned():
            return training.step(next(steps))

    return step


@contextmanager
def autotuned() -> Iterator[None]:
    """cuDNN tries its algorithms on each new shape and keeps the fastest, as it does under ns-train."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def _rasterizations(name: str, tensors: list[Tensor], width: int, height: int, near: float = 0.01) -> Iterator[Case]:
    """`tensors` are the first seven arguments of `rasterization`."""
    means, quats, scales, opacities, colours, viewmats, matrices = tensors
    view = camera_view(
        matrices[0],
        width,
        height,
        readout_time=0,
        readout_direction="top_to_bottom",
        near_plane=near,
        antialiased=False,
    )
    still = means.new_zeros(1, 3)
    splats = project(Gaussians(means, quats, scales, opacities, colours), Bodies(viewmats, still, still), view)
    work = Work.of(splats, view, colours.shape[1])
    del splats
    leaves = [tensor.detach().requires_grad_() for tensor in tensors[:5]]
    gradient = torch.rand(1, height, width, colours.shape[1], device=means.device)

    def forward(render: Callable[..., Any]) -> object:
        return render(*tensors, width, height, near_plane=near)

    def both_ways(render: Callable[..., Any]) -> object:
        return torch.autograd.grad(
            render(*leaves, viewmats, matrices, width, height, near_plane=near)[0], leaves, gradient
        )

    yield Case(name, functools.partial(forward, rasterization), work, forward)
    yield Case(f"{name} and backward", functools.partial(both_ways, rasterization), work, both_ways)


@torch.no_grad()
def work_of(scene: Scene, capture: ImageCapture | SweepCapture) -> Work:
    viewpoint = scene.rig.viewpoint(capture.sensor.name, capture.time)
    if isinstance(capture, ImageCapture):
        view = scene.camera_view(capture.sensor)
    else:
        view = scene.lidar_view(LidarRays.of(capture.sensor, capture.load(), scene.device))
    decoder = scene.camera_decoder if isinstance(capture, ImageCapture) else scene.lidar_decoder
    cloud = scene.gaussians.tensors()
    weights = sum(layer.weight.numel() for layer in decoder.modules() if isinstance(layer, nn.Conv2d))
    return Work.of(project(cloud, scene.pose(viewpoint, moving=True)[1], view), view, cloud.features.shape[1], weights)
