"""Real files, against figures that do not come from us."""

import json
import shutil
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from same_drive import assert_same_captures, assert_same_images, assert_same_returns

from splatad_ns.dataparsers import argoverse2, vlp32c
from splatad_ns.drive.beams import find_beams
from splatad_ns.drive.check.overlays import CORNERS, project
from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.drive_json.writer import write_drive
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.parser import recognise
from splatad_ns.drive.selection import select
from splatad_ns.drive.tracks import moving_tracks
from splatad_ns.geometry import to_child, to_parent

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")
SAMPLES = ["kitti-raw", "kitti-tracking", "pandaset", "nuscenes", "argoverse2"]


@pytest.fixture(scope="module")
def sample(test_data):
    return cache(lambda name: recognise(test_data / name).read())


@pytest.fixture(scope="module")
def devkit(test_data):
    from nuscenes.nuscenes import NuScenes

    return NuScenes("v1.0-mini", str(test_data / "nuscenes"), verbose=False)


@pytest.fixture(scope="module")
def av2_log(test_data):
    return next(test_data.glob("argoverse2/sensor/val/*"))


def returns(capture):
    return (sweep := capture.load()).take(sweep.returned)


def world_points(log, captures):
    return np.concatenate([compensate(returns(c), c.sensor, log.ego, c.time) for c in captures])


def count_in_box(track, points, time):
    """In the box that was drawn for the sweep at that time."""
    pose = track.trajectory.world_from_body[np.abs(track.trajectory.times - time).argmin()]
    return int((np.abs(to_child(pose, points)) <= np.divide(track.size, 2)).all(axis=1).sum())


@pytest.mark.parametrize("name", SAMPLES)
def test_it_passes_the_check_and_its_beams_are_found_with_and_without_rings(sample, name):
    check = Check.of(select(sample(name), last_frame=3))
    assert check.findings == []
    for lidar, result in check.lidars.items():
        assert result.model.table_error_deg < 0.05
        assert result.model.clockwise == (lidar.name != "down_lidar")
        found = find_beams([returns(capture).points() for capture in result.sample])
        np.testing.assert_allclose(np.degrees(found.elevations), np.degrees(sorted(lidar.elevations)[::-1]), atol=0.05)


def test_nuscenes_boxes_hold_the_points_that_their_labels_count(sample, devkit):
    log = sample("nuscenes")
    points = world_points(log, log.sweeps)
    counted = {box["instance_token"]: box["num_lidar_pts"] for box in devkit.sample_annotation}
    assert {track.id: count_in_box(track, points, 0) for track in log.tracks} == counted
    assert len(counted) == 68 and sum(counted.values()) > 500


def test_argoverse_boxes_hold_the_points_that_their_labels_count(sample, av2_log):
    log, labels = sample("argoverse2"), pd.read_feather(av2_log / "annotations.feather")
    for frame, path in enumerate(sorted(av2_log.glob("sensors/lidar/*.feather"))):
        both = [sweep for sweep in log.sweeps if sweep.frame == frame]
        points, rows = world_points(log, both), labels[labels.timestamp_ns == int(path.stem)]
        counted = dict(zip(rows.track_uuid, rows.num_interior_pts, strict=True))
        assert {t.id: count_in_box(t, points, both[0].time) for t in log.tracks if t.id in counted} == counted
        assert sum(counted.values()) > 5000


