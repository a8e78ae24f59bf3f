"""Distorted lenses on the host."""

import math

import numpy as np
import pytest
import torch
from lens_models import LENSES, to_pixel

from splatad_ns.sensors import DistortedLens, Distortion, Lens, Pinhole
from splatad_ns.sensors.distortion import EQUIDISTANT


@pytest.mark.parametrize("name", LENSES)
def test_each_pixels_ray_comes_back_to_it_by_the_published_equations(name):
    lens = LENSES[name].binned(4)
    seen = ... if lens.seen() is None else lens.seen()
    rays, centres = lens.rays()[seen], np.moveaxis(np.indices((lens.height, lens.width))[::-1] + 0.5, 0, -1)[seen]
    assert np.quantile(np.abs(to_pixel(lens, torch.tensor(rays)).numpy() - centres), 0.99) < 0.0025
    np.testing.assert_allclose(lens.depth(*np.moveaxis(rays, -1, 0)), 1, atol=1e-6)
    assert (lens.seen() is None) == (name not in ("folding", "fisheye", "circle", "mei"))


@pytest.mark.parametrize("name", LENSES)
def test_tensors_project_as_arrays_do_and_nothing_lands_from_behind(name):
    points = np.random.default_rng(0).normal(size=(3, 500))
    found = np.array(LENSES[name].project(*points))
    np.testing.assert_allclose(torch.stack(LENSES[name].project(*torch.tensor(points), torch)), found, atol=1e-6)
    assert (np.isnan(found[0]) == (np.arctan2(np.hypot(*points[:2]), points[2]) > LENSES[name].limit)).all()


def test_kitti_360s_camera_has_its_known_radii():
    lens, angles = (
        Lens.of(1400, 1400, 1336.3, 1335.8, 0, 0, Distortion("mei", (2.2134, 0.0168, 1.6549))),
        np.radians([30, 60, 90, 95]),
    )
    np.testing.assert_allclose(
        lens.project(np.sin(angles), 0, np.cos(angles))[0], [217.3, 434.6, 647.4, 678.3], atol=0.06
    )
    assert lens.pixels_per_radian == pytest.approx(1336.3 / 3.2134, rel=1e-4)


def test_an_equidistant_lens_sees_past_a_right_angle():
    lens = DistortedLens.spanning(100, 60, math.radians(220), EQUIDISTANT)
    assert np.degrees(lens.field_of_view) == pytest.approx([220, 132])
    assert lens.unproject(0, 30) == pytest.approx((-math.sin(math.radians(110)), 0, math.cos(math.radians(110))))


def test_a_lens_knows_which_part_of_another_it_shows():
    lens = LENSES["barrel"]
    assert lens.binned(7).window_in(lens) == pytest.approx((274 * 7 / 1920, 173 * 7 / 1216))
    assert lens.resized(100, 30).window_in(lens) == pytest.approx((1, 1))
    assert lens.with_distortion(None).window_in(lens) is None
    assert Pinhole.centred(100, 80, 50).window_in(Pinhole.centred(100, 80, 60)) is None


def test_another_model_keeps_the_resolution_at_the_axis():
    lens = LENSES["ftheta"].with_distortion(LENSES["mei"].distortion).with_distortion(None)
    assert isinstance(lens, Pinhole) and lens.fx == pytest.approx(930, rel=1e-3)


def test_a_pole_that_a_zero_cancels_does_not_end_a_rational_lens():
    """As `cv2.calibrateCamera` left them for a mild lens."""
    terms = (4.915202023945659, -15.997474405358156, 5.7e-05, 1.17e-05, -10.90979684508769)
    terms += (5.018378452302014, -15.556704439905156, -12.808134544978113)
    lens = Lens.of(1280, 720, 998.74, 998.74, 640.41, 359.75, Distortion("pinhole", terms)).binned(4)
    assert lens.seen() is None
    found = to_pixel(lens, torch.tensor(lens.rays())).numpy()
    assert np.quantile(np.abs(found - np.moveaxis(np.indices((180, 320))[::-1] + 0.5, 0, -1)), 0.9) < 0.03
