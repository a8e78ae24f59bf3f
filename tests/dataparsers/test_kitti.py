import shutil

import numpy as np
import pytest
from hall import distance_to_walls
from layouts import kitti_hall as truth

from splatad_ns.dataparsers.kitti import Kitti
from splatad_ns.drive.log import LogError
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.parser import recognise
from splatad_ns.geometry import to_child

SCAN = "velodyne_points/data/0000000001.bin"


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    root = tmp_path_factory.mktemp("kitti")
    truth.write(root)
    return root


@pytest.fixture(scope="module")
def log(pristine):
    return Kitti(pristine).read()


@pytest.fixture
def drive(pristine, tmp_path):
    return shutil.copytree(pristine, tmp_path / "données brutes") / "2011_09_26" / truth.NAME


def test_the_drive_is_found_from_its_folder_its_date_or_the_root(drive, monkeypatch):
    monkeypatch.chdir(drive)
    for path in (drive, drive.parent, drive.parent.parent, drive.relative_to(drive)):
        assert recognise(path).read().name == truth.NAME


def test_several_drives_are_listed_until_one_is_chosen(drive):
    other = shutil.copytree(drive, drive.with_name("2011_09_26_drive_0002_sync"))
    for sequence in (None, "0003"):
        with pytest.raises(LogError, match=f"--sequence: {truth.NAME}, {other.name}"):
            Kitti(drive.parent, sequence).read()
    assert Kitti(drive.parent, "0002").read().name == other.name


@pytest.mark.parametrize("smooth", [True, False])
def test_poses_follow_their_own_timestamps_from_an_exact_origin(pristine, smooth):
    log = Kitti(pristine, smooth_poses=smooth).read()
    assert log.origin.time_ns == truth.START.astype(np.int64)
    assert [sweep.time for sweep in log.sweeps] == pytest.approx([-0.015, 0.089], abs=1e-9)
    times = np.linspace(-0.06, 0.3, 13)
    np.testing.assert_allclose(log.ego.at(times), truth.EGO.at(times), atol=1e-5)


def test_cameras_project_as_the_calibration_files_say(log):
    point = np.array([10.0, 2.0, -1.0, 1.0])
    for camera, projection in zip(log.cameras, truth.PROJECTIONS.values(), strict=True):
        u, v, w = projection @ truth.RECTIFICATION @ truth.CAMERA_FROM_LIDAR @ truth.LIDAR_FROM_EGO @ point
        x, y, z = to_child(camera.ego_from_sensor, point[:3])
        pixel = camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy
        assert pixel == pytest.approx((u / w + 0.5, v / w + 0.5))
    assert [image.load()[0, 0].tolist() for image in log.images] == [[0, 2, 9], [1, 2, 9], [0, 3, 9], [1, 3, 9]]


def test_every_return_has_the_time_that_puts_it_on_the_wall_even_at_the_seam(log):
    capture = log.sweeps[1]
    sweep = capture.load()
    assert distance_to_walls(compensate(sweep, capture.sensor, log.ego, capture.time)[sweep.returned]).max() < 1e-3
    assert (sweep.returned.reshape(64, -1) == (np.arange(2151) % 10 != 5)).all()


def test_a_ring_that_saw_only_sky_does_not_shift_the_others(drive):
    points, rings = truth.scan(1)
    points[rings > 1].tofile(drive / SCAN)
    sweep = Kitti(drive).read().sweeps[1].load()
    np.testing.assert_array_equal(sweep.rings[sweep.returned], rings[rings > 1])


def test_a_box_is_where_the_object_was_when_the_lidar_met_it(log):
    (van,) = log.tracks
    assert (van.label, van.size, len(van.trajectory.times)) == ("Van", (4.4, 1.8, 2.0), truth.LISTED_FRAMES)
    expected = np.stack([truth.van_pose(time) for time in van.trajectory.times])
    np.testing.assert_allclose(van.trajectory.world_from_body[:, :3, 3], expected[:, :3, 3], atol=1e-3)
    np.testing.assert_allclose(van.trajectory.world_from_body[:, :2, 0], expected[:, :2, 0], atol=1e-2)


