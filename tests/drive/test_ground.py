from dataclasses import replace

import numpy as np
import pytest

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import layout
from splatad_ns.drive.ground import Ground
from splatad_ns.drive.tracks import moving_tracks
from splatad_ns.geometry import Trajectory, to_parent
from splatad_ns.simulation import pose


@pytest.fixture(scope="module")
def log():
    return Demo(frames=4, cameras=0, beams=16, columns=720).read()


@pytest.mark.parametrize("pitch", [0, 0.08], ids=["level", "on a hill"])
def test_the_road_is_known_between_the_rings_and_under_parked_cars(log, pitch):
    tilt, start = pose(pitch=pitch), log.ego.at(0)[0, 3]
    tilted = replace(log, ego=Trajectory(log.ego.times, tilt @ log.ego.world_from_body))
    moving = [
        replace(t, trajectory=Trajectory(t.trajectory.times, tilt @ t.trajectory.world_from_body))
        for t in moving_tracks(log)
    ]
    ground = Ground.of(tilted, moving)
    lane = to_parent(tilt, np.linspace((start, layout.EGO_LANE, 0), (start + 12, layout.EGO_LANE, 0), 50))
    assert np.abs(ground.height_at(lane[:, :2]) - lane[:, 2]).max() < 0.04
    assert np.isfinite(ground.height_at(lane[:, :2], smooth_only=True)).mean() > 0.9

    parked = to_parent(tilt, np.linspace((start - 8, layout.PARKING, 0), (start + 8, layout.PARKING, 0), 50))
    errors = np.abs(ground.height_at(parked[:, :2]) - parked[:, 2])
    assert np.nanmedian(errors) < 0.03 and np.nanmax(errors) < 0.08 and np.isfinite(errors).mean() > 0.9
    street = np.stack(np.meshgrid(start + np.arange(-20, 20), np.arange(-13, 14), 0), axis=-1).reshape(-1, 3)
    street = to_parent(tilt, street)
    assert np.nanmax(ground.height_at(street[:, :2]) - street[:, 2]) < 0.6  # it climbs no wall and no trunk
    assert np.isnan(ground.height_at(np.array([[start, 500.0]]))).all()


def test_a_log_without_returns_has_no_ground(log):
    empty = [replace(c, load=lambda c=c: replace(c.load(), ranges=0 * c.load().ranges)) for c in log.sweeps]
    assert Ground.of(replace(log, sweeps=())) is None and Ground.of(replace(log, sweeps=tuple(empty))) is None
