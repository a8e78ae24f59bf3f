"""The first 24 frames of KITTI raw's drive 2011_09_26_0005."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from splatad_ns.dataparsers.kitti import Kitti
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.registration import register
from splatad_ns.drive.surfels import find_surfels
from splatad_ns.drive.tracks import inside_box, moving_tracks


@pytest.fixture(scope="module")
def log(test_data):
    return Kitti(test_data / "kitti-raw", "2011_09_26_drive_0005").read()


def test_all_rings_fire_equally_often_and_a_tenth_of_the_rays_is_dropped(log):
    sweep = log.sweeps[4].load()
    assert np.ptp(np.bincount(sweep.rings)[:56]) <= 3  # lower rings also hit the vehicle
    assert 0.09 < 1 - sweep.returned.mean() < 0.12
    assert np.degrees(np.abs(sweep.elevations - np.array(log.lidars[0].elevations)[sweep.rings])).max() < 0.05


def test_each_ring_runs_on_into_the_next_sweep_at_its_own_seam(log):
    before, after = log.sweeps[16].load(), log.sweeps[17].load()
    steps = []
    for ring in range(20):  # these meet the houses behind the vehicle
        ends = [sweep.ranges[sweep.returned & (sweep.rings == ring)] for sweep in (before, after)]
        steps.append([ends[1][0] - ends[0][-1], ends[0][0] - ends[0][-1]])
    into_next, into_itself = np.median(np.abs(steps), axis=0)
    assert into_next < into_itself / 2


def test_the_van_and_the_cyclist_move_and_their_boxes_hold_points(log):
    moving = [track for track in moving_tracks(log) if not track.deformable]
    assert [track.label for track in moving] == ["Van", "Cyclist"]
    capture = log.sweeps[10]
    sweep = capture.load()
    points = compensate(sweep, capture.sensor, log.ego, capture.time)[sweep.returned]
    for track in moving:
        assert inside_box(track, points, capture.time + sweep.times[sweep.returned].astype(float))[0].sum() > 300


def test_registration_aligns_sweeps_that_it_has_not_seen(log, test_data):
    def misalignment(ego):
        first, second = (find_surfels(log.sweeps[frame], ego, moving_tracks(log)) for frame in (2, 10))
        distances, nearest = KDTree(second.centres).query(first.centres)
        gaps = np.einsum("ni,ni->n", first.centres - second.centres[nearest], first.normals)
        return np.median(np.abs(gaps[distances < 0.3]))

    registered = register(replace(log, sweeps=log.sweeps[:13:4]))
    recorded = Kitti(test_data / "kitti-raw", log.name, smooth_poses=False).read()
    assert misalignment(registered.ego) < min(0.8 * misalignment(log.ego), 0.25 * misalignment(recorded.ego))