def test_windows_text_and_stray_files_change_nothing(drive, log):
    for path in [*drive.parent.rglob("*.txt"), drive / "tracklet_labels.xml"]:
        path.write_text(path.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    for folder in [path for path in drive.parent.rglob("*") if path.is_dir()]:
        for name in (".DS_Store", "._0000000000.png", "0000000000 (copy).bin", "notes.txt"):
            (folder / name).write_bytes(b"\0\xff")
    (drive / SCAN).rename((drive / SCAN).with_suffix(".BIN"))
    found = Kitti(drive.parent).read()
    assert [c.time for c in (*found.images, *found.sweeps)] == [c.time for c in (*log.images, *log.sweeps)]
    np.testing.assert_array_equal(found.ego.world_from_body, log.ego.world_from_body)
    np.testing.assert_array_equal(found.cameras[1].ego_from_sensor, log.cameras[1].ego_from_sensor)
    np.testing.assert_array_equal(found.tracks[0].trajectory.times, log.tracks[0].trajectory.times)


@pytest.mark.parametrize("damage", ["missing", "halved", "emptied"])
@pytest.mark.parametrize(
    "name",
    [
        "../calib_cam_to_cam.txt",
        "../calib_imu_to_velo.txt",
        "../calib_velo_to_cam.txt",
        "oxts/timestamps.txt",
        "image_03/timestamps.txt",
        "velodyne_points/timestamps_end.txt",
    ],
)
def test_a_missing_or_truncated_text_file_is_named(drive, name, damage):
    path = drive / name
    if damage == "missing":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[: (path.stat().st_size // 2 - 4) * (damage == "halved")])
    with pytest.raises(LogError, match=rf"{path.name} (is missing.*|cannot be read: .+)\. Copy"):
        Kitti(drive).read()


@pytest.mark.parametrize(
    ("name", "size"),
    [(SCAN, 0), (SCAN, 1001), ("image_02/data/0000000001.png", 60), ("tracklet_labels.xml", 300)],
)
def test_a_truncated_sweep_image_or_label_file_is_refused_before_it_is_loaded(drive, name, size):
    (drive / name).write_bytes((drive / name).read_bytes()[:size])
    with pytest.raises(LogError, match=f"{name} cannot be read"):
        Kitti(drive).read()


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("oxts/data/0000000000.txt", "112", "nan", "not finite"),
        ("oxts/data/0000000000.txt", "112", "1e300", "a value over 1e.12"),
        ("oxts/data/0000000000.txt", "8.4", "8400", "no latitude and longitude"),
        ("velodyne_points/timestamps_end.txt", "2011", "2012", "line 1, is over 1 s after"),
        ("oxts/data/0000000001.txt", " 0 0 0 0\n", "", "26 values in place of 30"),
        ("oxts/timestamps.txt", "33.054000001", "32.950000001", "line 2 is no later"),
        ("../calib_cam_to_cam.txt", "S_rect_02: 40", "S_rect_02: 80", "80×12, but those in image_02 are 40×12"),
    ],
)
def test_an_impossible_value_is_refused_with_its_cause(drive, name, old, new, cause):
    path = drive / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(LogError, match=f"{path.name}.*{cause}"):
        Kitti(drive).read()


@pytest.mark.parametrize(("folder", "cameras", "lidars"), [("image_03", 1, 1), ("velodyne_points/data", 2, 0)])
def test_a_missing_sensor_is_reported_and_the_rest_is_read(drive, folder, cameras, lidars):
    shutil.rmtree(drive / folder)
    with pytest.warns(UserWarning, match=folder):
        log = Kitti(drive).read()
    assert (len(log.cameras), len(log.lidars), len(log.tracks)) == (cameras, lidars, 1)


def test_a_drive_of_one_frame_without_sweeps_keeps_its_boxes(drive):
    shutil.rmtree(drive / "velodyne_points/data")
    (path := drive / "velodyne_points/timestamps.txt").write_text(path.read_text().splitlines()[0])
    with pytest.warns(UserWarning, match="velodyne_points"):
        (van,) = Kitti(drive).read().tracks
    np.testing.assert_allclose(van.trajectory.at(0)[:3, 3], truth.van_pose(van.trajectory.times[0])[:3, 3], atol=1e-2)


def test_a_lost_frame_is_reported_and_the_others_keep_their_times(drive):
    (drive / SCAN).rename((drive / SCAN).with_stem("0000000002"))
    for path in drive.glob("velodyne_points/timestamps*.txt"):
        first, _, *others = path.read_text().splitlines()
        path.write_text("\n".join([first, "", *others]))
    with pytest.warns(UserWarning, match="lacks 1 frame"):
        log = Kitti(drive).read()
    assert {sweep.frame: sweep.time for sweep in log.sweeps} == pytest.approx({0: -0.015, 2: 0.193})
