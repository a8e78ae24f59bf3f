"""The lens models are written out here from their equations, without OpenCV."""

import numpy as np
import pytest
from PIL import Image
from scipy.interpolate import griddata

from splatad_ns.drive.log import LogError
from splatad_ns.drive.selection import downscale
from splatad_ns.sensors import opencv_camera
from splatad_ns.sensors.distortion import pixel_rays

WIDTH, HEIGHT, FOCAL, CENTRE = 120, 80, 70.0, (61.0, 38.5)


def matrix(focal):
    return np.array([[focal, 0, CENTRE[0]], [0, focal, CENTRE[1]], [0, 0, 1]])


def pinhole(x, y, k1, k2, p1, p2, k3=0):
    r2 = x * x + y * y
    radial = 1 + k1 * r2 + k2 * r2**2 + k3 * r2**3
    return x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * radial + p1 * (r2 + 2 * y * y) + 2 * p2 * x * y


def fisheye(x, y, *k):
    r = np.hypot(x, y).clip(min=1e-9)
    angle = np.arctan(r)
    scale = angle * (1 + sum(value * angle ** (2 * n) for n, value in enumerate(k, 1))) / r
    return x * scale, y * scale


def grid(margin=0):
    u, v = np.meshgrid(np.arange(-margin, WIDTH + margin), np.arange(-margin, HEIGHT + margin))
    return (u - CENTRE[0]) / FOCAL, (v - CENTRE[1]) / FOCAL


def scenery(x, y):
    return np.stack([127 + 100 * np.sin(9 * x), 127 + 100 * np.sin(11 * y), 127 + 100 * np.sin(5 * (x + y))], axis=-1)


def read_through(rig, model, coefficients, mask=None, pixels=None):
    if pixels is None:
        bent = np.stack(model(*grid(6), *coefficients), axis=-1).reshape(-1, 2)
        pixels = griddata(bent, scenery(*grid(6)).reshape(-1, 3), grid(), fill_value=0).round().astype(np.uint8)
    Image.fromarray(pixels).save(rig.folder / "bent.png")
    rig.camera.update(width=WIDTH, height=HEIGHT, fx=FOCAL, fy=FOCAL, cx=CENTRE[0], cy=CENTRE[1])
    rig.camera.update(images=[{"file": "bent.png", "time": 0.1}])
    rig.camera["distortion"] = {"model": model.__name__, "coefficients": coefficients}
    if mask is not None:
        Image.fromarray(mask).save(rig.folder / "mask.png")
        rig.camera["mask"] = "mask.png"
    return rig.read()


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        (pinhole, [-0.2, 0.04, 0.004, -0.003, 0.002]),
        (pinhole, [0.15, 0.0, 0.0, 0.0]),
        (fisheye, [0.05, -0.02, 0.01, 0.0]),
    ],
)
def test_a_distorted_image_becomes_the_pinhole_camera_s(rig, model, coefficients):
    image = read_through(rig, model, coefficients).images[0]
    x, y = model(*grid(), *coefficients)
    u, v = x * FOCAL + CENTRE[0], y * FOCAL + CENTRE[1]
    recorded = (np.abs(u - (WIDTH - 1) / 2) < WIDTH / 2) & (np.abs(v - (HEIGHT - 1) / 2) < HEIGHT / 2)
    assert image.mask is None if recorded.all() else np.mean(image.mask == recorded) > 0.999
    assert np.abs(image.load() - scenery(*grid()))[recorded].mean() < 0.7

    # The new lines keep about the times at which they were recorded.
    camera, rows = image.sensor, np.indices(v.shape)[0]
    ours, true = (
        image.time + camera.readout_time * ((rows + 0.5) / HEIGHT - 0.5),
        0.1 + 0.03 * ((v + 0.5) / HEIGHT - 0.5),
    )
    unchanged = 0.1 + 0.03 * ((rows + 0.5) / HEIGHT - 0.5)
    assert np.abs(ours - true)[recorded].mean() < 0.6 * np.abs(unchanged - true)[recorded].mean()


def test_where_the_polynomial_folds_back_nothing_is_shown_twice(rig):
    image = read_through(rig, pinhole, [-0.8, 0, 0, 0], pixels=np.full((HEIGHT, WIDTH, 3), 200, np.uint8)).images[0]
    radius = np.hypot(*grid())
    assert image.mask[radius < 0.62].all() and not image.mask[radius > 0.67].any()


@pytest.mark.parametrize("white", [1, 255])
def test_the_mask_follows_the_lens_and_no_masked_colour_leaks_past_it(rig, white):
    bonnet = np.indices((HEIGHT, WIDTH))[0] > 60
    pixels = np.where(bonnet[..., None], [255, 0, 0], [0, 90, 0]).astype(np.uint8)
    log = read_through(rig, fisheye, [0.0] * 4, (~bonnet * white).astype(np.uint8), pixels)
    for image in (log.images[0], downscale(log, 3).images[0]):
        assert 0.7 < image.mask.mean() < 0.9
        assert (image.load()[image.mask] == [0, 90, 0]).all()


def test_a_black_mask_is_refused(rig):
    with pytest.raises(LogError, match=r"mask\.png is all black"):
        read_through(rig, fisheye, [0.0] * 4, np.zeros((HEIGHT, WIDTH), np.uint8))


def test_a_lens_that_loses_much_gets_a_note_with_the_share_and_the_angle_that_are_kept(rig, recwarn):
    grey = np.full((HEIGHT, WIDTH, 3), 200, np.uint8)
    read_through(rig, pinhole, [-0.05, 0, 0, 0], pixels=grey)
    assert not [each for each in recwarn if "resampled" in str(each.message)]

    # An equidistant fisheye records the angle from its axis as the radius.
    x, y = grid()
    stretch = np.tan(np.hypot(x, y)) / np.hypot(x, y)
    u, v = x * stretch * FOCAL + CENTRE[0] + 0.5, y * stretch * FOCAL + CENTRE[1] + 0.5
    share = np.mean((u > 0) & (u < WIDTH) & (v > 0) & (v < HEIGHT))
    with pytest.warns(UserWarning, match=rf"front is resampled .* keeps {share:.0%} of its pixels and 81° across"):
        read_through(rig, fisheye, [0.0] * 4, pixels=grey)


@pytest.mark.parametrize(
    ("model", "coefficients"), [(pinhole, [-0.2, 0.04, 0.004, -0.003, 0.002]), (fisheye, [0.05, -0.02, 0.01, 0.0])]
)
def test_the_lens_sends_each_pixel_s_ray_back_to_that_pixel(model, coefficients):
    camera = opencv_camera("front", np.eye(4), (WIDTH, HEIGHT), matrix(FOCAL))
    x, y, z = np.moveaxis(pixel_rays(camera, model.__name__, coefficients, (WIDTH, HEIGHT)), -1, 0)
    np.testing.assert_allclose(model(x / z, y / z, *coefficients), grid(), atol=1e-4)


def test_a_fisheye_s_rays_go_on_past_a_right_angle():
    camera = opencv_camera("side", np.eye(4), (WIDTH, HEIGHT), matrix(FOCAL / 2))
    angles = np.arccos(pixel_rays(camera, "fisheye", [0.0] * 4, (WIDTH, HEIGHT))[..., 2])
    assert angles.max() > np.radians(115)
    np.testing.assert_allclose(angles, 2 * np.hypot(*grid()), atol=1e-6)
