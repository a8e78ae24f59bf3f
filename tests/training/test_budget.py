from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hall import pose, trajectory

from splatad_ns.training.budget import CAP, MOST_GAUSSIANS, VISITS, budget
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene


def lasting(drive, seconds, place_at):
    """One sweep every tenth of a second."""
    sweeps = tuple(replace(drive.sweeps[0], frame=n, time=n / 10) for n in range(10 * seconds + 1))
    ego = trajectory(lambda time: pose((place_at(time), 0, 0)), np.arange(-1, seconds + 1, 0.5))
    return replace(drive, ego=ego, images=(), sweeps=sweeps)


def test_a_short_log_gets_the_presets_sizes(drive):
    small = preset("small")
    sizes = budget(drive, small)
    assert (sizes["steps"], sizes[CAP]) == (small.steps, small.training.densification.max_gaussians)


def test_steps_follow_the_captures_and_gaussians_the_metres(drive):
    small = preset("small")
    slow, fast, standing = (budget(lasting(drive, 60, lambda t, v=v: v * t), small) for v in (2, 30, 0))
    assert slow["steps"] == fast["steps"] == 601 * VISITS == pytest.approx(5 * standing["steps"], abs=3)
    assert [each[CAP] for each in (standing, slow, fast)] == [300_000, 600_000, MOST_GAUSSIANS]
    assert slow["training.seeding.lidar_points"] == 2 * small.training.seeding.lidar_points
    assert budget(lasting(drive, 60, lambda t: 30 * t), preset("default"))[CAP] == 5_000_000


def test_a_standing_vehicles_captures_get_a_fifth_of_the_steps(drive, config):
    scene, log = (
        seed_scene(drive, drive.span, preset("small").scene, config),
        lasting(drive, 4, lambda t: 5 * max(t, 2)),
    )
    config.seeding.ground_points = 0
    training = Training(scene, log, config, 5000)
    visits = Counter(training.capture(step).frame for step in range(5000))
    standing, moving = (np.mean([visits[frame] for frame in frames]) for frames in (range(19), range(22, 41)))
    assert standing / moving == pytest.approx(0.2, abs=0.02) and min(visits.values()) > 15 and len(visits) == 41


@pytest.mark.parametrize(("copies", "share"), [(1, 1 / 3), (4, 1 / 4)])
def test_sweeps_get_a_quarter_of_the_steps_however_many_images_there_are(drive, config, copies, share):
    log = replace(drive, images=tuple(replace(image) for image in copies * drive.images))
    training = Training(seed_scene(drive, drive.span, preset("small").scene, config), log, config, 2000)
    visits = Counter(map(training.capture, range(2000)))
    assert sum(visits[sweep] for sweep in log.sweeps) / 2000 == pytest.approx(share, abs=0.02)
    assert len(visits) == len(log.captures)
