import functools
from dataclasses import replace

import pytest

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.training.presets import preset


@pytest.fixture(scope="session")
def drive():
    """A tiny built-in drive that is ray cast once."""
    log = Demo(frames=5, width=64, height=36, cameras=2, beams=16, columns=240).read()
    images, sweeps = (
        tuple(replace(c, load=functools.cache(c.load)) for c in part) for part in (log.images, log.sweeps)
    )
    return replace(log, images=images, sweeps=sweeps)


@pytest.fixture
def config():
    config = preset("small").training
    config.seeding = replace(
        config.seeding, lidar_points=3500, ground_points=1500, stereo_points=600, near_points=100, far_points=100
    )
    config.seeding.actor_points, config.densification.max_gaussians = 20, 6500
    config.correct_trajectory = False
    return config
