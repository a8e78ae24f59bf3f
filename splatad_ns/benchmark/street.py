"""The benchmark's street: any number of Gaussians on the built-in drive's surfaces, shaped as training leaves them."""

import functools
import math
from dataclasses import replace

import numpy as np
import torch
from PIL import Image

from splatad_ns.drive.builtin import cast_camera, generate
from splatad_ns.drive.log import DriveLog
from splatad_ns.geometry.motion import quaternion_to_matrix, rotate
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.gaussians import GaussianParameters
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.scene import Scene
from splatad_ns.training import presets
from splatad_ns.training.config import SeedingConfig
from splatad_ns.training.seeding import seed_gaussians

FRAMES, FRAME, SPEED = 80, 40, 9.0
WIDTH, HEIGHT, BEAMS, COLUMNS = 1920, 1080, 64, 1800
MOST_SEEDS, SURVEY_STRIDE = 250_000, 8
# Sizes for a given spacing, and opacities, like a trained scene's. A lidar ray then blends about 64, as on KITTI.
GROWTH, SCALE_SPREAD, OPACITY_BETA = 1.7, 0.5, (0.6, 0.7)


def street(count: int, shrink: int = 1, preset: presets.PresetName = "default") -> tuple[Scene, DriveLog]:
    """The scene of an 8 s drive, and a log with the image and the sweep from its middle."""
    log, recording, seeds = _seeded(min(count, MOST_SEEDS), shrink)
    rng = np.random.default_rng(0)
    rows = torch.arange(count) * len(seeds) // count
    names = ("means", "quats", "scales", "features")
    means, quats, scales, features = (seeds.params[name].detach()[rows] for name in names)

    def normal() -> torch.Tensor:
        return torch.from_numpy(rng.standard_normal((count, 3), np.float32))

    # Each seed's disc is shared out among its copies, which cover as much together.
    means += rotate(quaternion_to_matrix(quats), scales.exp() * normal() * torch.tensor([0.0, 1, 1]))
    scales += math.log(GROWTH * math.sqrt(len(seeds) / count)) + SCALE_SPREAD * normal()
    opacities = torch.from_numpy(rng.beta(*OPACITY_BETA, count)).float().logit(eps=0.005)
    params = {"means": means, "quats": quats, "scales": scales, "opacities": opacities, "features": features}
    torch.manual_seed(0)
    return Scene(presets.preset(preset).scene, recording, GaussianParameters(params, seeds.body_ids[rows])), log


@functools.lru_cache(1)
def _seeded(count: int, shrink: int) -> tuple[DriveLog, Recording, GaussianParameters]:
    sizes = {"width": WIDTH // shrink, "height": HEIGHT // shrink, "beams": BEAMS, "columns": COLUMNS // shrink}
    drive = generate(seed=0, frames=FRAMES, speed=SPEED, cameras=1, harsh=False, fisheye=False, **sizes)
    whole = drive.log()
    recording = Recording.of(whole, whole.span)

    # A lidar that also looks up stands in for the cameras, which would have put Gaussians on the upper storeys.
    elevations = tuple(np.radians(np.linspace(-30, 45, BEAMS)).tolist())
    survey = replace(drive, cameras=(), lidar=replace(drive.lidar, elevations=elevations)).log()
    config = SeedingConfig(
        lidar_points=count,
        range_preference=1,
        stereo_points=0,
        near_points=0,
        far_points=count // 100,
        scale=0.7,
        follow_surfaces=True,
    )
    survey = replace(survey, sweeps=survey.sweeps[::SURVEY_STRIDE])
    seeds = seed_gaussians(survey, recording.actors, config, count, SceneConfig.feature_channels, seed=0)

    # Casting the image at full size would take longer than the benchmark, and its sharpness changes no timing.
    image, sweep = whole.images[FRAME], whole.sweeps[FRAME]
    camera = image.sensor
    small = camera.with_lens(camera.lens.binned(6))
    cast = Image.fromarray(cast_camera(drive.world, small, drive.ego, image.time).image)
    pixels, returns = np.array(cast.resize((camera.width, camera.height))), sweep.load()
    images, sweeps = (replace(image, load=lambda: pixels),), (replace(sweep, load=lambda: returns),)
    return replace(whole, images=images, sweeps=sweeps), recording, seeds
