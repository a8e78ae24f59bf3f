import itertools
import math
from pathlib import Path

import numpy as np
import pytest

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import World, cast_camera, cast_rays
from splatad_ns.drive.builtin.world import pose_world
from splatad_ns.drive.log import LogError

TINY = {"frames": 2, "width": 64, "height": 48, "beams": 8, "columns": 120}


def test_the_seed_decides_every_capture():
    first, again, other = (Demo(seed=seed, **TINY).read() for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.images[1].load(), again.images[1].load())
    np.testing.assert_array_equal(first.sweeps[1].load().ranges, again.sweeps[1].load().ranges)
    assert np.mean(first.images[1].load() != other.images[1].load()) > 0.2


def test_captures_are_ordered_and_staggered_within_the_trajectory():
    log = Demo(cameras=6, **TINY).read()
    assert [(image.sensor, image.frame) for image in log.images] == list(itertools.product(log.cameras, range(2)))
    assert len({image.time for image in log.images}) == 12
    assert len({camera.readout_direction for camera in log.cameras}) == 4
    assert all(log.ego.times[0] < each.time - 0.05 < log.ego.times[-1] - 0.1 for each in log.images + log.sweeps)
    image = log.images[-1].load()
    assert (image.shape, image.dtype) == ((48, 64, 3), np.uint8)


@pytest.mark.parametrize("speed", [0.0, 60.0])
def test_the_smallest_drive_loads(speed):
    log = Demo(frames=1, speed=speed, width=1, height=1, cameras=1, beams=1, columns=1).read()
    assert log.images[0].load().shape == (1, 1, 3)
    assert log.sweeps[0].load().ranges.shape == (1,)


@pytest.mark.parametrize("speed", [9.0, 30.0])
def test_a_car_turns_in_view_and_a_figure_walks(speed):
    drive = Demo(speed=speed, width=96, height=54).drive()
    car, walker = drive.world.actor("turning"), drive.world.actor("walker-0")
    start, end = car.track.trajectory.at([0.0, 1.5])
    assert math.acos(start[:3, 0] @ end[:3, 0]) > math.radians(70)
    views = [cast_camera(drive.world, camera, drive.ego, 1.5) for camera in drive.cameras]
    for actor in (car, walker):
        assert sum(np.sum(view.actors == drive.world.actors.index(actor)) for view in views) > 10
    assert walker.track.deformable
    assert not car.track.deformable


def test_a_walkers_legs_swing_within_a_box_that_fits():
    walker = Demo().drive().world.actor("walker-0")
    length, _, height = walker.track.size
    along = np.linspace(-1, 1, 201)
    spans = []
    for time in (0.0, 0.275):
        pose = walker.track.trajectory.at(time)
        origins = np.stack(np.broadcast_arrays(along, 0.5, 0.2 - height / 2, 1), -1) @ pose[:3].T
        hit = cast_rays(World(0, (walker,)), origins, -pose[:3, 1], time) < 1
        spans.append(np.ptp(along[hit]))
    assert spans[0] < 0.3 < 0.7 < spans[1] < length < 1.3


@pytest.mark.parametrize("speed", [0.0, 3.0, 9.0, 30.0])
def test_nothing_collides_on_a_long_drive(speed):
    log = Demo(frames=400, speed=speed).read()
    times = np.arange(400) * 0.1
    bodies = [(log.ego, (5.0, 2.0))] + [(track.trajectory, track.size) for track in log.tracks]
    sampled = [(path.at(times), (times >= path.times[0]) & (times <= path.times[-1]), size) for path, size in bodies]
    for (a, a_exists, a_size), (b, b_exists, b_size) in itertools.permutations(sampled, 2):
        outline = np.array([(x * b_size[0], y * b_size[1], 0, 1) for x in (-0.5, 0, 0.5) for y in (-0.5, 0, 0.5)])
        both = a_exists & b_exists
        in_a = np.linalg.inv(a[both]) @ b[both] @ outline.T
        assert not ((np.abs(in_a[:, 0]) < a_size[0] / 2) & (np.abs(in_a[:, 1]) < a_size[1] / 2)).any()


def test_a_capture_handles_no_more_shapes_on_a_long_drive():
    counts = []
    for frames in (200, 3000):
        drive, time = Demo(frames=frames, speed=30.0).drive(), frames / 20
        counts.append(len(pose_world(drive.world, drive.ego.at(time)[:3, 3], np.array([time])).shapes))
    assert counts[1] < 1.3 * counts[0]


@pytest.mark.parametrize(
    "option",
    [
        {"data": Path("somewhere")},
        {"seed": -1},
        {"frames": 0},
        {"frames": 2.5},
        {"speed": -1.0},
        {"speed": math.nan},
        {"width": 0},
        {"height": 10**6},
        {"cameras": 7},
        {"beams": 0},
        {"columns": 0},
        {"harsh": "False"},
    ],
)
def test_a_bad_option_is_named(option):
    with pytest.raises(LogError, match=f"--{next(iter(option))}"):
        Demo(**option).read()


def test_no_folder_is_taken_for_the_built_in_drive(tmp_path):
    assert not Demo.recognises(tmp_path)
