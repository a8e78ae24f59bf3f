"""A white sky, tall trees, drifting exposure and flare do not mislead the sky masks or the seeding."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import cast_camera, layout
from splatad_ns.drive.selection import split
from splatad_ns.training.presets import preset
from splatad_ns.training.sky_masks import SkyMasks
from splatad_ns.training.training import seed_scene


@pytest.fixture(scope="module")
def recorded():
    """The training log with its captures cast once, and each image's true sky."""
    drive = Demo(harsh=True, frames=5, width=240, height=135).drive()
    log = split(drive.log())[0]
    views = [cast_camera(drive.world, image.sensor, drive.ego, image.time) for image in log.images]
    images = [replace(image, load=lambda view=view: view.image) for image, view in zip(log.images, views, strict=True)]
    sweeps = [replace(sweep, load=lambda cast=cast: cast) for sweep in log.sweeps for cast in [sweep.load()]]
    return replace(log, images=tuple(images), sweeps=tuple(sweeps)), np.isinf([view.depth for view in views])


@pytest.fixture(scope="module")
def static_seeds(recorded):
    log, small = recorded[0], preset("small")
    gaussians = seed_scene(log, log.span, small.scene, small.training).gaussians
    return gaussians.params["means"][gaussians.body_ids == 0].detach().double().numpy()


def test_most_of_the_sky_is_found_and_little_else(recorded):
    log, sky = recorded
    masks = SkyMasks(log)
    found = np.stack([masks.of(image) for image in log.images])
    assert found[sky].mean() > 0.85 and found[~sky].mean() < 0.012


def test_seeds_stray_into_the_sky_only_along_its_edge(recorded, static_seeds):
    log, skies = recorded
    pixels_inside = np.zeros(len(static_seeds))
    for image, sky in zip(log.images, skies, strict=True):
        seen, pixels = log.pixels_of(static_seeds, image)
        pixels_inside[seen] = np.maximum(pixels_inside[seen], distance_transform_edt(sky)[pixels])
    assert np.mean(pixels_inside > 0) < 0.005 and pixels_inside.max() < 5


def test_no_seed_hangs_in_the_lane_or_above_it(recorded, static_seeds):
    """From the start to 12 m beyond the end, which is short of the car ahead, and up to the lowest branches."""
    log = recorded[0]
    start, end = log.ego.at(list(log.span))[:, 0, 3]
    x, y, z = static_seeds.T
    over_the_lane = (x > start) & (x < end + 12) & (np.abs(y - layout.EGO_LANE) < 1)
    assert np.sum(over_the_lane & (np.abs(z) < 0.1)) > 100
    assert not np.any(over_the_lane & (z > 0.4) & (z < 6))
