"""Lenses in a drive.json. Its images are read as they were recorded."""

import math

import numpy as np
import pytest
from lens_models import LENSES
from PIL import Image

from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.drive.drive_json.writer import write_drive
from splatad_ns.drive.log import LogError
from splatad_ns.drive.selection import downscale

WIDTH, HEIGHT, FOCAL, CENTRE = 120, 80, 70.0, (61.0, 38.5)
NOISE = np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
RADII = np.hypot(*(np.indices((HEIGHT, WIDTH))[::-1] - np.reshape(CENTRE, (2, 1, 1)))) / FOCAL


def read_through(rig, model, coefficients, mask=None, pixels=NOISE, **more):
    Image.fromarray(pixels).save(rig.folder / "bent.png")
    rig.camera.update(width=WIDTH, height=HEIGHT, fx=FOCAL, fy=FOCAL, cx=CENTRE[0], cy=CENTRE[1])
    rig.camera.update(images=[{"file": "bent.png", "time": 0.1}])
    rig.camera["distortion"] = {"model": model, "coefficients": coefficients, **more}
    if mask is not None:
        Image.fromarray(mask).save(rig.folder / "mask.png")
        rig.camera["mask"] = "mask.png"
    return rig.read()


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("pinhole", [-0.1, 0.04, 0.004, -0.003, 0.002]),
        ("pinhole", list(LENSES["all of OpenCV"].distortion.coefficients)),
        ("fisheye", [0.05, -0.02, 0.01, 0.0]),
        ("ftheta", [0, 1, 0.02, -0.03, 0, 0, 0, 0, 0]),
        ("ftheta-backward", [0, 1, 0, 0.02, 0, 0]),
        ("mei", [0.8, -0.1, 0.01]),
    ],
)
def test_a_distorted_image_keeps_every_pixel_and_its_time_and_is_exported_with_its_lens(
    rig, model, coefficients, tmp_path
):
    log = read_through(rig, model, coefficients)
    for image in (log.images[0], read_drive(write_drive(log, tmp_path / "again")).images[0]):
        assert image.mask is None and image.time == pytest.approx(log.images[0].time)
        assert image.sensor.readout_time == 0.03 and image.sensor.distortion.coefficients == tuple(coefficients)
        np.testing.assert_array_equal(image.load(), NOISE)
        np.testing.assert_allclose(image.sensor.project(np.eye(3)[2:])[:2], np.add(CENTRE, 0.5)[:, None])


def test_where_the_polynomial_folds_back_the_image_is_masked_with_a_note(rig):
    with pytest.warns(UserWarning, match="front folds back or ends within the image, and gives only 30%"):
        image = read_through(rig, "pinhole", [-0.8, 0, 0, 0]).images[0]
    fold = 2 / 3 / math.sqrt(3 * 0.8)
    assert image.mask[0.99 * fold > RADII].all() and not image.mask[fold < RADII].any()


def test_what_lies_outside_a_given_image_circle_is_masked_without_a_note(rig, recwarn, tmp_path):
    log = read_through(rig, "fisheye", [0.0] * 4, max_angle_deg=30)
    assert (log.images[0].mask == (math.radians(30) > RADII)).mean() > 0.998
    assert not [each for each in recwarn if "folds" in str(each.message)]
    again = read_drive(write_drive(log, tmp_path / "again"))
    assert again.cameras[0].distortion.max_angle == pytest.approx(math.radians(30))


@pytest.mark.parametrize("white", [1, 255])
def test_no_masked_colour_leaks_past_the_mask(rig, white):
    bonnet = np.indices((HEIGHT, WIDTH))[0] > 60
    pixels = np.where(bonnet[..., None], [255, 0, 0], [0, 90, 0]).astype(np.uint8)
    log = read_through(rig, "fisheye", [0.0] * 4, (~bonnet * white).astype(np.uint8), pixels)
    for image in (log.images[0], downscale(log, 3).images[0]):
        assert 0.7 < image.mask.mean() < 0.9
        assert (image.load()[image.mask] == [0, 90, 0]).all()


def test_a_black_mask_is_refused(rig):
    with pytest.raises(LogError, match=r"mask\.png is all black"):
        read_through(rig, "fisheye", [0.0] * 4, np.zeros((HEIGHT, WIDTH), np.uint8))


@pytest.mark.parametrize(
    ("model", "coefficients", "message"),
    [
        ("fisheye", [0.0] * 5, "takes 4 coefficients"),
        ("ftheta", [900, 12, -40, 9, 0, 0], "must begin with 0"),
        ("ftheta", [0, 900, 0, 0, 0, 0, -1, 0, 0], "mirror or flatten"),
        ("mei", [-1, 0, 0], "must not be negative"),
        ("pinhole", [-30, 0, 0, 0], "leaves 1% of its image"),
        ("pinhole", [-1e6, 0, 0, 0], "fold the image back"),
    ],
)
def test_coefficients_that_are_no_lens_are_refused(rig, model, coefficients, message):
    with pytest.raises(LogError, match=message):
        read_through(rig, model, coefficients)
