from dataclasses import replace

import numpy as np
import pytest

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.held_out import split_rings, split_validation
from splatad_ns.drive.log import LogError
from splatad_ns.drive.selection import split


def drive(frames):
    return Demo(frames=frames, width=32, height=18, cameras=1, beams=7, columns=60).read()


def test_validation_frames_are_training_frames_with_neighbours_on_both_sides():
    training, validation = split_validation(split(drive(22))[0])
    assert [capture.frame for capture in validation.captures] == [4, 12] * 2
    assert [capture.frame for capture in training.sweeps] == [0, 2, 6, 8, 10, 14, 16, 18, 20]
    with pytest.raises(LogError, match="too few frames"):
        split_validation(split(drive(6))[0])


def test_the_rings_alternate_by_elevation_whatever_their_numbers():
    log, order = drive(1), np.array([3, 0, 6, 1, 5, 2, 4])
    (lidar,), sweep = log.lidars, log.sweeps[0].load()
    shuffled = replace(lidar, elevations=tuple(np.take(lidar.elevations, order)))
    renumbered = replace(sweep, rings=np.argsort(order)[sweep.rings].astype(np.int16))
    log = replace(log, lidars=(shuffled,), sweeps=(replace(log.sweeps[0], sensor=shuffled, load=lambda: renumbered),))

    halves = split_rings(log)
    assert [half.lidars[0].name for half in halves] == ["top", "top (left-out rings)"] and not halves[1].images
    for first, half in enumerate(halves):
        elevations, rays = np.array(half.lidars[0].elevations), half.sweeps[0].load()
        np.testing.assert_array_equal(elevations, np.sort(lidar.elevations)[first::2])
        np.testing.assert_allclose(rays.elevations, elevations[rays.rings], atol=1e-6)
    assert sum(half.sweeps[0].load().ranges.sum() for half in halves) == pytest.approx(sweep.ranges.sum())
