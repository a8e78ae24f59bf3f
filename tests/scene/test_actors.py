import math

import numpy as np
import pytest
import torch
from hall import pose
from stage import TIMES, actor, blob, photograph, stage


def test_an_actor_is_drawn_where_its_track_has_it_between_captures():
    scene = stage([[0, 0, 0]], [0.2], [1], actors=[actor(lambda time: pose((10, 2 - 2 * time, 0)))])
    assert blob(photograph(scene, 0.3).alpha)[0] == pytest.approx([48 - 80 * 1.4 / 10, 32], abs=0.1)


def test_a_gaussian_turns_with_its_actor():
    turning = actor(lambda time: pose((10, 0, 0), yaw=time * math.pi / 2))
    scene = stage([[0, 0, 0]], [[1.0, 0.2, 0.2]], [1], actors=[turning])
    end_on, side_on = (math.sqrt(blob(photograph(scene, time).alpha)[1][0, 0]) for time in (0, 1))
    assert (end_on, side_on) == pytest.approx((80 * 0.2 / 10, 80 * 1.0 / 10), rel=0.06)


def test_an_actor_is_not_drawn_outside_its_lifetime():
    scene = stage([[0, 0, 0]], [0.5], [1], actors=[actor(lambda time: pose((10, time, 0)), TIMES[4:7])])
    assert [bool(photograph(scene, time).alpha.any()) for time in (0.5, 1.0, 1.5)] == [False, True, False]


def test_an_actor_that_appears_late_has_the_velocity_of_its_own_times():
    late = actor(lambda time: pose((10, 3 * time**2, 0), yaw=0.5 * time), np.linspace(1, 2, 101))
    motion = stage([[0, 0, 0]], [0.5], [1], actors=[late]).actors.motion(1.4)
    assert motion.linear[1].tolist() == pytest.approx([0, 6 * 1.4, 0], abs=1e-3)
    assert motion.angular[1].tolist() == pytest.approx([0, 0, 0.5], abs=1e-3)


def test_corrections_are_interpolated_and_leave_the_static_world_alone():
    scene = stage([[0, 0, 0]], [0.5], [1], actors=[actor(lambda time: pose((10, 0, 0)))])
    with torch.no_grad():
        scene.actors.poses[1, 0, 1] = scene.actors.velocities[1, 0, 0] = 1.0
    motion = scene.actors.motion(0.25)
    assert motion.position.flatten().tolist() == pytest.approx([0, 0, 0, 10, 0.75, 0])
    assert motion.linear.flatten().tolist() == pytest.approx([0, 0, 0, 0.75, 0, 0], abs=1e-6)


@pytest.mark.parametrize("rolling", [True, False])
def test_a_passing_pole_leans_by_its_speed_over_the_readout(rolling):
    passing = actor(lambda time: pose((10, 30 * (1 - time), 0)))
    scene = stage([[0, 0, 0]], [[0.1, 0.1, 1.0]], [1], actors=[passing], camera_rolling_shutter=rolling)
    covariance = blob(photograph(scene, 1.0).alpha)[1]
    columns_per_row = 80 * 30 / 10 * 0.04 / 64
    assert covariance[0, 1] / covariance[1, 1] == pytest.approx(columns_per_row * rolling, abs=0.003)