def test_nuscenes_points_project_as_in_its_devkit(sample, devkit):
    from nuscenes.utils.geometry_utils import view_points
    from pyquaternion import Quaternion

    log, (keyframe,) = sample("nuscenes"), devkit.sample
    for image in log.images:
        record = devkit.get("sample_data", keyframe["data"][image.sensor.name])
        points = world_points(log, log.sweeps)
        ours, theirs = project(points, image, log), points + log.origin.position
        for table in ("ego_pose", "calibrated_sensor"):
            pose = devkit.get(table, record[f"{table}_token"])
            theirs = (theirs - pose["translation"]) @ Quaternion(pose["rotation"]).rotation_matrix
        theirs = view_points(theirs.T, np.array(pose["camera_intrinsic"]), normalize=True)[:2].T
        seen = (ours[:, 2] > 1) & ((theirs > 0) & (theirs < [1600, 900])).all(axis=1)
        assert seen.sum() > 2000
        assert np.abs(ours[seen, :2] - 0.5 - theirs[seen]).max() < 0.01

        _, boxes, intrinsics = devkit.get_sample_data(record["token"])
        tracks = {track.id: track for track in log.tracks}
        for box in boxes:
            centre = tracks[devkit.get("sample_annotation", box.token)["instance_token"]].trajectory.at([0])[:, :3, 3]
            expected = view_points(box.center[:, None], intrinsics, normalize=True)[:2].T
            assert np.abs(project(centre, image, log)[:, :2] - 0.5 - expected).max() < 0.01


def test_argoverse_points_project_as_in_its_devkit(av2_log, tmp_path):
    """The sample has the cameras' calibration and no images, so blank ones stand at times that have poses."""
    from av2.geometry.camera.pinhole_camera import PinholeCamera
    from av2.utils.io import read_city_SE3_ego, read_lidar_sweep
    from PIL import Image

    shutil.copytree(av2_log, folder := tmp_path / "log", copy_function=shutil.copyfile)
    sweep, poses = min(folder.glob("sensors/lidar/*.feather")), read_city_SE3_ego(folder)
    stamp = min(time for time in poses if time > int(sweep.stem) + 40_000_000)
    cameras = {name: PinholeCamera.from_feather(folder, name) for name in argoverse2.CAMERAS}
    for name, camera in cameras.items():
        (folder / "sensors/cameras" / name).mkdir(parents=True)
        Image.new("L", (camera.width_px, camera.height_px)).save(folder / "sensors/cameras" / name / f"{stamp}.jpg")

    log, points = recognise(folder).read(), read_lidar_sweep(sweep)
    in_world = to_parent(log.ego.at((int(sweep.stem) - log.origin.time_ns) / 1e9), points)
    assert len(log.images) == 7
    for image in log.images:
        project_there = cameras[image.sensor.name].project_ego_to_img_motion_compensated
        theirs, _, seen = project_there(points, poses[stamp], poses[int(sweep.stem)])
        assert seen.sum() > 2000
        assert np.abs(project(in_world[seen], image, log)[:, :2] - 0.5 - theirs[seen]).max() < 0.01


def test_undoing_argoverse_compensation_puts_the_points_back_on_their_rings(sample):
    for capture in sample("argoverse2").sweeps:
        sweep = returns(capture)
        assert np.degrees(np.median([sweep.elevations[sweep.rings == ring].std() for ring in range(32)])) <= 0.01


def test_no_pandar_ring_has_more_returns_than_firings(sample):
    # Half of the first sweep comes before the first pose.
    for capture in sample("pandaset").sweeps[1:]:
        sweep = capture.load()
        assert np.bincount(sweep.rings).max() <= 1801 and 0.07 < 1 - sweep.returned.mean() < 0.085


def test_kitti_tracking_boxes_project_onto_their_2d_labels(sample, test_data):
    log, lines = sample("kitti-tracking"), (test_data / "kitti-tracking/training/label_02/0001.txt").read_text()
    whole = [w for w in map(str.split, lines.splitlines()) if w[0] == "0" and w[2] != "DontCare" and float(w[15]) > 10]
    assert len(whole) >= 5
    for words in whole:
        track = next(track for track in log.tracks if track.id == words[1])
        u, v, _ = project(to_parent(track.trajectory.at(0), CORNERS * track.size), log.images[0], log).T
        np.testing.assert_allclose([u.min(), v.min(), u.max(), v.max()], np.array(words[6:10], float), atol=5)


