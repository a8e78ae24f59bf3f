"""The sky is found in the images, and the scene puts nothing there."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import binary_erosion

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import cast_camera
from splatad_ns.simulation import Simulator
from splatad_ns.training.sky_masks import SkyMasks

LIGHTS = {
    "as it is": lambda pixels, _: pixels,
    "white": lambda pixels, sky: np.where(sky[..., None], 255, pixels).astype("u1"),
    "night": lambda pixels, _: (pixels / 5 + np.random.default_rng(0).normal(8, 2, pixels.shape)).astype("u1"),
}


def is_sky(depth):
    return (depth == 0) | np.isinf(depth)


@pytest.fixture(scope="module")
def views():
    drive = Demo(frames=1, width=240, height=135).drive()
    log = drive.log()
    sweep = log.sweeps[0].load()
    casts = [cast_camera(drive.world, image.sensor, drive.ego, image.time) for image in log.images]
    return replace(log, sweeps=(replace(log.sweeps[0], load=lambda: sweep),)), casts


@pytest.mark.parametrize("light", LIGHTS)
def test_most_of_the_sky_is_found_and_no_wall(views, light):
    log, casts = views
    images = tuple(
        replace(image, load=lambda cast=cast: LIGHTS[light](cast.image, is_sky(cast.depth)))
        for image, cast in zip(log.images, casts, strict=True)
    )
    masks = SkyMasks(replace(log, images=images))
    found, truth = np.stack([masks.of(image) for image in images]), np.stack([is_sky(cast.depth) for cast in casts])
    assert found[truth].mean() > 0.4 and found[~truth].mean() < (0.02 if light == "night" else 0.01)


def test_a_trained_sky_has_depth_0_and_its_own_colour(small_run):
    folder, drive = small_run
    simulator, camera = Simulator.load(folder), drive.cameras[0]
    truth, photo = cast_camera(drive.world, camera, drive.ego, 0.3), simulator.render_camera(camera.name, 0.3)
    sky, walls = binary_erosion(is_sky(truth.depth), iterations=2), binary_erosion(~is_sky(truth.depth), iterations=2)
    assert sky.sum() > 50 and np.mean(photo.depth[sky] == 0) > 0.75 and np.mean(photo.depth[walls] > 0) > 0.97
    assert torch.tensor(photo.rgb[sky] / 255 - truth.image[sky] / 255).abs().mean() < 0.08
