"""`Training`: one step renders one image or one sweep, and moves the scene towards it."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from splatad_ns.drive.attachments import attach
from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture
from splatad_ns.drive.movers import find_movers
from splatad_ns.drive.registration import register
from splatad_ns.drive.selection import downscale
from splatad_ns.drive.sensors import Camera
from splatad_ns.kernels import descent
from splatad_ns.kernels.stages import lap
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.scene import RenderedImage, Scene
from splatad_ns.training.anchors import Anchors
from splatad_ns.training.blind_spots import seed_blind_spots
from splatad_ns.training.boxes import keep_in_boxes
from splatad_ns.training.cache import CaptureCache
from splatad_ns.training.config import TrainingConfig
from splatad_ns.training.densification import Densification
from splatad_ns.training.losses import gaussian_penalties, image_losses, overshoot, rig_penalties, sweep_losses
from splatad_ns.training.mcmc import Mcmc
from splatad_ns.training.optimizers import descend, make_optimizers, set_rates
from splatad_ns.training.seeding import seed_gaussians
from splatad_ns.training.sky_masks import SkyMasks
from splatad_ns.training.targets import image_target

SMALLEST_SIDE = 16
"""Pixels below which the resolution schedule does not shrink an image."""
BOX_STEPS = 10
"""Steps between the times at which actors' Gaussians are put back in their boxes."""


def seed_scene(
    log: DriveLog, span: tuple[float, float], scene_config: SceneConfig, config: TrainingConfig, seed: int = 0
) -> Scene:
    """An untrained scene on the CPU, from the training part of a log and the whole log's span."""
    log = register(log) if config.correct_trajectory else log
    recording = Recording.of(log, span)
    if config.find_movers:
        found = find_movers(log, (*recording.actors, *recording.parked))
        recording = replace(recording, actors=attach(recording.actors, found))
    cap, channels = config.densification.max_gaussians, scene_config.feature_channels
    gaussians = seed_gaussians(log, recording.actors, config.seeding, cap, channels, seed, scene_config.sky_map)
    torch.manual_seed(seed)
    scene = Scene(scene_config, recording, gaussians)
    if scene_config.blind_spots:
        seed_blind_spots(scene, log)
    return scene


