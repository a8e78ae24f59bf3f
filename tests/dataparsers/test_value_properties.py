"""Any values that a dataset's files may hold come back as its documentation defines them."""

import json
import math
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hall import pose
from hypothesis import strategies as st
from layouts import argoverse2, drawn, nuscenes, pandaset, street
from layouts.damage import replaced
from PIL import Image
from properties import for_all

from splatad_ns.dataparsers import hdl32e, hdl64e, vlp32c
from splatad_ns.dataparsers.argoverse2 import Argoverse2
from splatad_ns.dataparsers.kitti import Kitti
from splatad_ns.dataparsers.nuscenes import NuScenes
from splatad_ns.dataparsers.pandaset import PandaSet
from splatad_ns.dataparsers.pickled_table import read_table
from splatad_ns.geometry import Trajectory, to_child

pytestmark = pytest.mark.filterwarnings("ignore:.*left out")

PARKED = Trajectory(np.zeros(1), np.eye(4)[None])
SIZE = (8, 6)
KITTI_AXES = np.array([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
"""The camera's from the lidar's."""

habits = st.tuples(st.sampled_from(["\n", "\r\n", "  \n"]), st.sampled_from(["utf-8", "utf-8-sig"]), st.booleans())
boxes = st.tuples(drawn.vectors(40), drawn.angles, drawn.sizes)
fixes = st.tuples(drawn.within(70), drawn.within(179), drawn.within(3000), drawn.angles, drawn.within(1), drawn.angles)
"""Latitude, longitude, altitude, roll, pitch and yaw."""


def assert_close(found, expected, tolerance=1e-6):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def assert_lens(camera, lens):
    assert_close([camera.fx, camera.fy, camera.cx - 0.5, camera.cy - 0.5], lens)


def words(*values):
    return " ".join(f"{value:.17e}" for each in values for value in np.ravel(each))


def save_lines(path, lines, habit):
    ending, encoding, ended = habit
    street.placed(path).write_bytes((ending.join(lines) + ending * ended).encode(encoding))


def save_image(path):
    Image.new("RGB", SIZE).save(street.placed(path))


def oxts_packets(fix, east, north):
    """At the fix, and so many metres from it on the sphere that KITTI's devkit assumes."""
    step = np.degrees([north, east / math.cos(math.radians(fix[0]))]) / 6378137
    return [words(fix, np.zeros(24)), words(fix[:2] + step, fix[2:], np.zeros(24))]


def projection(lens, baseline):
    fx, fy, cx, cy = lens
    return np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]) @ pose(baseline)[:3]


@for_all(drawn.epochs_ns, fixes, drawn.vectors(2), st.tuples(*[drawn.poses(2)] * 3), drawn.lenses, boxes, habits)
def test_kitti_raw(tmp_path_factory, start, fix, step, mounts, lens, box, habit):
    drive = tmp_path_factory.mktemp("raw") / "drive_sync"
    (lidar_from_ego, camera_from_lidar, rectifying), (bottom, yaw, (length, width, height)) = mounts, box
    for name, matrix in (("imu_to_velo", lidar_from_ego), ("velo_to_cam", camera_from_lidar)):
        lines = [f"T: {words(matrix[:3, 3])}", "calib_time: 15-Mar-2012 11:37:16", f"R: {words(matrix[:3, :3])}"]
        save_lines(drive.parent / f"calib_{name}.txt", lines, habit)
    entries = {"P_rect_02": projection(lens, rectifying[:3, 3]), "R_rect_00": rectifying[:3, :3], "S_rect_02": SIZE}
    save_lines(drive.parent / "calib_cam_to_cam.txt", [f"{key}: {words(v)}" for key, v in entries.items()], habit)
    for folder, delay in (("oxts", 0), ("image_02", 12_345_678), ("velodyne_points", 50_000_000)):
        stamps = [divmod(start + delay + frame * 10**8, 10**9) for frame in range(2)]
        lines = [f"{datetime.fromtimestamp(whole, UTC):%Y-%m-%d %H:%M:%S}.{rest:09d}" for whole, rest in stamps]
        save_lines(drive / folder / "timestamps.txt", lines, habit)
    for frame, packet in enumerate(oxts_packets(fix, *step[:2])):
        save_lines(drive / f"oxts/data/{frame:010d}.txt", [packet], habit)
    save_image(drive / "image_02/data/0000000001.png")
    place = "".join(
        f"<{key}>{value}</{key}>" for key, value in zip(("tx", "ty", "tz", "rz"), (*bottom, yaw), strict=True)
    )
    tracklet = [f"<objectType>Pedestrian</objectType><h>{height}</h><w>{width}</w><l>{length}</l>"]
    tracklet += [f"<first_frame>0</first_frame><poses><item>{place}</item></poses>"]
    save_lines(drive / "tracklet_labels.xml", ["<a><tracklets><item>", *tracklet, "</item></tracklets></a>"], habit)

    log = Kitti(drive, smooth_poses=False).read()
    (image,), (track,), (met,) = log.images, log.tracks, log.tracks[0].trajectory.times
    assert (log.origin.time_ns, log.origin.position[2], image.frame, image.time) == (start, fix[2], 1, 0.112345678)
    assert_close(log.ego.at([0, 0.1]), [pose(at, *fix[:2:-1]) for at in ((0, 0, 0), (*step[:2], 0))], 1e-5)
    assert_lens(image.sensor, lens)
    assert_close(image.sensor.ego_from_sensor @ rectifying @ camera_from_lidar @ lidar_from_ego, np.eye(4))
    assert (track.size, track.deformable) == ((length, width, height), True)
    assert_close(met, 0.05 - 0.1 * math.atan2(bottom[1], bottom[0]) / math.tau)
    in_lidar = lidar_from_ego @ np.linalg.inv(log.ego.at(met)) @ track.trajectory.at(met)
    assert_close(in_lidar, pose((*bottom[:2], bottom[2] + height / 2), yaw))


