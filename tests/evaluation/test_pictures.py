import math
from dataclasses import replace

import numpy as np
import pytest
from hall import pose

from splatad_ns.drive.log import SweepCapture
from splatad_ns.evaluation.pictures import CAPTION_HEIGHT, intensity_panorama, picture, plan_view, range_panorama
from splatad_ns.evaluation.scoring import ScoredSweep, score_image
from splatad_ns.sensors import Lidar, Sweep

# Mounted facing left, with its rings in no order of height.
LIDAR = Lidar("top", pose((1, 0, 2), yaw=math.pi / 2), (0.0, 0.1, -0.1, -0.2), (0,) * 4, math.tau / 360, 0.1)


def rays(rings, degrees, ranges, intensities=0.5):
    rings, degrees, ranges, intensities = np.broadcast_arrays(np.atleast_1d(rings), degrees, ranges, intensities)
    zeros = np.zeros(len(rings))
    return Sweep(np.radians(degrees), np.array(LIDAR.elevations)[rings], zeros, zeros, rings, ranges, intensities)


def lit(pixels):
    """The rows and the columns that are not black."""
    return [sorted(set(places.tolist())) for places in pixels.any(axis=2).nonzero()]


def test_an_image_is_the_render_on_the_left_and_the_truth_on_the_right(scene, captures):
    scored = score_image(scene, captures[1])
    pixels = np.array(picture(captures[1], scored))[CAPTION_HEIGHT:]
    np.testing.assert_allclose(pixels[:, :96], 255 * scored.render.rgb, atol=0.501)
    np.testing.assert_array_equal(pixels[:, -96:], captures[1].load())


def test_a_sweep_is_the_render_on_the_left_and_the_truth_on_the_right():
    render, truth = rays(0, 10, 5.0), rays(1, -40, 12.0)
    pixels = np.array(picture(SweepCapture(LIDAR, 0, 0.0, lambda: truth), ScoredSweep(render, truth, {}), 360))
    top = 0
    for view in (range_panorama, intensity_panorama, plan_view):
        left, right = view(render, LIDAR, 360), view(truth, LIDAR, 360)
        row = pixels[top + CAPTION_HEIGHT :][: len(left)]
        assert np.array_equal(row[:, :360], left) and np.array_equal(row[:, -360:], right)
        top += CAPTION_HEIGHT + len(left)
    assert top == len(pixels)


@pytest.mark.parametrize(
    ("ring", "degrees", "band", "columns"),
    [(1, -90, 0, [179, 180]), (0, 0, 1, [89, 90]), (3, 90, 3, [0, 359]), (2, 180, 2, [269, 270])],
    ids=["highest, ahead", "level, left", "lowest, behind", "low, right, on the lidar's seam"],
)
def test_a_panorama_has_up_at_the_top_and_the_heading_in_the_middle(ring, degrees, band, columns):
    assert lit(range_panorama(rays(ring, degrees, 10.0), LIDAR, 360)) == [
        list(range(32 * band, 32 * band + 32)),
        columns,
    ]


@pytest.mark.parametrize("width", [100, 1000])
def test_only_dropped_rays_are_black_at_any_width(width):
    full = rays(np.arange(4).repeat(360), np.tile(np.arange(360) - 179.7, 4), 300.0, intensities=0.0)
    for view in (range_panorama, intensity_panorama):
        assert view(full, LIDAR, width).any(axis=2).all()
    for view in (range_panorama, intensity_panorama, plan_view):
        assert not view(replace(full, ranges=0 * full.ranges), LIDAR, width).any()


def test_near_is_red_far_is_blue_and_strong_is_bright():
    sweep = rays(0, [0, -90], [3.0, 50.0], [1.0, 0.05])
    ranges, intensities = (view(sweep, LIDAR, 360)[40, [90, 180]] for view in (range_panorama, intensity_panorama))
    assert ranges.argmax(axis=1).tolist() == [0, 2]
    assert intensities[0].mean() > intensities[1].mean()


def test_the_plan_view_heads_right_with_left_at_the_top_and_omits_what_is_beyond_it():
    ahead_left = rays(0, [math.degrees(math.atan2(5.25, 10.25)) - 90, 0], [math.hypot(10.25, 5.25), 30])
    assert lit(plan_view(ahead_left, LIDAR, 160)) == [[40 - 11], [80 + 20]]
