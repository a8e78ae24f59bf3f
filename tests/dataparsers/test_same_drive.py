"""Each parser gets the built-in drive back from its dataset's own layout, rates, frames and units."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from layouts import argoverse2, nuscenes, pandaset
from ray import cloudpickle
from same_drive import assert_same_captures, assert_same_images, assert_same_returns, assert_same_tracks

from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.drops import sweep_from_points
from splatad_ns.drive.parser import recognise
from splatad_ns.drive.selection import crop, select

# Poses are sampled at the dataset's rate, and KITTI's first sweep begins before them.
# Argoverse 2 rounds far points to 6 cm. Waymo's rays are dated by positions that are rounded to 1 mm.
TOLERANCES = {
    "pandaset": {"pose": 2e-3, "time": 1e-6, "point": 1e-4, "box": 5e-3},
    "nuscenes": {"pose": 2e-3, "time": 1e-6, "point": 1e-4, "box": 5e-3},
    "argoverse2": {"pose": 1e-4, "time": 1e-6, "point": 7e-2, "box": 5e-3},
    "kitti-raw": {"pose": 2e-3, "time": 1e-6, "point": 0.1, "box": 2e-2},
    "kitti-tracking": {"pose": 2e-3, "time": 1e-6, "point": 0.1, "box": 2e-2},
    "waymo": {"pose": 1e-4, "time": 1e-4, "point": 1e-2, "box": 5e-3},
}
CROPS = pandaset.CROPS | nuscenes.CROPS | argoverse2.CROPS


@pytest.fixture(scope="module", params=TOLERANCES)
def case(request, written):
    root, truth = written(request.param)
    return recognise(root).read(), crop(truth, CROPS), TOLERANCES[request.param]


def test_captures_have_their_times_and_poses(case):
    found, truth, tolerance = case
    assert_same_captures(found, truth, tolerance["time"], tolerance["pose"])


def test_cameras_have_their_lenses_shutters_crops_and_pixels(case):
    found, truth, _ = case
    assert_same_images(found, truth, levels=1.0)


def test_returns_have_their_rings_times_intensities_and_places(case):
    found, truth, tolerance = case
    assert_same_returns(found, truth, tolerance["time"], tolerance["point"])


def test_dropped_rays_are_found_where_they_were_fired(case):
    found, truth, _ = case
    for ours, theirs in zip(found.sweeps, truth.sweeps, strict=True):
        a, b = ours.load(), theirs.load()
        assert 0.005 < 1 - b.returned.mean() < 0.5
        np.testing.assert_array_equal(a.returned, b.returned)
        turned = np.angle(np.exp(1j * (a.azimuths - b.azimuths)))
        assert np.abs(turned).max() < 2 * theirs.sensor.azimuth_step
        np.testing.assert_allclose(a.elevations[~a.returned], b.elevations[~b.returned], atol=1e-5)


def test_boxes_are_where_the_objects_were_when_the_lidar_met_them(case):
    found, truth, tolerance = case
    assert {track.deformable for track in truth.tracks} == {True, False}
    assert all(len(track.trajectory.times) == 2 for track in found.tracks)
    assert_same_tracks(found, truth, tolerance["box"])


def test_the_check_finds_nothing_wrong(case):
    assert Check.of(case[0]).findings == []


def test_a_range_of_frames_is_one_span_of_time_for_sensors_at_different_rates(written):
    log = select(recognise(written("argoverse2").root).read(), first_frame=1)
    assert [sweep.frame for sweep in log.sweeps] == [1, 1]
    assert {image.frame for image in log.images if image.sensor.name == "ring_side_right"} == {2, 3}


@pytest.mark.parametrize(("layout", "blind"), [("pandaset", [62, 63]), ("nuscenes", [0, 1]), ("argoverse2", [0, 3, 4])])
def test_options_keep_the_cropped_rows_and_drop_rays_as_the_paper_does(written, layout, blind, monkeypatch):
    # Half of the returns are withheld, so that every ring drops some rays.
    module = {"pandaset": "pandar64", "nuscenes": "hdl32e", "argoverse2": "vlp32c"}[layout]

    def halved(lidar, points, times, rings, intensities, *rest):
        return sweep_from_points(lidar, *(each[times > 0] for each in (points, times, rings, intensities)), *rest)

    monkeypatch.setattr(f"splatad_ns.dataparsers.{module}.sweep_from_points", halved)
    root, truth = written(layout)
    log = replace(recognise(root), crop=False, paper_drops=True).read()
    assert [camera.height for camera in log.cameras] == [camera.height for camera in truth.cameras]
    sweep = log.sweeps[0].load()
    assert sorted(set(sweep.rings) - set(sweep.rings[~sweep.returned])) == blind


def test_the_log_can_be_handed_to_the_process_that_trains_a_segment(case):
    found, handed = case[0], pickle.loads(cloudpickle.dumps(case[0]))
    assert np.array_equal(handed.images[0].load(), found.images[0].load())
    assert np.array_equal(handed.sweeps[0].load().ranges, found.sweeps[0].load().ranges)
