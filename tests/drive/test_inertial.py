import numpy as np
from hall import pose, trajectory

from splatad_ns.drive.inertial import follow_velocities


def circling(t):
    return pose((20 * np.sin(t / 2), 20 - 20 * np.cos(t / 2), 0), yaw=t / 2, pitch=0.02 * np.sin(8 * t))


def velocities(times):
    return 10 * np.stack([np.cos(times / 2), np.sin(times / 2), 0 * times], axis=1)


def test_exact_poses_are_kept_and_the_curve_between_them_is_recovered():
    times = np.arange(20) / 10
    smooth = follow_velocities(trajectory(circling, times), velocities(times))
    between = times[3:-3] + 0.05
    errors = np.abs(smooth.at(between) - [circling(t) for t in between])
    assert errors[:, :3, 3].max() < 3e-3
    assert errors[:, :3, :3].max() < 1e-4


def test_a_jump_in_position_is_spread_out_but_followed():
    times = np.arange(300) / 10
    recorded = trajectory(lambda t: pose((10 * t, 0.5 * (t > 15), 0)), times)
    sideways = follow_velocities(recorded, np.tile([10.0, 0, 0], (300, 1))).at(times)[:, 1, 3]
    assert np.diff(sideways).max() < 0.01
    np.testing.assert_allclose(sideways[[0, -1]], [0, 0.5], atol=1e-3)


def test_velocities_are_not_trusted_across_a_gap():
    times = np.array([0, 0.1, 0.2, 4.0, 4.1, 4.2])
    recorded = trajectory(circling, times)
    np.testing.assert_allclose(follow_velocities(recorded, velocities(times)).at(times), recorded.at(times), atol=3e-3)