def test_kitti_sweeps_show_their_own_spin_against_the_order_of_their_files(sample, test_data, tmp_path):
    log = sample("kitti-raw")
    files = sorted(test_data.glob("kitti-raw/*/*/velodyne_points/data/*.bin"))
    sweeps = [{"file": str(path), "time": capture.time} for path, capture in zip(files, log.sweeps, strict=True)]
    lidar = {"name": "top", "ego_from_sensor": {"matrix": log.lidars[0].ego_from_sensor.tolist()}, "sweeps": sweeps}
    poses = [{"time": time, "matrix": log.ego.at(time).tolist()} for time in log.ego.times]
    (tmp_path / "drive.json").write_text(json.dumps({"version": 1, "poses": poses, "lidars": [lidar]}))
    with warnings.catch_warnings(action="error", category=UserWarning):
        capture = recognise(tmp_path).read().sweeps[5]
    sweep = returns(capture)
    assert capture.sensor.clockwise and len(capture.sensor.elevations) == 64
    assert np.degrees(capture.sensor.azimuth_step) == pytest.approx(0.167, abs=0.001)
    assert np.abs(np.degrees(sweep.azimuths[np.abs(sweep.times) < 1e-4])).max() < 5


@pytest.mark.parametrize("name", ["pandaset", "argoverse2"])
def test_it_is_exported_and_read_back(sample, name, tmp_path):
    log = select(sample(name), last_frame=0)
    found = recognise(write_drive(log, tmp_path)).read()
    assert_same_captures(found, log)
    assert_same_images(found, log)
    assert_same_returns(found, log)


def test_argoverse_lasers_may_be_numbered_from_the_top_down(sample, av2_log, tmp_path):
    log, path = sample("argoverse2"), min(av2_log.glob("sensors/lidar/*.feather"))
    table, from_top = pd.read_feather(path), np.argsort(np.argsort(-vlp32c.ELEVATIONS))
    units, lasers = np.divmod(table["laser_number"].to_numpy(), vlp32c.RINGS)
    table.assign(laser_number=(units * vlp32c.RINGS + from_top[lasers]).astype("u1")).to_feather(tmp_path / path.name)
    stamp = (int(path.stem) - log.origin.time_ns) / 1e9
    for lidar in log.lidars:
        ours, theirs = (vlp32c.read_sweep(each, lidar, log.ego, stamp, False) for each in (tmp_path / path.name, path))
        np.testing.assert_array_equal(ours.rings, theirs.rings)
        np.testing.assert_array_equal(ours.elevations, theirs.elevations)


def test_kitti_cars_whose_labels_stray_are_parked(test_data):
    log = recognise(test_data / "kitti-tracking").read()
    whole = replace(log, images=tuple(replace(log.images[0], time=time) for time in log.ego.times[[0, -1]]))
    moving = {track.id for track in moving_tracks(whole)}
    assert len(moving) == 12 and moving.isdisjoint(["31", "49", "50", "54", "90"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "beams", "dropped", "shown"),
    [
        ("lyft", 40, 0.12, {"compensated": "true", "time_marks": "end", "boxes_dated_by": "sweep"}),
        ("aimotive", 64, 0.11, {"compensated": "false"}),
    ],
)
def test_a_real_rig_is_read_from_a_bare_description(test_data, tmp_path, name, beams, dropped, shown):
    bare = json.loads((test_data / name / "bare.json").read_text()) | {"cameras": []}
    for sweep in bare["lidars"][0]["sweeps"]:
        sweep["file"] = str(test_data / name / sweep["file"])
    (tmp_path / "drive.json").write_text(json.dumps(bare))
    check = Check.of(recognise(tmp_path).read())
    (lidar,), (figures,) = check.log.lidars, check.as_json()["lidars"]
    assert check.findings == [] and lidar.heights == (0,) * beams and lidar.clockwise
    assert (lidar.period, figures["dropped_share"]) == (pytest.approx(0.1, abs=5e-4), pytest.approx(dropped, abs=0.015))
    assert 195 < lidar.max_range < 225
    assert all(figures["values"][key] == {"value": value, "source": "measured"} for key, value in shown.items())
