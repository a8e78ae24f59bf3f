"""A camera's projection, against OpenCV's, and its limits."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from layouts import drawn
from properties import for_all

from splatad_ns.sensors import Pinhole, opencv_camera

MATRIX = np.array([[500.0, 0, 310.2], [0, 520, 245.7], [0, 0, 1]])
CAMERA = opencv_camera("front", np.eye(4), (640, 480), MATRIX)


@for_all(drawn.seeds)
def test_points_fall_where_opencv_puts_them_and_unproject_to_themselves(rng):
    points = rng.uniform([-20, -20, 0.5], [20, 20, 50], (50, 3))
    columns, rows, _ = CAMERA.project(points)
    theirs = cv2.projectPoints(points, np.zeros(3), np.zeros(3), MATRIX, None)[0][:, 0]
    np.testing.assert_allclose(np.column_stack([columns, rows]) - 0.5, theirs, atol=1e-6)
    np.testing.assert_allclose(CAMERA.unproject(columns, rows, points[:, 2]), points, atol=1e-9)


def test_only_points_ahead_and_within_the_image_are_seen():
    points = CAMERA.unproject([0.01, 639.99, -0.01, 640.01, 9], [0.01, 479.99, 9, 9, 480.01], 5.0)
    assert CAMERA.project(np.vstack([points, [0, 0, -5]]))[2].tolist() == [True, True] + [False] * 4


def test_a_pixels_ray_goes_through_its_centre_at_any_size():
    np.testing.assert_allclose(CAMERA.lens.rays()[7, 3], CAMERA.unproject(3.5, 7.5))
    for lens in (CAMERA.lens.binned(4), CAMERA.lens.resized(160, 120)):
        np.testing.assert_allclose(lens.rays()[7, 3], CAMERA.unproject(14, 30))
    assert Pinhole.spanning(200, 100, math.pi / 2).field_of_view == pytest.approx((math.pi / 2, 2 * math.atan(0.5)))


def test_opencvs_intrinsics_come_back_as_they_were_given():
    assert CAMERA.opencv_intrinsics == pytest.approx({"fx": 500, "fy": 520, "cx": 310.2, "cy": 245.7})
    assert opencv_camera("", np.eye(4), (640, 480), CAMERA.opencv_intrinsics | {"k1": 0}).lens == CAMERA.lens


@pytest.mark.parametrize("wrong", [{"fx": 0}, {"fy": -1}, {"fx": math.inf}, {"cx": math.nan}, {"cy": None}])
def test_impossible_intrinsics_are_refused(wrong):
    with pytest.raises(ValueError, match="front cannot have"):
        opencv_camera("front", np.eye(4), (640, 480), CAMERA.opencv_intrinsics | wrong)


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"width": 0}, "width"),
        ({"width": 8193, "height": 8192}, "the limit is 67,108,864 pixels"),
        ({"readout_time": math.nan}, "readout_time"),
        ({"readout_direction": "sideways"}, "readout_direction"),
        ({"ego_from_sensor": 2 * np.eye(4)}, "a rotation and a translation"),
    ],
)
def test_a_camera_beyond_its_limits_is_refused(wrong, named):
    replace(CAMERA, width=8192, height=8192).check()
    with pytest.raises(ValueError, match=named):
        replace(CAMERA, **wrong).check()
