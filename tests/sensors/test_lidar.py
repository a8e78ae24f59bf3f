"""Scan patterns, spinning and listed, and a lidar's limits."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hall import pose

from splatad_ns.sensors import Lidar, Sweep
from splatad_ns.sensors.lidar_models import LIDAR_MODELS

LIDAR = Lidar("top", np.eye(4), (0.1, -0.2), (0.03, -0.01), math.tau / 4, 0.1)


@pytest.mark.parametrize(("clockwise", "degrees"), [(True, [135, 45, -45, -135]), (False, [-135, -45, 45, 135])])
def test_a_spinning_pattern_goes_ring_by_ring_and_once_round(clockwise, degrees):
    rays = replace(LIDAR, clockwise=clockwise).scan_pattern()
    assert rays.rings.tolist() == [0] * 4 + [1] * 4 and not rays.returned.any()
    np.testing.assert_allclose(np.degrees(rays.azimuths), 2 * degrees, rtol=1e-6)
    np.testing.assert_allclose(rays.times, 2 * [-0.0375, -0.0125, 0.0125, 0.0375], rtol=1e-6)
    np.testing.assert_allclose([rays.elevations[3:5], rays.heights[3:5]], [LIDAR.elevations, LIDAR.heights], rtol=1e-6)


@pytest.mark.parametrize("extrinsics", [pose(yaw=2), pose(yaw=-1, roll=math.pi)])
def test_half_way_through_a_sweep_the_beams_face_forward_whatever_the_extrinsics(extrinsics):
    rays = replace(LIDAR, ego_from_sensor=extrinsics, azimuth_step=math.tau / 5).scan_pattern()
    np.testing.assert_allclose(
        extrinsics[:3, :3] @ rays.directions()[2, :] * [1, 1, 0], [math.cos(0.1), 0, 0], atol=1e-6
    )


def test_listed_rays_are_the_pattern_of_a_lidar_that_does_not_spin():
    rays = Sweep.unanswered(*np.random.default_rng(0).uniform(-0.05, 0.05, (4, 3)), rings=np.zeros(3))
    lidar = replace(LIDAR, listed=rays)
    lidar.check()
    assert lidar.scan_pattern() is rays and (lidar.ray_count, lidar.spin_rate) == (3, 0)


def test_a_return_lies_along_its_ray_from_its_beams_own_height():
    sweep = replace(LIDAR.scan_pattern(), ranges=np.arange(8, dtype=np.float32))
    ends = sweep.ranges[:, None] * sweep.directions() + np.outer(sweep.heights, [0, 0, 1])
    np.testing.assert_allclose(sweep.points(), ends, atol=1e-6)
    assert sweep.take(sweep.returned).ranges.tolist() == list(range(1, 8))


@pytest.mark.parametrize(
    ("wrong", "named"),
    [
        ({"elevations": (), "heights": ()}, "elevations"),
        ({"heights": (0.0,)}, "1 heights for 2 elevations"),
        ({"azimuth_step": 7.0}, "azimuth step"),
        ({"azimuth_step": math.tau / 2_000_001}, "4,000,002 rays"),
        ({"period": 1.01}, "period of up to 1 s"),
        ({"max_range": 0.0}, "max_range"),
    ],
)
def test_a_lidar_beyond_its_limits_is_refused(wrong, named):
    for lidar in (*LIDAR_MODELS.values(), replace(LIDAR, azimuth_step=math.tau / 2_000_000, max_range=math.inf)):
        lidar.check()
    with pytest.raises(ValueError, match=named):
        replace(LIDAR, **wrong).check()
