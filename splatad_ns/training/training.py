"""`Training`: one step renders one image or one sweep, and moves the scene towards it."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from splatad_ns.drive.log import DriveLog, ImageCapture, SweepCapture
from splatad_ns.drive.selection import downscale
from splatad_ns.kernels.profiling import profiled
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.scene import RenderedImage, Scene
from splatad_ns.sensors import Camera
from splatad_ns.training.actors import InBoxes
from splatad_ns.training.blind_spots import seed_blind_spots
from splatad_ns.training.budget import step_weights
from splatad_ns.training.cache import CaptureCache
from splatad_ns.training.config import TrainingConfig
from splatad_ns.training.densification import Densification
from splatad_ns.training.far_rates import FarRates
from splatad_ns.training.losses import ClearSky, Losses, LossTerm, Penalties, Reconstruction
from splatad_ns.training.memory import cache_budget
from splatad_ns.training.optimizers import Optimizers
from splatad_ns.training.planar import PlanarRegulariser
from splatad_ns.training.road import RoadSurface
from splatad_ns.training.seeding import seed_gaussians
from splatad_ns.training.side_sweeps import from_beside, random_arm
from splatad_ns.training.survey import Survey
from splatad_ns.training.targets import ImageTarget, image_target

SMALLEST_SIDE = 16
"""Pixels below which the resolution schedule does not shrink an image."""


def seed_scene(
    log: DriveLog, span: tuple[float, float], scene_config: SceneConfig, config: TrainingConfig, seed: int = 0
) -> Scene:
    """An untrained scene on the CPU, from the training part of a log and the whole log's span."""
    return seed_surveyed(Survey.of(log, span, config), scene_config, seed)


def seed_surveyed(survey: Survey, scene_config: SceneConfig, seed: int = 0) -> Scene:
    """As `seed_scene`, from a survey that `Training` can then be given too."""
    log, recording, seeding = survey.log, survey.recording, survey.config.seeding
    cap, channels = survey.config.densification.max_gaussians, scene_config.feature_channels
    sky = survey.sky if seeding.stereo_points or seeding.carve else None
    gaussians = seed_gaussians(
        log, recording.actors, seeding, cap, channels, seed, scene_config.sky_map, survey.tiling, sky
    )
    torch.manual_seed(seed)
    scene = Scene(scene_config, recording, gaussians)
    if scene_config.blind_spots:
        seed_blind_spots(scene, log)
    return scene