@for_all(fixes, drawn.poses(2), drawn.vectors(1), drawn.lenses, boxes, habits, st.permutations(range(4)))
def test_kitti_tracking(tmp_path_factory, fix, lidar_from_ego, baseline, lens, box, habit, order):
    split, ((x, y, z), turn, (length, width, height)) = tmp_path_factory.mktemp("training"), box
    lines = [f"P2: {words(projection(lens, baseline))}", f"R_rect {words(np.eye(3))}"]
    lines += [f"Tr_velo_cam {words(KITTI_AXES[:3])}", f"Tr_imu_velo {words(lidar_from_ego[:3])}"]
    save_lines(split / "calib/0003.txt", [lines[index] for index in order], habit)
    save_lines(split / "oxts/0003.txt", oxts_packets(fix, 0, 0), habit)
    labels = ["1 -1 DontCare" + " -1" * 14, f"1 7 Van 0 0 0 0 0 9 9 {words(height, width, length, x, y, z, turn)}"]
    save_lines(split / "label_02/0003.txt", labels, habit)
    save_image(split / "image_02/0003/000000.png")

    log = Kitti(split).read()
    (camera,), (track,) = log.cameras, log.tracks
    assert_close(log.ego.at(0.05), pose((0, 0, 0), *fix[:2:-1]))
    assert_lens(camera, lens)
    assert_close(camera.ego_from_sensor @ pose(baseline) @ KITTI_AXES @ lidar_from_ego, np.eye(4))
    assert (track.id, track.label, track.size, track.deformable) == ("7", "Van", (length, width, height), False)
    in_lidar = lidar_from_ego @ np.linalg.inv(log.ego.at(0.1)) @ track.trajectory.world_from_body[0]
    assert_close(in_lidar, pose((z, -x, height / 2 - y), yaw=-turn - math.pi / 2))


def on_beams(lidar, rings, azimuths, distances):
    heights = distances * np.tan(lidar.elevations)[rings] + np.array(lidar.heights)[rings]
    return np.column_stack([distances * np.cos(azimuths), distances * np.sin(azimuths), heights])


def assert_returns(sweep, rings, points, intensities):
    """In any order: the intensities tell them apart."""
    found, order = sweep.take(sweep.returned), np.argsort(intensities)
    found = found.take(np.argsort(found.intensities))
    np.testing.assert_array_equal(found.rings, rings[order])
    assert_close(found.points(), points[order], 1e-4)
    assert_close(found.intensities, intensities[order])
    return found.times[np.argsort(order)]


