"""What holds for any pose and trajectory."""

import math

import numpy as np
import pytest
from hall import pose
from hypothesis import strategies as st
from layouts import drawn
from properties import for_all
from scipy.spatial.transform import Rotation

from splatad_ns.geometry import Trajectory, mean_pose, rigid, to_child, to_parent
from splatad_ns.geometry.poses import are_rigid

queries = st.lists(st.floats(-0.2, 1.2), min_size=1, max_size=5).map(np.array)
"""Shares of a trajectory's span, and a little beyond it."""


def during(trajectory, shares):
    return trajectory.times[0] + shares * np.ptp(trajectory.times)


def assert_close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


@for_all(drawn.poses(), drawn.poses(), drawn.vectors(100))
def test_transforms_compose_and_invert_as_their_matrices_do(a, b, point):
    assert_close(to_parent(a, to_parent(b, point)), (a @ b @ [*point, 1])[:3])
    assert_close(to_child(a, point), np.linalg.solve(a, [*point, 1])[:3])


@for_all(drawn.poses(), drawn.poses(1, 0.4))
def test_the_mean_of_opposite_errors_is_the_pose(true, error):
    opposite = np.eye(4)
    opposite[:3, :3], opposite[:3, 3] = error[:3, :3].T, -error[:3, 3]
    assert_close(mean_pose(true @ np.stack([error, opposite])), true)


@for_all(drawn.trajectories(fewest=1), queries)
def test_a_trajectory_meets_its_poses_and_is_rigid_between_them(trajectory, shares):
    assert_close(trajectory.at(trajectory.times), trajectory.world_from_body)
    rotations = trajectory.at(during(trajectory, shares))[:, :3, :3]
    assert_close(rotations @ rotations.swapaxes(1, 2), [np.eye(3)] * len(shares))


@for_all(drawn.trajectories(), drawn.poses(1e7), drawn.within(2e4), queries)
def test_interpolation_is_the_same_in_any_world_frame_and_on_any_clock(trajectory, new_from_world, delay, shares):
    moved = Trajectory(trajectory.times + delay, new_from_world @ trajectory.world_from_body)
    times = during(trajectory, shares)
    assert_close(moved.at(times + delay), new_from_world @ trajectory.at(times), 1e-6)


def test_one_rotation_or_translation_serves_many_of_the_other():
    quarter, places = Rotation.from_rotvec([0, 0, math.pi / 2]), [(1, 2, 3), (4, 5, 6)]
    assert_close(rigid(quarter, places), [pose(place, math.pi / 2) for place in places])
    assert_close(rigid(Rotation.from_rotvec([[0, 0, 1], [0, 0, 2]])), [pose(yaw=1), pose(yaw=2)])
    assert_close(rigid(translation=places), [pose(place) for place in places])


@pytest.mark.parametrize("diagonal", [(1.1, 1, 1, 1), (-1, 1, 1, 1), (1, 1, 1, 2), (math.nan, 1, 1, 1)])
def test_a_matrix_that_scales_or_mirrors_is_not_rigid(diagonal):
    assert are_rigid(pose(yaw=1)) and not are_rigid(pose(yaw=1) @ np.diag(diagonal))


def test_a_trajectory_carries_on_at_its_velocity_and_takes_a_fixed_frame_along():
    path = Trajectory(np.array([1.0, 2.0]), np.stack([pose(), pose((3, 0, 0), yaw=0.5)]))
    assert_close(path.at(3.0), pose((6, 0, 0), yaw=1))
    assert_close(path.velocities_at([1.5, 4.0]), [[3, 0, 0, 0, 0, 0.5]] * 2)
    assert_close(path.offset_by(pose((0, 1, 0))).at(2.0)[:3, 3], [3 - math.sin(0.5), math.cos(0.5), 0])
    assert path.covers(2.0) and not path.covers(2.1) and path.covers(2.1, margin=0.2)
