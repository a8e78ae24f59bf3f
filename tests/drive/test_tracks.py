from dataclasses import replace

import numpy as np
import pytest
from hall import lidar_log, pose, trajectory

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.log import Track
from splatad_ns.drive.tracks import extend, inside_box, moving_tracks, parked_tracks


def track(pose_at, times, name="car"):
    return Track(name, "Car", (4.0, 2.0, 1.5), trajectory(pose_at, times))


def test_only_tracks_that_outrun_pose_drift_during_the_captures_move():
    times = np.arange(0, 20, 0.1)
    jitter = np.random.default_rng(0)
    tracks = [
        track(lambda t: pose((0.25 * t + jitter.normal(0, 0.05), 0, 0)), times, "parked"),
        track(lambda t: pose((0, 1.2 * t, 0)), times, "walking"),
        track(lambda t: pose((5 * np.clip(t, 4, 4.5), 0, 0)), times, "creeps forward once"),
        track(lambda t: pose((10 * max(t, 11), 0, 0)), times, "leaves later"),
        track(lambda t: pose((10 * t, 0, 0)), times[150:], "appears later"),
        track(lambda t: pose(), [3.0], "seen once"),
    ]
    log = lidar_log(trajectory(lambda _: pose(), [0]), [0.0, 10.0], tracks)
    assert [moving.id for moving in moving_tracks(log)] == ["walking", "creeps forward once"]


@pytest.mark.parametrize("times", [np.linspace(0, 2, 21), [0, 1, 2]])
def test_an_extended_track_keeps_its_speed_and_rate_of_turn(times):
    def truth(t):
        return pose((8 * t, -t, 0), yaw=3 + 0.2 * t)

    longer = extend(track(truth, times), 1.0).trajectory
    assert (longer.times[0], longer.times[-1]) == (-1, 3)
    np.testing.assert_allclose(longer.at([-1, 0.5, 3]), [truth(-1), truth(0.5), truth(3)], atol=1e-9)


def test_one_misplaced_label_does_not_steer_the_extension():
    car = track(lambda t: pose((8 * t, 0, 0)), np.linspace(0, 2, 21))
    car.trajectory.world_from_body[-2] = pose((15.0, 0.3, 0), yaw=0.2)
    np.testing.assert_allclose(extend(car, 1.0).trajectory.at(3), pose((24, 0, 0)), atol=1e-9)


def test_a_track_seen_once_stands_still():
    longer = extend(track(lambda _: pose((1, 2, 3)), [5.0]), 1.0).trajectory
    np.testing.assert_allclose(longer.at([4, 6]), [pose((1, 2, 3))] * 2)


def test_each_point_meets_the_box_where_it_was_at_that_points_time():
    def truth(t):
        return pose((30 * t, 5, 0), yaw=1 + t)

    rng = np.random.default_rng(0)
    local, times = rng.uniform(-3, 3, (2000, 3)), rng.uniform(-0.1, 0.3, 2000)
    world = np.stack([(truth(t) @ [*point, 1])[:3] for point, t in zip(local, times, strict=True)])
    mask, found = inside_box(track(truth, [0, 0.1, 0.2]), world, times)
    expected = (np.abs(local) <= [2.25, 1.25, 0.85]).all(axis=1) & (times >= 0) & (times <= 0.2)
    np.testing.assert_array_equal(mask, expected)
    np.testing.assert_allclose(found, local[expected], atol=1e-9)


@pytest.mark.parametrize(("count", "time", "where"), [(0, 0.5, 0), (3, 9.0, 0), (3, 0.5, 100)])
def test_a_box_with_nothing_in_it_gives_empty_arrays(count, time, where):
    mask, found = inside_box(track(lambda _: pose(), [0, 1]), np.full((count, 3), where), np.full(count, time))
    assert (mask.tolist(), found.shape) == ([False] * count, (0, 3))


def test_parked_tracks_are_those_that_stand_still_whenever_they_are_labelled():
    log = Demo(frames=5).read()

    def track(name, speed, times):
        return Track(name, "car", (4, 2, 1.5), trajectory(lambda time: pose((speed * time, 3, 0)), times))

    others = (track("still", 0, [0, 0.2]), track("still later", 0, [5, 6]), track("moving later", 5, [5, 6]))
    parked = parked_tracks(replace(log, tracks=(*log.tracks[:2], *others)), (-1, 1.4))
    assert [(each.id, each.trajectory.times.tolist()) for each in parked] == [
        ("still", [-1, 1.4]),
        ("still later", [-1, 1.4]),
    ]


def test_a_parked_car_whose_labels_stray_and_come_back_is_parked():
    times = np.arange(0, 4, 0.1)
    tracks = [
        track(lambda t: pose((4 * (t - 2) * (2 < t < 2.45), 0, 0)), times, "strays for four labels"),
        track(lambda t: pose((3.0 * (t == 1), 0, 0)), [0, 0.5, 1, 1.5, 2], "strays at two labels a second"),
        track(lambda t: pose((4 * np.clip(t - 2, 0, 0.45), 0, 0)), times, "moves as far and stays"),
        track(lambda t: pose((1.5 * min(t, 4 - t), 0, 0)), times, "turns back"),
    ]
    log = lidar_log(trajectory(lambda _: pose(), [0]), [0.0, 4.0], tracks)
    assert [moving.id for moving in moving_tracks(log)] == ["moves as far and stays", "turns back"]