class Training:
    """A step's capture and random numbers depend on the seed and its number alone, so a resumed run goes on as an
    unbroken one would. Poses come from the scene; the log supplies only images and sweeps."""

    def __init__(self, scene: Scene, log: DriveLog, config: TrainingConfig, steps: int, seed: int = 0) -> None:
        self.scene, self.log, self.config, self.steps, self.seed = scene, log, config, steps, seed
        self.optimizers = make_optimizers(scene, config)
        self.densification = Densification(scene.gaussians, config.densification, steps, len(log.captures))
        self.cache = CaptureCache(log.captures, config.cache_gigabytes * 1e9)
        self._shrunk = functools.cache(lambda factor: _shrunk(log, factor, scene.device))
        self._anchors = Anchors(log, scene.recording) if config.losses.normals or config.losses.planes else None
        self._sky = SkyMasks(replace(log, ego=scene.recording.ego)) if scene.sky and config.losses.sky else None
        self._follow_gaussians()

    def step(self, step: int) -> dict[str, Tensor]:
        """Returns the terms of the loss."""
        _seed_device(self.scene.device, self.seed * 2**32 + step)
        losses, image = self._capture_losses(self.capture(step), step / self.steps)
        losses |= self._shape_losses(step)
        self.cache.expect(map(self.capture, range(step + 1, self.steps)))
        if image is not None:
            self.densification.watch(image)
        total = torch.stack(list(losses.values())).sum()
        lap("loss", total)
        total.backward()
        lap("backward")
        losses |= self._descend_gaussians(step / self.steps)
        descend(self.optimizers, self.config.rates, step / self.steps)
        body_ids = self.scene.gaussians.body_ids
        self.densification.update(self.optimizers, step, image, noisy=False)
        if self.scene.gaussians.body_ids is not body_ids:
            self._follow_gaussians()
        if self.config.keep_in_boxes and (self.steps - 1 - step) % BOX_STEPS == 0:
            keep_in_boxes(self.scene.gaussians, self.scene.recording.actors)
        lap("optimise")
        return {name: value.detach() for name, value in losses.items()}

    def capture(self, step: int) -> ImageCapture | SweepCapture:
        """Each epoch takes every image and sweep once, in an order of its own."""
        captures = self.log.captures
        epoch, place = divmod(step, len(captures))
        return captures[np.random.default_rng([self.seed, epoch]).permutation(len(captures))[place]]

    def losses(
        self, capture: ImageCapture | SweepCapture, progress: float
    ) -> tuple[dict[str, Tensor], RenderedImage | None]:
        """Every term that a step on this capture descends, and the image if it is one."""
        losses, image = self._capture_losses(capture, progress)
        losses |= self._shape_losses(round(progress * self.steps))
        if self.config.densification.strategy == "mcmc":
            losses |= gaussian_penalties(self.scene.gaussians, self.config.losses)
        return losses, image

    def _follow_gaussians(self) -> None:
        """Renews the lists of Gaussians that are kept between rounds of densification."""
        if self.scene.deformation is not None:
            self.scene.deformation.follow(self.scene.gaussians.body_ids)
        if self._anchors is not None:
            self._anchors.tie(self.scene.gaussians)

    def _shape_losses(self, step: int) -> dict[str, Tensor]:
        weights, losses = self.config.losses, {}
        if self.scene.deformation is not None:
            losses["deformation"] = weights.deformation * self.scene.deformation.strain()
        if self._anchors is not None:
            extent, distance = self._anchors.errors(self.scene.gaussians, step)
            losses |= {"normals": weights.normals * extent, "planes": weights.planes * distance}
        return losses

    def _descend_gaussians(self, progress: float) -> dict[str, Tensor]:
        """Their regularisers and MCMC's noise take the same pass over memory as Adam. Returns the regularisers."""
        params, weights, strategy = self.scene.gaussians.params, self.config.losses, self.densification.strategy
        optimizers = {name: self.optimizers[name] for name in descent.GROUPS}
        set_rates(optimizers, self.config.rates, progress)
        if not isinstance(strategy, Mcmc):
            descent.descend(params, optimizers)
            return {}
        noise = strategy.noise(optimizers["means"].param_groups[0]["lr"])
        opacity, scale = descent.descend(params, optimizers, (weights.opacity, weights.scale), noise)
        return {"opacity": opacity, "scale": scale}

    def _capture_losses(
        self, capture: ImageCapture | SweepCapture, progress: float
    ) -> tuple[dict[str, Tensor], RenderedImage | None]:
        scene, weights, image = self.scene, self.config.losses, None
        viewpoint = scene.rig.viewpoint(capture.sensor.name, capture.time, capture.frame)
        if isinstance(capture, ImageCapture):
            factor = self._downscale(capture, progress)
            # Against a random background, only an opaque render can match.
            background = torch.rand(3, device=scene.device)
            camera, mask = self._shrunk(factor)[capture.sensor.name, capture.frame]
            image = scene.render_camera(camera, viewpoint, background)
            target = image_target(self.cache.get(capture, scene.device), factor)
            losses = image_losses(image.rgb, target, weights, mask)
            if weights.clipped_pixels and image.unclipped is not None:
                losses["clipped"] = weights.l1 * overshoot(image.unclipped, target, mask)
            if scene.glare is not None:
                losses["glare"] = weights.glare * scene.glare.nodes(viewpoint.sensor, capture.time).mean()
            if self._sky is not None:
                sky = torch.from_numpy(self._sky.of(capture, (camera.width, camera.height)))
                losses["sky"] = weights.sky * (image.alpha * sky.to(scene.device, non_blocking=True)).mean()
        else:
            truth = self.cache.get(capture, scene.device)
            sweep = scene.render_lidar(truth.rays, viewpoint, truth.ranges - weights.clear_margin, truth.ranges)
            losses = sweep_losses(sweep, truth, weights)
        return losses | rig_penalties(scene.rig, weights), image

    def state_dict(self) -> dict[str, Any]:
        """What resuming needs besides the scene."""
        optimizers = {name: optimizer.state_dict() for name, optimizer in self.optimizers.items()}
        ties = {} if self._anchors is None else {"ties": (self._anchors.rows, self._anchors.planes)}
        return {"optimizers": optimizers, "densification": dict(self.densification.state), **ties}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, optimizer in self.optimizers.items():
            optimizer.load_state_dict(state["optimizers"][name])
        for name, value in state["densification"].items():
            self.densification.state[name] = value.to(self.scene.device) if isinstance(value, Tensor) else value
        if self._anchors is not None and "ties" in state:
            self._anchors.rows, self._anchors.planes = (values.to(self.scene.device) for values in state["ties"])

    def _downscale(self, capture: ImageCapture, progress: float) -> int:
        config = self.config
        factor = 4 if progress < config.quarter_size_until else 2 if progress < config.half_size_until else 1
        return max(min(factor, min(capture.sensor.width, capture.sensor.height) // SMALLEST_SIDE), 1)


def _shrunk(log: DriveLog, factor: int, device: torch.device) -> dict[tuple[str, int], tuple[Camera, Tensor | None]]:
    """Each image's camera and mask at that size, by sensor and frame. Images that share a mask share its tensor."""
    images = downscale(log, factor).images
    masks = {id(image.mask): image.mask for image in images if image.mask is not None}
    tensors = {key: torch.tensor(mask).to(device) for key, mask in masks.items()}
    return {(image.sensor.name, image.frame): (image.sensor, tensors.get(id(image.mask))) for image in images}


def _seed_device(device: torch.device, seed: int) -> None:
    """The CPU's generator keeps only a seed's low 32 bits, so the bits are mixed first."""
    generator = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
    generator.manual_seed(int(np.random.SeedSequence(seed).generate_state(1)[0]))
