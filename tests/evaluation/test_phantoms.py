from dataclasses import replace

import numpy as np
import pytest
from hall import lidar_log, pose, trajectory

from splatad_ns.evaluation.metrics import phantoms
from splatad_ns.scene.recording import Recording

LOG = lidar_log(trajectory(lambda time: pose((10 * time, 0, 0)), [-1, 1.5]), [0.0])
CAPTURE, FORWARD = LOG.sweeps[0], -0.3


def rays_towards(azimuth):
    sweep = CAPTURE.load()
    return (np.abs(sweep.azimuths - azimuth) < 0.03) & (np.abs(sweep.elevations + 0.03) < 0.03)


@pytest.mark.parametrize(
    ("azimuth", "real", "simulated", "counted"),
    [
        (FORWARD, None, 6.0, True),
        (FORWARD, 0.0, 6.0, True),
        (FORWARD, 6.3, 6.0, False),
        (FORWARD + 1.2, None, 4.0, True),
        (FORWARD + 1.2, 0.0, 4.0, False),
        (FORWARD + 1.2, None, 30.0, False),
    ],
    ids=["before the wall", "in the lane", "on a car ahead", "beside the lane", "dropped beside it", "too far"],
)
def test_a_phantom_is_well_before_the_real_return_or_in_the_lane(azimuth, real, simulated, counted):
    sweep, chosen = CAPTURE.load(), rays_towards(azimuth)
    truth = sweep if real is None else replace(sweep, ranges=np.where(chosen, real, sweep.ranges))
    render = replace(sweep, ranges=np.where(chosen, simulated, 0.97 * sweep.ranges))
    assert chosen.sum() > 10
    np.testing.assert_array_equal(phantoms(render, truth, CAPTURE, Recording.of(LOG, (0, 0))), chosen & counted)
