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
from splatad_ns.geometry.motion import Motion
from splatad_ns.kernels import rasterization
from splatad_ns.kernels.pipeline import Bodies, Gaussians, project
from splatad_ns.kernels.views import camera_view
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.scene import NEAR_PLANE, Scene
from splatad_ns.simulation import Directional, Lighting, Simulator
from splatad_ns.simulation.baking import snapshot
from splatad_ns.training import presets
from splatad_ns.training.training import Training

CLOUD_GAUSSIANS, CLOUD_SIZE, CLOUD_FOCAL = 500_000, (960, 540), 700
LIGHTING = Lighting(recorded=0, ambient=(0.2, 0.2, 0.2), sun=Directional(), headlights="ego")
FRAME_TIME = 0.1
WINOGRAD = 4
"""How many times fewer multiplications a CPU needs for a 3×3 convolution."""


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
    """The street's image and its sweep through the scene, and then its Gaussians through `rasterization` alone."""
    yield from (render_case(scene, capture) for capture in log.captures)
    yield from splat_cases(scene, log)


def render_case(scene: Scene, capture: ImageCapture | SweepCapture) -> Case:
    """The scene's own render of a capture, with its decoder and, for a sweep, the tiling of the rays."""
    scene.freeze()

    @torch.no_grad()
    def render() -> object:
        viewpoint = scene.rig.viewpoint(capture.sensor.name, capture.time)
        if isinstance(capture, ImageCapture):
            return scene.render_camera(capture.sensor, viewpoint)
        return scene.render_lidar(LidarRays.of(capture.sensor, capture.load(), scene.device), viewpoint)

    name = "street camera" if isinstance(capture, ImageCapture) else "street lidar"
    return Case(name, render, work_of(scene, capture))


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
    """A training step on the image and one on the sweep, late in a run: at full size, and with no densification."""
    parts = {"step on an image": replace(log, sweeps=()), "step on a sweep": replace(log, images=())}
    works = {name: work_of(scene, part.captures[0]) for name, part in parts.items()}  # before a step changes the scene
    for name, part in parts.items():
        yield Case(name, stepping(scene, part, presets.Preset.steps * 3 // 4, preset), works[name])


def stepping(scene: Scene, log: DriveLog, first: int, preset: presets.PresetName = "default") -> Callable[[], object]:
    """A function that takes the next step of a run of the paper's length, each time that it is called."""
    training = Training(scene, log, presets.preset(preset).training, presets.Preset.steps)
    steps = itertools.count(first)
    return autotuned()(lambda: training.step(next(steps)))


@contextmanager
def autotuned() -> Iterator[None]:
    """Lets cuDNN try its algorithms on each new shape and keep the fastest, as it does under ns-train."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def lit_case(scene: Scene, log: DriveLog) -> Case:
    """The benchmark's case of a lit camera that drives through a scene, with its unlit twin."""
    scene.freeze()
    simulator, (image,) = Simulator(scene), log.images
    unlit = driving(simulator, image.sensor.name, image.time)
    lit = driving(simulator.with_lighting(LIGHTING), image.sensor.name, image.time)
    return Case("street lit", lit, work_of(scene, image), unlit=unlit)


def driving(simulator: Simulator, camera: str, start: float) -> Callable[[], object]:
    """A function that renders the next frame at each call. A repeated frame would find its shadow maps cached."""
    frames, length = itertools.count(), simulator.span[1] - start
    return lambda: simulator.render_camera(camera, start + next(frames) * FRAME_TIME % length)


def _rasterizations(name: str, tensors: list[Tensor], width: int, height: int, near: float = 0.01) -> Iterator[Case]:
    """`tensors` are the first seven arguments of `rasterization`."""
    means, quats, scales, opacities, colours, viewmats, matrices = tensors
    view = camera_view(matrices[0], width, height, near_plane=near, antialiased=False)
    splats = project(Gaussians(means, quats, scales, opacities, colours), Bodies(Motion.at_rest(viewmats)), view)
    work = Work.of(splats, view, colours.shape[1])
    del splats
    leaves = [tensor.detach().requires_grad_() for tensor in tensors[:5]]
    gradient = torch.rand(1, height, width, colours.shape[1], device=means.device)

    def forward(render: Callable[..., Any]) -> object:
        return render(*tensors, width, height, near_plane=near)

    def both_ways(render: Callable[..., Any]) -> object:
        image, _, _ = render(*leaves, viewmats, matrices, width, height, near_plane=near)
        return torch.autograd.grad(image, leaves, gradient)

    yield Case(name, functools.partial(forward, rasterization), work, forward)
    yield Case(f"{name} and backward", functools.partial(both_ways, rasterization), work, both_ways)


@torch.no_grad()
def work_of(scene: Scene, capture: ImageCapture | SweepCapture) -> Work:
    """Counts what the scene's render of a capture has to do."""
    viewpoint = scene.rig.viewpoint(capture.sensor.name, capture.time)
    if isinstance(capture, ImageCapture):
        view = scene.camera_view(capture.sensor)
    else:
        view = scene.lidar_view(LidarRays.of(capture.sensor, capture.load(), scene.device))
    decoder = scene.camera_decoder if isinstance(capture, ImageCapture) else scene.lidar_decoder
    gaussians = scene.gaussians.tensors()
    filters = [layer.weight for layer in decoder.modules() if isinstance(layer, nn.Conv2d)]
    weights = sum(each.numel() // (WINOGRAD if each.is_cpu and each.shape[-1] == 3 else 1) for each in filters)
    _, bodies = scene.pose(viewpoint, moving=True)
    return Work.of(project(gaussians, bodies, view), view, gaussians.features.shape[1], weights)
