"""What holds for any pose, trajectory and track."""

import math

import numpy as np
import pytest
from hall import make_lidar, pose
from hypothesis import strategies as st
from layouts import drawn
from properties import for_all
from scipy.linalg import expm
from scipy.spatial.transform import Rotation

from splatad_ns.drive.builtin.poses import level_pose
from splatad_ns.drive.inertial import follow_velocities
from splatad_ns.drive.labels import Box, time_met, tracks_from
from splatad_ns.drive.log import Track
from splatad_ns.drive.motion import compensate, uncompensate
from splatad_ns.drive.tracks import extend, inside_box
from splatad_ns.drive.trajectory import from_quaternions, trajectory_from
from splatad_ns.geometry import Trajectory, to_parent
from splatad_ns.sensors import Sweep

queries = st.lists(st.floats(-0.2, 1.2), min_size=1, max_size=5).map(np.array)
"""Shares of a trajectory's span, and a little beyond it."""


def during(trajectory, shares):
    return trajectory.times[0] + shares * np.ptp(trajectory.times)


def assert_close(found, expected, tolerance=1e-9):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def steady(start, velocity, spin, times):
    """Poses at a constant velocity and rate of turn, both in the world's axes."""
    poses = np.tile(start, (len(times), 1, 1))
    poses[:, :3, :3] = [expm(np.cross(np.eye(3), spin * time)) @ start[:3, :3] for time in times]
    poses[:, :3, 3] += np.outer(times, velocity)
    return poses


@for_all(drawn.vectors(1).filter(lambda v: v @ v > 0.01), drawn.angles, drawn.map_positions, st.floats(0.995, 1.005))
def test_a_quaternion_of_either_sign_turns_about_its_axis(axis, angle, position, length):
    axis = axis / np.linalg.norm(axis)
    wxyz = length * np.array([math.cos(angle / 2), *(math.sin(angle / 2) * axis)])
    for found in (from_quaternions(wxyz, position), *from_quaternions([wxyz, -wxyz], [position] * 2)):
        assert_close(found[:3, :3], expm(np.cross(np.eye(3), angle * axis)))
        assert found[:, 3].tolist() == [*position, 1]


@for_all(drawn.vectors(1e3), drawn.angles)
def test_a_level_pose_turns_about_z(position, yaw):
    assert_close(level_pose(*position, yaw), pose(position, yaw))


@for_all(drawn.poses(), drawn.vectors(40), drawn.vectors(1), drawn.trajectories(), queries, st.floats(0.01, 1))
def test_steady_motion_is_interpolated_smoothed_and_extended_exactly(start, velocity, spin, knots, shares, seconds):
    recorded, times = Trajectory(knots.times, steady(start, velocity, spin, knots.times)), during(knots, shares)
    longer = extend(Track("", "", (1, 1, 1), recorded), seconds).trajectory
    assert_close(longer.times[[0, -1]], knots.times[[0, -1]] + [-seconds, seconds])
    for trajectory in (recorded, longer, follow_velocities(recorded, np.tile(velocity, (len(knots.times), 1)))):
        assert_close(trajectory.at(times), steady(start, velocity, spin, times), 1e-6)


@for_all(drawn.trajectories(), drawn.seeds)
def test_dated_poses_may_be_shuffled_and_repeated_but_not_contradicted(trajectory, rng):
    count = len(trajectory.times)
    order = rng.permutation(np.append(np.arange(count), rng.integers(count, size=2)))
    times, poses = trajectory.times[order], trajectory.world_from_body[order]
    found = trajectory_from(times, poses)
    np.testing.assert_array_equal(found.times, trajectory.times)
    np.testing.assert_array_equal(found.world_from_body, trajectory.world_from_body)
    with pytest.raises(ValueError, match=f"and {len(order) + 1} differ, but have the same time"):
        trajectory_from(np.append(times, times[0]), np.stack([*poses, poses[0] @ pose((1, 0, 0))]))


@for_all(drawn.trajectories(), drawn.map_positions, drawn.seeds)
def test_compensation_is_undone_to_a_micrometre_in_map_coordinates(trajectory, position, rng):
    ego, lidar = Trajectory(trajectory.times + 2e4, pose(position) @ trajectory.world_from_body), make_lidar(rings=1)
    azimuths, elevations, heights, times = (rng.uniform(-1, 1, (20, 4)) * [3, 0.4, 0.2, 0.05]).astype("f4").T
    sweep = Sweep(azimuths, elevations, heights, times, np.zeros(20, "i2"), *rng.uniform(1, 200, (2, 20)).astype("f4"))
    world, fired = compensate(sweep, lidar, ego, ego.times[0]), ego.times[0] + times.astype(float)
    assert_close(world[0], (ego.at(fired[0]) @ lidar.ego_from_sensor @ [*sweep.points()[0], 1])[:3], 1e-6)
    assert_close(uncompensate(world, fired, lidar, ego), sweep.points(), 1e-6)


@for_all(drawn.trajectories(), drawn.sizes, drawn.seeds)
def test_a_moving_box_holds_the_points_that_move_with_it(trajectory, size, rng):
    local, shares = rng.uniform(-0.7, 0.7, (60, 3)) * size, rng.uniform(-0.2, 1.2, 60)
    times = during(trajectory, shares)
    mask, found = inside_box(Track("", "", size, trajectory), to_parent(trajectory.at(times), local), times, (0, 0, 0))
    np.testing.assert_array_equal(mask, (np.abs(local / size) < 0.5).all(axis=1) & (shares > 0) & (shares < 1))
    assert_close(found, local[mask])


@for_all(st.lists(drawn.trajectories(fewest=1), min_size=1, max_size=3), drawn.sizes, drawn.seeds, examples=15)
def test_boxes_in_any_order_and_met_twice_make_the_same_tracks(paths, size, rng):
    boxes = [
        Box(str(number), "car", False, size, time + again, matrix)
        for number, path in enumerate(paths)
        for time, matrix in zip(path.times, path.world_from_body, strict=True)
        for again in (0, 0.001)
    ]
    tracks = {track.id: track for track in tracks_from([boxes[i] for i in rng.permutation(len(boxes))], 0.02)}
    assert len(tracks) == len(paths)
    for number, path in enumerate(paths):
        assert tracks[str(number)].size == size
        np.testing.assert_array_equal(tracks[str(number)].trajectory.times, path.times)
        np.testing.assert_array_equal(tracks[str(number)].trajectory.world_from_body, path.world_from_body)


@for_all(drawn.poses(), drawn.angles, drawn.within(0.0499), st.booleans())
def test_a_place_is_met_when_the_beam_points_at_it(world_from_ego, mid_azimuth, time, clockwise):
    lidar = make_lidar(rings=1, clockwise=clockwise)
    turned = Rotation.from_euler("z", mid_azimuth + (-1 if clockwise else 1) * math.tau * time / lidar.period)
    place = to_parent(world_from_ego @ lidar.ego_from_sensor, turned.apply([20, 0, -1]))
    assert time_met(lidar, world_from_ego, place, mid_azimuth) == pytest.approx(time, abs=1e-9)