class Training:
    """A step's capture and random numbers depend on the seed and its number alone, so a resumed run goes on as an
    unbroken one would. Poses come from the scene; the log supplies only images and sweeps."""

    def __init__(
        self,
        scene: Scene,
        log: DriveLog,
        config: TrainingConfig,
        steps: int,
        seed: int = 0,
        extra_losses: Iterable[LossTerm] = (),
        survey: Survey | None = None,
    ) -> None:
        """The `survey` from which the scene was seeded spares finding the ground and the sky again."""
        survey = survey or Survey.along(scene.recording, log, config)
        self.scene, self.log, self.config, self.steps, self.seed = scene, log, config, steps, seed
        self.terms = [term.to(scene.device) for term in (*_loss_terms(scene, survey, config), *extra_losses)]
        if len({type(term).__name__ for term in self.terms}) < len(self.terms):
            raise ValueError("Each loss term needs a class name of its own, under which its state is stored.")
        self.optimizers = Optimizers(scene, self.terms, config)
        self.densification = Densification(scene.gaussians, config.densification, steps, len(log.captures))
        self._weights = step_weights(log, config)
        given, cap = config.cache_gigabytes, config.densification.max_gaussians
        self.cache = CaptureCache(log.captures, cache_budget(scene, cap) if given is None else given * 1e9)
        self._shrunk = functools.cache(lambda factor: _shrunk(log, factor, scene.device))
        self._follow_gaussians()

    def step(self, step: int) -> Losses:
        """Renders a capture, compares, steps the optimisers and densifies. Returns the terms of the loss."""
        _seed_device(self.scene.device, self.seed * 2**32 + step)
        losses, image = self._forward(self.capture(step), step)
        self.cache.expect(map(self.capture, range(step + 1, self.steps)))
        learning = [value for value in losses.values() if value.requires_grad]
        torch.autograd.backward(learning, [learning[0].new_ones(())] * len(learning))
        with torch.no_grad(), profiled("loss"):
            losses = _added([losses, *(term.add_gradients(self.scene) for term in self.terms)])
        with profiled("optimise"):
            losses |= self.optimizers.step(step / self.steps, self.densification.noise)
            if self.densification.update(self.optimizers.by_name, step, image):
                self._follow_gaussians()
            with torch.no_grad():
                for term in self.terms:
                    term.constrain(self.scene, self.steps - 1 - step)
        return {name: value.detach() for name, value in losses.items()}

    def capture(self, step: int) -> ImageCapture | SweepCapture:
        """The capture of a step. Each epoch takes every image and sweep once, in an order of its own, but only a part
        of those that count for less."""
        weights = self._weights
        epoch, place = divmod(step, length := round(weights.sum()))
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(weights))
        # Systematic sampling: the captures are laid end to end, each as long as its weight, and met at even strides.
        ends = weights[order].cumsum() * (length / weights.sum())
        return self.log.captures[order[np.searchsorted(ends[:-1], place + rng.uniform(0.001, 0.999))]]

    def state_dict(self) -> dict[str, Any]:
        """What resuming needs besides the scene."""
        return {
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.optimizers.by_name.items()},
            "densification": dict(self.densification.state),
            "terms": {type(term).__name__: term.state_dict() for term in self.terms},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Goes on from a `state_dict`. A loss term that it does not know starts anew."""
        device = self.scene.device
        for name, optimizer in self.optimizers.by_name.items():
            optimizer.load_state_dict(state["optimizers"][name])
        for name, value in state["densification"].items():
            self.densification.state[name] = value.to(device) if isinstance(value, Tensor) else value
        for term in self.terms:
            tensors = term.state_dict(keep_vars=True)
            for name, value in state["terms"].get(type(term).__name__, {}).items():
                tensors[name].data = value.to(device, copy=True)  # its length may follow the Gaussians

    def _forward(self, capture: ImageCapture | SweepCapture, step: int) -> tuple[Losses, RenderedImage | None]:
        scene, image = self.scene, None
        viewpoint = scene.rig.viewpoint(capture.sensor.name, capture.time, capture.frame)
        if isinstance(capture, ImageCapture):
            target = self._image_target(capture, step / self.steps)
            # Against a random background, only an opaque render can match.
            background = torch.rand(3, device=scene.device)
            image = scene.render_camera(target.camera, viewpoint, background, absgrad=self.densification.absgrad)
            self.densification.watch(image)
            with profiled("loss"):
                parts = [term.of_image(image, target) for term in self.terms]
        else:
            truth = self.cache.get(capture, scene.device)
            if (rng := np.random.default_rng([self.seed, step, 1])).random() < self.config.side_sweeps:
                truth, viewpoint = from_beside(truth, viewpoint, random_arm(capture.sensor, rng))
            clear_ranges = truth.ranges - self.config.losses.clear_margin
            sweep = scene.render_lidar(truth.rays, viewpoint, clear_ranges, truth.ranges)
            with profiled("loss"):
                parts = [term.of_sweep(sweep, truth) for term in self.terms]
        with profiled("loss"):
            parts += [term.of_scene(scene, viewpoint, step) for term in self.terms]
        return _added(parts), image

    def _image_target(self, capture: ImageCapture, progress: float) -> ImageTarget:
        config, sensor = self.config, capture.sensor
        factor = 4 if progress < config.quarter_size_until else 2 if progress < config.half_size_until else 1
        factor = max(min(factor, min(sensor.width, sensor.height) // SMALLEST_SIDE), 1)
        camera, mask = self._shrunk(factor)[sensor.name, capture.frame]
        return ImageTarget(capture, camera, image_target(self.cache.get(capture, self.scene.device), factor), mask)

    def _follow_gaussians(self) -> None:
        """Renews the lists of Gaussians that are kept between rounds of densification."""
        if self.scene.deformation is not None:
            self.scene.deformation.follow(self.scene.gaussians.body_ids)
        for term in self.terms:
            term.follow(self.scene)


def _added(parts: list[Losses]) -> Losses:
    """Adds up the values of each name."""
    losses: Losses = {}
    for name, value in (item for part in parts for item in part.items()):
        losses[name] = losses[name] + value if name in losses else value
    return losses


def _loss_terms(scene: Scene, survey: Survey, config: TrainingConfig) -> Iterator[LossTerm]:
    weights = config.losses
    yield Reconstruction(weights)
    yield Penalties(weights)
    if config.far_rates:
        yield FarRates()  # before the terms that put Gaussians back
    if scene.sky and weights.sky:
        yield ClearSky(survey.sky, weights.sky)
    if survey.tiling:
        yield RoadSurface(survey.tiling, weights)
    if config.keep_in_boxes:
        yield InBoxes()
    if weights.normals or weights.planes:
        yield PlanarRegulariser(survey.log, scene.recording, weights)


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
