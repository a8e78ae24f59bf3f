"""Lenses and encodings, undone by OpenCV as ROS's own packages undo them."""

import cv2
import numpy as np
import pytest
from lens_models import LENSES
from ros_bag import pixels

from splatad_ns.sensors import Camera, Distortion, Lens
from splatad_ns.simulation.bag.images import can_encode, compressed_image, raw_image
from splatad_ns.simulation.bag.lenses import camera_info, nearest_ros_lens, ros_model

RATIONAL = (0.9, 0.2, 2e-3, -3e-3, 0.01, 1.2, 0.4, 0.05)
DESCRIBED = {
    "plumb_bob": [Lens.of(640, 480, 500, 510, 300, 250), LENSES["barrel"], LENSES["folding"]],
    "rational_polynomial": [
        Lens.of(1280, 960, 900, 880, 650, 470, Distortion("pinhole", RATIONAL + more)) for more in ((), (0,) * 6)
    ],
    "equidistant": [LENSES["fisheye"], LENSES["circle"]],
}
RAYS = np.random.default_rng(0).uniform((-0.7, -0.5, 1), (0.7, 0.5, 1), (200, 3))
RGB = np.dstack(np.broadcast_arrays(np.arange(150, 214, 2), np.arange(80, 128, 2)[:, None], 30)).astype(np.uint8)


def through_opencv(info):
    project = cv2.fisheye.projectPoints if info.distortion_model == "equidistant" else cv2.projectPoints
    found = project(RAYS[:, None], np.zeros(3), np.zeros(3), np.reshape(info.k, (3, 3)), np.array(info.d))[0]
    return found[:, 0] + 0.5


def through(camera):
    return np.column_stack(camera.project(RAYS)[:2])


@pytest.mark.parametrize(("model", "lens"), [(model, lens) for model, lenses in DESCRIBED.items() for lens in lenses])
def test_camera_info_projects_as_the_lens_does(model, lens):
    info = camera_info(None, camera := Camera.of("c", np.eye(4), lens))
    assert (info.distortion_model, info.width, info.height) == (model, lens.width, lens.height)
    assert len(info.d) == {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}[model]
    np.testing.assert_allclose(through_opencv(info), through(camera), atol=1e-6)
    np.testing.assert_array_equal(info.p.reshape(3, 4), np.column_stack([info.k.reshape(3, 3), np.zeros(3)]))


@pytest.mark.parametrize(
    ("name", "most"), [("all of OpenCV", 13), ("ftheta", 4), ("ftheta backward", 0.3), ("mei", 0.6), ("mei under 1", 5)]
)
def test_any_other_lens_has_a_near_one_whose_stated_miss_holds(name, most):
    camera = Camera.of("c", np.eye(4), LENSES[name])
    nearest, miss = nearest_ros_lens(camera)
    assert ros_model(camera.distortion) is None and nearest.lens.is_radial == camera.lens.is_radial
    np.testing.assert_allclose(through_opencv(camera_info(None, nearest)), through(nearest), atol=1e-6)
    assert np.linalg.norm(through(nearest) - through(camera), axis=1).max() <= miss < most


def test_such_a_camera_is_rendered_through_the_lens_that_its_camera_info_gives(bag_of, street):
    lens = {
        "width": 64,
        "height": 48,
        "fov_deg": 150,
        "distortion": {"model": "mei", "coefficients": [0.9, -0.2, 0.05]},
    }
    bag = bag_of(street, lidars=[], cameras=[{"name": "front", **lens}])
    (info,), (image,) = (bag[f"/sensing/camera/front/{name}"] for name in ("camera_info", "image_raw"))
    assert info.distortion_model == "equidistant" and "cannot describe the lens of front" in bag.notes
    assert "/sensing/camera/front/range" in bag.topics and "/sensing/camera/front/depth" not in bag.topics
    matrix = np.reshape(info.k, (3, 3)) + np.outer((0.5, 0.5, 0), (0, 0, 1))
    camera = street.cameras["front"].with_lens(Lens.of_matrix(64, 48, matrix.tolist(), Distortion("fisheye", info.d)))
    middle = np.s_[8:-8, 8:-8]
    assert np.abs(pixels(image).astype(int) - street.render_camera(camera, 0.4).rgb)[middle].max() <= 1


@pytest.mark.parametrize(
    ("encoding", "to_rgb", "error"),
    [
        *(("bgr8", cv2.COLOR_BGR2RGB, 0), ("8UC3", cv2.COLOR_BGR2RGB, 0), ("bgr16", cv2.COLOR_BGR2RGB, 0)),
        *(("rgba8", cv2.COLOR_RGBA2RGB, 0), ("bgra8", cv2.COLOR_BGRA2RGB, 0)),
        *(("bayer_rggb8", cv2.COLOR_BayerBG2RGB, 0), ("bayer_bggr8", cv2.COLOR_BayerRG2RGB, 0)),
        *(("bayer_gbrg8", cv2.COLOR_BayerGR2RGB, 0), ("bayer_grbg16", cv2.COLOR_BayerGB2RGB, 0)),
        *(("yuv422", cv2.COLOR_YUV2RGB_UYVY, 3), ("yuv422_yuy2", cv2.COLOR_YUV2RGB_YUY2, 3)),
    ],
)
def test_a_raw_image_decodes_to_its_colours(encoding, to_rgb, error):
    image, is_wide = raw_image(None, RGB, encoding), encoding.endswith("16")
    decoded = cv2.cvtColor(pixels(image, "<u2" if is_wide else "u1"), to_rgb) / (257 if is_wide else 1)
    assert can_encode(encoding, 32) and image.encoding == encoding and np.abs(decoded - RGB)[1:-1, 1:-1].max() <= error


def test_a_grey_image_is_the_brightness_and_yuv_needs_an_even_width():
    np.testing.assert_allclose(pixels(raw_image(None, RGB, "mono8"))[..., 0], RGB @ (0.299, 0.587, 0.114), atol=0.51)
    assert not can_encode("yuv422", 33) and not can_encode("nv12", 32)


@pytest.mark.parametrize(
    ("encoding", "compression", "described", "stored"),
    [
        ("rgb8", "jpeg", "rgb8; jpeg compressed bgr8", "bgr8"),
        ("bgra16", "png", "bgra16; png compressed bgr16", "bgr16"),
        ("yuv422", "jpeg", "bgr8; jpeg compressed bgr8", "bgr8"),
        ("mono16", "jpeg", "mono8; jpeg compressed mono8", "mono8"),
        ("bayer_rggb8", "png", "bayer_rggb8; png compressed bayer_rggb8", "bayer_rggb8"),
    ],
)
def test_a_compressed_image_holds_what_its_format_says(encoding, compression, described, stored):
    image = compressed_image(None, RGB, encoding, compression)
    decoded = np.atleast_3d(cv2.imdecode(image.data, cv2.IMREAD_UNCHANGED))
    assert image.format == described and image.data[0] == {"jpeg": 0xFF, "png": 0x89}[compression]
    true = pixels(raw_image(None, RGB, stored), decoded.dtype)
    assert np.abs(decoded.astype(int) - true).max() <= (5 if compression == "jpeg" else 0)
