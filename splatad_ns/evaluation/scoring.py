"""Renders a log's captures and scores them."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from splatad_ns.drive.log import ImageCapture, SweepCapture
from splatad_ns.drive.motion import compensate
from splatad_ns.evaluation.metrics import chamfer_distance, image_metrics, lpips, phantoms
from splatad_ns.kernels.profiling import now
from splatad_ns.render.blending import blended_returns
from splatad_ns.scene.rays import LidarRays
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.rig import Viewpoint
from splatad_ns.scene.scene import RenderedImage, Scene
from splatad_ns.sensors import Sweep
from splatad_ns.training.targets import image_target

Capture = ImageCapture | SweepCapture
Progress = Callable[[Sequence[Any]], Iterable[Any]]


class InSegments(Protocol):
    recording: Recording
    device: torch.device

    def covering(self, time: float) -> list[tuple[float, Scene]]:
        """The scenes that show the recorded drive at a time, each with its share."""


Scenes = Scene | InSegments


@dataclass(frozen=True)
class ScoredImage:
    render: RenderedImage
    truth: Float[Tensor, "H W 3"]
    metrics: dict[str, float]


@dataclass(frozen=True)
class ScoredSweep:
    render: Sweep
    truth: Sweep
    metrics: dict[str, float]


Scored = ScoredImage | ScoredSweep


@torch.no_grad()
def score_image(scene: Scenes, capture: ImageCapture, perceptual: bool = False) -> ScoredImage:
    """Renders and scores an image. `perceptual` adds LPIPS, whose weights are downloaded on first use."""
    camera, truth = capture.sensor, image_target(torch.tensor(capture.load()).to(scene.device))
    covering, start = _covering(scene, capture), now(scene.device)
    render = _image(covering, capture)
    seconds = now(scene.device) - start
    mask = None if capture.mask is None else torch.tensor(capture.mask).to(scene.device)
    metrics = image_metrics(render.rgb, truth, mask) | (lpips(render.rgb, truth, mask) if perceptual else {})
    return ScoredImage(render, truth, metrics | {"megapixels_per_sec": camera.width * camera.height / seconds / 1e6})


@torch.no_grad()
def score_sweep(scene: Scenes, capture: SweepCapture) -> ScoredSweep:
    """Renders and scores a sweep, with range and intensity on the true returns. As in the paper, tiling is untimed."""
    lidar, truth = capture.sensor, capture.load()
    rays = LidarRays.of(lidar, truth, scene.device)
    covering, start = _covering(scene, capture), now(scene.device)
    out = _returns(covering, capture, rays)
    seconds = now(scene.device) - start
    ranges, intensities, returned = out[0].cpu().numpy(), out[1].cpu().numpy(), (out[2] > 0).cpu().numpy()
    sweep = replace(truth, ranges=ranges * returned, intensities=intensities * returned)
    metrics = {
        "ray_drop_accuracy": np.mean(returned == truth.returned),
        "phantom_returns": phantoms(sweep, truth, capture, scene.recording).sum(),
        "megarays_per_sec": len(ranges) / seconds / 1e6,
    }
    name = f"frame {capture.frame} of {lidar.name}"
    if truth.returned.any():
        metrics["depth_median_l2"] = np.median(np.square(ranges - truth.ranges)[truth.returned])
        if truth.intensities.any():
            metrics["intensity_rmse"] = np.sqrt(np.square(intensities - truth.intensities)[truth.returned].mean())
        else:
            warnings.warn(f"intensity_rmse leaves out {lidar.name}: it recorded no intensities.", stacklevel=1)
    else:
        warnings.warn(f"depth_median_l2 and intensity_rmse leave out {name}: no ray returned.", stacklevel=1)
    if truth.returned.any() and returned.any():
        # Both clouds are compensated with the same poses at the same times.
        clouds = (compensate(s, lidar, scene.recording.ego, capture.time)[s.returned] for s in (sweep, truth))
        metrics["chamfer_distance"] = chamfer_distance(*clouds)
    else:
        warnings.warn(f"chamfer_distance leaves out {name}: a cloud has no points.", stacklevel=1)
    return ScoredSweep(sweep, truth, {key: float(value) for key, value in metrics.items()})


def score(scene: Scenes, capture: Capture, perceptual: bool = False) -> Scored:
    """Renders an image or a sweep from its learned pose, and scores it."""
    return score_image(scene, capture, perceptual) if isinstance(capture, ImageCapture) else score_sweep(scene, capture)


def score_each(
    scene: Scenes, captures: Sequence[Capture], perceptual: bool = False, progress: Progress = iter
) -> Iterator[tuple[Capture, Scored]]:
    """Scores captures in turn, after an untimed render of each kind, since the first one compiles kernels."""
    for capture in {type(capture): capture for capture in captures}.values():
        with torch.no_grad():
            if isinstance(capture, ImageCapture):
                _image(_covering(scene, capture), capture)
            else:
                _returns(_covering(scene, capture), capture, LidarRays.of(capture.sensor, capture.load(), scene.device))
    for capture in progress(captures):
        yield capture, score(scene, capture, perceptual)


def _covering(scene: Scenes, capture: Capture) -> list[tuple[float, Scene]]:
    return [(1.0, scene)] if isinstance(scene, Scene) else scene.covering(capture.time)


def _image(covering: Sequence[tuple[float, Scene]], capture: ImageCapture) -> RenderedImage:
    """Of two segments, the colours are blended."""
    renders = [scene.render_camera(capture.sensor, _viewpoint(scene, capture)) for _, scene in covering]
    if len(renders) == 1:
        return renders[0]
    share = covering[1][0]
    return replace(renders[share > 0.5], rgb=renders[0].rgb.lerp(renders[1].rgb, share))


def _returns(covering: Sequence[tuple[float, Scene]], capture: SweepCapture, rays: LidarRays) -> Float[Tensor, "3 R"]:
    """Each ray's range and intensity, and 1 if it returned."""
    renders = (scene.render_lidar(rays, _viewpoint(scene, capture)) for _, scene in covering)
    first, *others = (torch.stack([out.ranges, out.intensities, out.returned.float()]) for out in renders)
    return blended_returns(first, others[0], first[2] * others[0][2] > 0, covering[1][0]) if others else first


def _viewpoint(scene: Scene, capture: Capture) -> Viewpoint:
    if capture.sensor.name in scene.rig.sensors:
        return scene.rig.viewpoint(capture.sensor.name, capture.time, capture.frame)
    return scene.rig.viewpoint_beside(capture.sensor, capture.time)
