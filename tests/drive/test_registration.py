from dataclasses import replace

import numpy as np
import pytest
from hall import HALL, cast, lidar_log, pose, trajectory
from scipy.spatial.transform import Rotation

from splatad_ns.drive.log import Track
from splatad_ns.drive.registration import register

POSE_TIMES = np.arange(-1, 30) / 10
SWEEP_TIMES = np.arange(7) / 5
FRAME_TIMES = np.arange(14) / 10
"""Those of the sweeps, those between them, and one beyond."""


def driving(t):
    return pose((5 * t, 0.5 * t**2, 0), yaw=0.2 * t, pitch=0.005 * np.sin(9 * t))


def drifting(t):
    return pose((0.1 * t, 0.25 * t - 0.04 * t**2, -0.15 * t)) @ driving(t) @ pose(yaw=0.002 * t, roll=-0.001 * t)


TRUTH, DRIFTED = trajectory(driving, POSE_TIMES), trajectory(drifting, POSE_TIMES)


def worst_error(ego):
    """Metres and degrees. Registration cannot know where the world is, so poses count from the middle one."""
    found, true = (np.linalg.inv(each.at(0.6)) @ each.at(FRAME_TIMES) for each in (ego, TRUTH))
    errors = np.linalg.inv(true) @ found
    angles = Rotation.from_matrix(errors[:, :3, :3]).magnitude()
    return np.linalg.norm(errors[:, :3, 3], axis=1).max(), np.degrees(angles.max())


@pytest.fixture(scope="module")
def exact():
    return lidar_log(TRUTH, SWEEP_TIMES, noise=0.01)


def test_drift_is_removed_at_between_and_just_beyond_the_sweeps(exact):
    assert worst_error(DRIFTED)[0] > 0.15
    metres, degrees = worst_error(register(replace(exact, ego=DRIFTED)).ego)
    assert metres < 0.005
    assert degrees < 0.02


def test_exact_poses_stay_where_they_are(exact):
    change = np.abs(register(exact).ego.at(POSE_TIMES) - TRUTH.world_from_body)
    assert change[:, :3, 3].max() < 0.003
    assert change[:, :3, :3].max() < np.radians(0.01)


@pytest.mark.parametrize(("open_ends", "free"), [([1e3, 1, 1], [0]), ([1e3, 1e3, 1], [0, 1])], ids=["tunnel", "plain"])
def test_motion_that_the_sweeps_cannot_show_is_left_alone(open_ends, free):
    log = lidar_log(TRUTH, SWEEP_TIMES, hall=HALL * open_ends, noise=0.02)
    shifts = register(log).ego.at(FRAME_TIMES)[:, :3, 3] - TRUTH.at(FRAME_TIMES)[:, :3, 3]
    assert np.abs(shifts[:, free]).max() < 0.003


def test_a_boxed_vehicle_that_fills_the_view_ahead_does_not_drag_the_poses():
    # It is as wide as the tunnel and creeps along, so its back alone would fix the position along the tunnel.
    def walls(t):
        return np.array([[-1e4, -8, -1], [15 + 0.9 * t, 9, 30]])

    lorry = Track("lorry", "Truck", (2, 20, 40), trajectory(lambda t: pose((16 + 0.9 * t, 0, 10)), POSE_TIMES))
    log = lidar_log(TRUTH, SWEEP_TIMES, [lorry])
    sweeps = [replace(s, load=lambda s=s: cast(s.sensor, TRUTH, s.time, walls(s.time))) for s in log.sweeps]
    log = replace(log, sweeps=tuple(sweeps))
    assert worst_error(register(log).ego)[0] < 0.005
    assert worst_error(register(replace(log, tracks=())).ego)[0] > 0.1


def test_tracks_keep_their_place_relative_to_the_vehicle(exact):
    ahead = pose((10, 2, 0), yaw=0.4)
    car = Track("car", "Car", (4, 2, 1.5), trajectory(lambda t: drifting(t) @ ahead, POSE_TIMES))
    log = register(replace(exact, ego=DRIFTED, tracks=(car,)))
    np.testing.assert_allclose(log.tracks[0].trajectory.at(POSE_TIMES), log.ego.at(POSE_TIMES) @ ahead, atol=1e-9)


@pytest.mark.parametrize("count", [0, 1])
def test_a_log_without_two_sweeps_is_returned_as_it_is(exact, count):
    log = replace(exact, sweeps=exact.sweeps[:count])
    assert register(log) is log


@pytest.mark.parametrize("returns", [0, 5])
def test_sweeps_with_next_to_no_returns_change_nothing(returns):
    log = lidar_log(TRUTH, SWEEP_TIMES[:2])
    for sweep in log.sweeps:
        sweep.load().ranges[returns:] = 0
    np.testing.assert_allclose(register(log).ego.at(POSE_TIMES), TRUTH.world_from_body, atol=1e-9)
