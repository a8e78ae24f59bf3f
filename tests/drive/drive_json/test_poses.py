import sys

import numpy as np
import pytest
from own_rig import Rig, record, street, xyz
from scipy.spatial.transform import Rotation

from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.log import LogError
from splatad_ns.drive.motion import compensate
from splatad_ns.errors import InputError
from splatad_ns.geometry import rigid, to_child, to_parent


def without_poses(folder, **options):
    rig = Rig(folder, street(**{"frames": 5, "beams": 24, "columns": 450} | options))
    del rig.json["poses"], rig.json["tracks"]
    return rig


@pytest.fixture
def rig(tmp_path):
    return without_poses(tmp_path)


def drift(log, rig):
    """The greatest metres between the sensors' measured and true places, as seen from the first sweep."""
    times = [capture.time for capture in (*log.sweeps, *log.images)]
    ours, true = (each.ego.at(times) @ each.lidars[0].ego_from_sensor for each in (log, rig.truth))
    return np.linalg.norm(to_child(ours[0], ours[:, :3, 3]) - to_child(true[0], true[:, :3, 3]), axis=1).max()


def test_a_log_without_poses_gets_them_for_every_capture_and_the_check_says_so(rig):
    log = rig.read()
    assert len(log.captures) == len(rig.truth.captures)
    assert drift(log, rig) < 0.02
    assert np.abs(log.ego.at(0.0)[:3, 3]).max() < 1e-6
    check = Check.of(log)
    assert not check.findings
    assert any("gives no poses" in note and "levelled by the ground" in note for note in check.notes)
    assert check.as_json()["lidars"][0]["values"]["poses"]["source"] == "measured"
    assert not any("poses" in note for note in Check.of(rig.truth).notes)


def test_the_poses_are_the_same_each_time_whatever_the_environment_says(rig, monkeypatch):
    first = rig.read().ego
    monkeypatch.setenv("KISS_ICP_DATA", '{"max_range": 6, "deskew": false}')
    monkeypatch.setenv("KISS_ICP_MAPPING", '{"voxel_size": 5}')
    np.testing.assert_array_equal(rig.read().ego.world_from_body, first.world_from_body)


@pytest.mark.parametrize("kept", [(0, 2, 4, 6), (0, 1, 2, 6, 7)], ids=["at 5 Hz", "with sweeps lost"])
def test_a_vehicle_at_30_metres_a_second_is_followed_from_its_first_sweep(tmp_path, kept):
    rig = without_poses(tmp_path, frames=8, speed=30.0, cameras=0)
    rig.lidar["sweeps"] = [rig.lidar["sweeps"][each] for each in kept]
    assert drift(rig.read(), rig) < 0.05


@pytest.mark.filterwarnings("ignore:.*no intensities")
@pytest.mark.parametrize("timed", [True, False])
def test_points_that_were_deskewed_in_the_vehicles_frame_are_found_to_be(rig, timed):
    def write(path, returns, capture):
        world = compensate(returns, capture.sensor, rig.truth.ego, capture.time)
        times = {"time": returns.times} if timed else {}
        np.save(path, record(**xyz(to_child(rig.truth.ego.at(capture.time), world)), ring=returns.rings, **times))

    rig.store_sweeps(write, ".npy", points_in="ego")
    log = rig.read()
    assert ("compensated", "true", "measured", False) in log.lidar_values[log.lidars[0].name]
    assert drift(log, rig) < 0.02


@pytest.mark.filterwarnings("ignore:.*no intensities")
def test_a_tilted_lidar_whose_mounting_is_not_known_gets_a_level_world(tmp_path):
    rig = without_poses(tmp_path, cameras=0)
    tilt = rigid(Rotation.from_euler("xyz", [8, -15, 70], degrees=True))
    rig.lidar["ego_from_sensor"] = {"matrix": tilt.tolist()}
    log = rig.read()
    true_up = rig.truth.world_from_sensor(rig.truth.sweeps[2])[2, :3]
    assert np.degrees(np.arccos(log.world_from_sensor(log.sweeps[2])[2, :3] @ true_up)) < 0.3


def test_a_parked_vehicle_does_not_tremble(tmp_path):
    ego = without_poses(tmp_path, speed=0.0, cameras=0).read().ego
    assert np.ptp(ego.world_from_body, axis=0).max() == 0


def test_images_from_long_before_the_first_sweep_are_left_out(tmp_path):
    rig = without_poses(tmp_path, frames=8, cameras=1)
    del rig.lidar["sweeps"][:5]
    with pytest.warns(UserWarning, match="no poses for some frames"):
        frames = [image.frame for image in rig.read().images]
    assert frames[0] in (1, 2, 3)
    assert frames[-1] == 7


def test_a_sweep_of_another_place_is_refused_by_name(rig):
    def write(path, returns, capture):
        turn = Rotation.from_euler("x", 60 * (capture.frame == 3), degrees=True)
        np.save(path, record(**xyz(to_parent(rigid(turn), returns.points())), intensity=returns.intensities))

    rig.store_sweeps(write, ".npy")
    with pytest.raises(LogError, match=r"cannot measure them at .*3\.npy, 0\.3 s into the drive: only .* give poses"):
        rig.read()


def test_a_plain_tunnel_is_not_taken_for_a_stop(rig):
    def write(path, returns, capture):
        rays = returns.points() / returns.ranges[:, None]
        with np.errstate(divide="ignore"):
            ranges = np.minimum(5 / np.abs(rays[:, 1]), np.where(rays[:, 2] < 0, 2, 4) / np.abs(rays[:, 2]))
        ranges += np.random.default_rng(capture.frame).normal(0, 0.02, len(ranges))
        columns = record(**xyz(rays * ranges[:, None]), ring=returns.rings, time=returns.times, i=returns.intensities)
        np.save(path, columns[ranges < 100])

    rig.store_sweeps(write, ".npy")
    with pytest.raises(LogError, match="as in a plain tunnel"):
        rig.read()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rig, tracks: rig.json.update(tracks=tracks), "world of its tracks.*leave out the tracks"),
        (lambda rig, _: rig.lidar.update(points_in="world"), '"points_in" of .* is "world" in drive.json'),
        (lambda rig, _: rig.json.pop("lidars"), "no lidar with two sweeps.*each image's own"),
        (lambda rig, _: rig.lidar.update(sweeps=rig.lidar["sweeps"][:1]), "One pose stands for a parked vehicle"),
    ],
    ids=["tracks", "points in the world", "cameras alone", "one sweep"],
)
def test_what_needs_given_poses_says_so(tmp_path, change, message):
    rig = Rig(tmp_path)
    del rig.json["poses"]
    change(rig, rig.json.pop("tracks"))
    with pytest.raises(LogError, match=message):
        rig.read()


def test_the_missing_extra_is_named(rig, monkeypatch):
    monkeypatch.delitem(sys.modules, "splatad_ns.drive.odometry.tracking", raising=False)
    monkeypatch.setitem(sys.modules, "kiss_icp.mapping", None)
    with pytest.raises(InputError, match=r"has no poses.*kiss_icp.*\[odometry\]"):
        rig.read()