@for_all(drawn.seeds, st.sets(st.integers(0, 60), max_size=3), examples=5)
def test_a_kitti_scan(tmp_path_factory, rng, blind):
    lidar, path = hdl64e.hdl64e("", np.eye(4), 0.1), tmp_path_factory.mktemp("scan") / "0.bin"
    rings = np.repeat(sorted(set(range(64)) - blind), 4)
    azimuths = np.tile([0.5, 2, 4, 5.5], len(rings) // 4) + rng.uniform(0, 0.5, len(rings))
    points, intensities = on_beams(lidar, rings, azimuths, rng.uniform(4, 70, len(rings))), rng.random(len(rings))
    np.column_stack([points, intensities]).astype("<f4").tofile(path)
    assert hdl64e.whole_scans({0: path}) == {0: path}
    times = assert_returns(hdl64e.read_scan(path, lidar, 0.1), rings, points, intensities)
    assert_close(times, -0.1 * np.angle(np.exp(1j * azimuths)) / math.tau, 0.1 * 10 / 360)


@for_all(drawn.seeds, st.integers(40, 80), drawn.poses(2), examples=10)
def test_a_nuscenes_sweep(tmp_path_factory, rng, columns, mount):
    lidar, path = hdl32e.hdl32e("", mount, columns), tmp_path_factory.mktemp("sweep") / "0.bin"
    shares, rings = np.linspace(-0.5, 0.5, columns).repeat(32), np.tile(np.arange(32), columns)
    points, hit = (
        on_beams(lidar, rings, -math.tau * shares, rng.uniform(4, 70, len(rings))),
        rng.random(len(rings)) < 0.8,
    )
    intensities = rng.permutation(len(rings)) / len(rings)
    np.column_stack([points * hit[:, None], 255 * intensities, rings]).astype("<f4").tofile(path)
    assert hdl32e.whole_revolutions([path]) == {path: columns}
    sweep = hdl32e.read_sweep(path, lidar, PARKED, 0.0, paper_drops=False)
    assert_close(assert_returns(sweep, rings[hit], points[hit], intensities[hit]), 0.05 * shares[hit])
    assert len(sweep.rings) == 32 * columns


@for_all(drawn.seeds, drawn.poses(2), st.sampled_from([0, 1]), examples=5)
def test_an_argoverse_sweep(tmp_path_factory, rng, mount, unit):
    lidar, path = vlp32c.vlp32c(vlp32c.UNITS[unit], mount), tmp_path_factory.mktemp("sweep") / "0.feather"
    rings, offsets = rng.integers(32, size=256), rng.permutation(np.linspace(0, 1e8, 256).astype("i4"))
    points, levels = on_beams(lidar, rings, rng.uniform(-3, 3, 256), rng.uniform(4, 70, 256)), rng.permutation(256)
    stored = dict(zip("xyz", to_child(np.linalg.inv(mount), points).T, strict=True))
    pd.DataFrame(stored | {"intensity": levels, "laser_number": rings + 32 * unit, "offset_ns": offsets}).to_feather(
        path
    )
    sweep = vlp32c.read_sweep(path, lidar, PARKED, 0.0, paper_drops=False)
    assert_close(assert_returns(sweep, rings, points, levels / 255), offsets / 1e9 - 0.05)


@st.composite
def tables(draw):
    rows, kinds = draw(st.integers(1, 5)), [st.floats(), st.integers(-(2**63), 2**63 - 1), st.booleans(), st.text()]
    columns = st.one_of(st.lists(kind, min_size=rows, max_size=rows) for kind in kinds)
    return draw(st.dictionaries(st.text(max_size=5), columns, min_size=1, max_size=6))


@for_all(tables())
def test_a_pickled_table(tmp_path_factory, columns):
    pandaset.save_table(path := tmp_path_factory.mktemp("table") / "00.pkl.gz", columns)
    np.testing.assert_equal({name: column.tolist() for name, column in read_table(path).items()}, columns)


@for_all(drawn.trajectories(), st.integers(10**9, 2 * 10**9), drawn.poses(2), drawn.lenses, boxes, examples=15)
def test_pandaset(tmp_path_factory, ego, epoch, mount, lens, box):
    folder, (centre, yaw, (width, length, height)) = tmp_path_factory.mktemp("pandaset"), box
    for own, ego_from_own in (("lidar", pandaset.Y_FORWARD), ("camera/left_camera", mount)):
        street.save_json(folder / own / "poses.json", list(map(pandaset.placement, ego.world_from_body @ ego_from_own)))
        street.save_json(folder / own / "timestamps.json", (epoch + ego.times).tolist())
    street.save_json(folder / own / "intrinsics.json", dict(zip(("fx", "fy", "cx", "cy"), lens, strict=True)))
    save_image(folder / own / "01.jpg")
    cuboid = {"uuid": "a", "label": "Car", "yaw": yaw, "cuboids.sensor_id": -1}
    for axis, position, side in zip("xyz", centre, (width, length, height), strict=True):
        cuboid |= {f"position.{axis}": position, f"dimensions.{axis}": side}
    pandaset.save_table(folder / "annotations/cuboids/00.pkl.gz", [cuboid])

    log = PandaSet(folder).read()
    (image,), (track,) = log.images, log.tracks
    assert_close(log.ego.times + (log.origin.time_ns // 10**9 - epoch), ego.times)
    assert_close(log.ego.world_from_body, ego.world_from_body)
    assert_close(image.time, log.ego.times[1] - 0.01)
    assert_close(image.sensor.ego_from_sensor, mount)
    assert_lens(image.sensor, lens)
    assert track.size == (length, width, height)
    assert_close(track.trajectory.world_from_body, [pose(centre, yaw + math.pi / 2)])


def in_own_world(log, poses):
    return pose(log.origin.position) @ poses


@for_all(drawn.poses(1e7), st.integers(0, 10**15), drawn.poses(2), drawn.lenses, drawn.sizes, drawn.seeds, examples=8)
def test_nuscenes(small, new_from_world, delay_us, mount, lens, size, rng):
    root, (fx, fy, cx, cy) = small("nuscenes"), lens
    before = NuScenes(root, crop=False).read()
    contents = {path: json.loads(path.read_text()) for path in root.glob("*/*.json")}
    for path, records in contents.items():
        rng.shuffle(records)
        for record in records:
            if "timestamp" in record:
                record["timestamp"] += delay_us
            if path.stem == "ego_pose":
                time = (record["timestamp"] - delay_us - nuscenes.microseconds(0)) / 1e6
                record |= nuscenes.placement(new_from_world @ street.EGO.at(time), 0)
            elif path.stem == "calibrated_sensor":
                record |= nuscenes.placement(mount, 0) | {"camera_intrinsic": [[fx, 0, cx], [0, fy, cy], [0, 0, 1]]}
            elif path.stem == "sample_annotation":
                record |= nuscenes.placement(new_from_world, 0) | {"size": size}
    with replaced({path: json.dumps(records).encode() for path, records in contents.items()}):
        log = NuScenes(root, crop=False).read()

    assert log.origin.time_ns == before.origin.time_ns + 1000 * delay_us
    assert [capture.time for capture in log.captures] == [capture.time for capture in before.captures]
    times = log.ego.times + (before.origin.time_ns - nuscenes.ORIGIN.time_ns) / 1e9
    assert_close(in_own_world(log, log.ego.world_from_body), new_from_world @ street.EGO.at(times))
    assert_close([sensor.ego_from_sensor for sensor in log.sensors], [mount] * 2)
    assert_lens(log.cameras[0], lens)
    assert [track.size for track in log.tracks] == [(size[1], size[0], size[2])] * len(street.TRACKS)
    assert_close(in_own_world(log, log.tracks[0].trajectory.world_from_body[0]), new_from_world)


@for_all(
    drawn.trajectories(), drawn.map_positions, drawn.epochs_ns, drawn.poses(2), drawn.lenses, drawn.sizes, examples=10
)
def test_argoverse(tmp_path_factory, ego, position, epoch, mount, lens, size):
    folder, camera = tmp_path_factory.mktemp("log"), {"sensor_name": "ring_side_left"}
    stamps, true = [epoch + round(time * 1e9) for time in ego.times], pose(position) @ ego.world_from_body
    sides = dict(zip(("length_m", "width_m", "height_m"), size, strict=True))
    intrinsics = zip(("fx", "fy", "cx", "cy", "width", "height"), (*lens, *SIZE), strict=True)
    files = {
        "city_SE3_egovehicle": [
            {"timestamp_ns": t, **argoverse2.placement(p)} for t, p in zip(stamps, true, strict=True)
        ],
        "calibration/egovehicle_SE3_sensor": [camera | argoverse2.placement(mount)],
        "calibration/intrinsics": [camera | {f"{key}_px": value for key, value in intrinsics}],
        "annotations": [
            {"timestamp_ns": stamps[1], "track_uuid": "a", "category": "DOG"} | sides | argoverse2.placement(mount)
        ],
    }
    for name, rows in files.items():
        pd.DataFrame(rows[::-1]).to_feather(street.placed(folder / f"{name}.feather"))
    save_image(folder / f"sensors/cameras/ring_side_left/{stamps[1]}.jpg")

    log = Argoverse2(folder).read()
    (image,), (track,) = log.images, log.tracks
    assert [log.origin.time_ns + round(time * 1e9) for time in (*log.ego.times, image.time)] == [*stamps, stamps[1]]
    assert_close(in_own_world(log, log.ego.world_from_body), true)
    assert np.abs(log.ego.world_from_body).max() < 100
    assert_close(image.sensor.ego_from_sensor, mount)
    assert_lens(image.sensor, lens)
    assert (track.size, track.deformable) == (size, True)
    assert_close(in_own_world(log, track.trajectory.world_from_body), [true[1] @ mount])
