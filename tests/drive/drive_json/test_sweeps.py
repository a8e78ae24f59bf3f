"""Point clouds as drivers and tools store them."""

import math
from dataclasses import replace

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest
from hall import pose
from own_rig import Rig, record, street, xyz
from same_drive import assert_same_returns

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import cast_lidar
from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.log import LogError
from splatad_ns.drive.motion import compensate
from splatad_ns.geometry import to_child


def columns(sweep):
    return xyz(sweep.points()) | {"intensity": sweep.intensities, "ring": sweep.rings, "time": sweep.times}


def ply(text=False, byte_order="<"):
    def write(path, sweep, _):
        vertices = plyfile.PlyElement.describe(record(**columns(sweep)), "vertex")
        plyfile.PlyData([vertices], text=text, byte_order=byte_order).write(path)

    return write


def pcd(encoding):
    def write(path, sweep, _):
        table = columns(sweep)
        cloud = pypcd4.PointCloud.from_points(list(table.values()), list(table), [v.dtype for v in table.values()])
        cloud.save(path, pypcd4.Encoding(encoding))

    return write


def npy(path, sweep, _):
    np.save(path, record(**columns(sweep)))


def plain(path, sweep, _):
    table = np.column_stack(list(columns(sweep).values())).astype("<f4")
    np.save(path, table) if path.suffix == ".npy" else table.tofile(path)


def las(path, sweep, _):
    header = laspy.LasHeader(version="1.4", point_format=6)
    header.scales = [1e-6] * 3
    header.add_extra_dims([laspy.ExtraBytesParams("ring", "u2"), laspy.ExtraBytesParams("reflectivity", "f4")])
    cloud = laspy.LasData(header)
    cloud.x, cloud.y, cloud.z = sweep.points().astype(float).T
    cloud.gps_time, cloud.ring, cloud.reflectivity = sweep.times, sweep.rings, sweep.intensities
    cloud.write(path)


NAMES = {"columns": ["x", "y", "z", "intensity", "ring", "time"]}
FORMATS = {
    "ply": (ply(), ".ply", {}),
    "big-endian ply": (ply(byte_order=">"), ".PLY", {}),
    "text ply": (ply(text=True), ".ply", {}),
    "pcd": (pcd("binary"), ".pcd", {}),
    "compressed pcd": (pcd("binary_compressed"), ".pcd", {}),
    "text pcd": (pcd("ascii"), ".pcd", {}),
    "las": (las, ".las", {}),
    "laz": (las, ".LAZ", {}),
    "npy with names": (npy, ".npy", {}),
    "plain npy": (plain, ".npy", NAMES),
    "bin": (plain, ".bin", NAMES),
}


@pytest.fixture
def short(tmp_path):
    return Rig(tmp_path / "rig", street(frames=3, cameras=0, beams=8, columns=180))


def assert_same_model(found, truth, degrees=0.002):
    ours, theirs = found.lidars[0], truth.lidars[0]
    np.testing.assert_allclose(np.degrees(sorted(ours.elevations)), np.degrees(theirs.elevations), atol=degrees)
    assert (ours.azimuth_step, ours.period) == pytest.approx((theirs.azimuth_step, theirs.period), rel=2e-3)
    assert ours.clockwise == theirs.clockwise


@pytest.mark.parametrize("kind", FORMATS)
def test_every_format_gives_the_same_rays_and_the_fitted_model(short, kind):
    write, suffix, keys = FORMATS[kind]
    short.store_sweeps(write, suffix, time_marks="middle", **keys)
    if "text" in kind:
        for path in short.folder.glob(f"*{suffix}"):
            path.write_text(path.read_text(), "utf-8-sig", newline="\r\n")
    found = short.read()
    assert_same_model(found, short.truth)
    assert_same_returns(found, short.truth)
    np.testing.assert_array_equal(found.sweeps[1].load().returned, short.truth.sweeps[1].load().returned)


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.95])
@pytest.mark.parametrize("kind", FORMATS)
def test_a_truncated_cloud_is_refused_when_the_log_is_read(short, kind, kept):
    write, suffix, keys = FORMATS[kind]
    short.store_sweeps(write, suffix, **keys)
    path = short.folder / f"2{suffix}"
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept) | bool(kept)])
    with pytest.raises(LogError, match=f"2{suffix} (cannot be read: |is cut short|is no LAS)[^\n]*$"):
        short.read()


def test_a_text_pcd_may_have_tabs_and_trailing_spaces_but_not_a_field_too_many(short):
    short.store_sweeps(pcd("ascii"), ".pcd", time_marks="middle")
    header, mark, rows = (path := short.folder / "1.pcd").read_text().partition("DATA ascii")
    path.write_text(header + mark + rows.replace(" ", "\t ").replace("\n", " \n"))
    assert_same_returns(short.read(), short.truth)
    for wrong in ("FIELDS extra", "FIELD"):
        path.write_text(header.replace("FIELDS", wrong) + mark + rows)
        with pytest.raises(LogError, match=r"1\.pcd cannot be read: its header lacks a line, or its FIELDS[^\n]*$"):
            short.read()


def test_a_bin_file_that_was_cut_between_two_points_is_refused(short):
    short.store_sweeps(plain, ".bin", **NAMES)
    (path := short.folder / "1.bin").write_bytes(path.read_bytes()[: 24 * 500])
    with pytest.raises(LogError, match=r"1\.bin seems truncated"):
        short.read()


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("0.ply", b"ply\nformat ascii 1.0\nelement vertex 4000001\n"),
        ("0.pcd", b"VERSION 0.7\nPOINTS 4000001\n"),
        ("0.bin", b""),
    ],
)
def test_a_cloud_past_the_limit_is_refused_unread(short, name, start):
    with (short.folder / name).open("wb") as file:
        file.write(start)
        file.truncate(16 * 4_000_001)
    short.lidar["sweeps"][0]["file"] = name
    with pytest.raises(LogError, match=f"{name} has 4,000,001 points, and the limit is 4,000,000"):
        short.read()


def test_a_pcd_field_of_endless_values_is_refused_unread(short):
    short.store_sweeps(pcd("ascii"), ".pcd")
    (path := short.folder / "1.pcd").write_text(path.read_text().replace("COUNT 1", "COUNT 10000"))
    with pytest.raises(LogError, match=r"1\.pcd cannot be read: its COUNT"):
        short.read()


def test_points_in_map_coordinates_that_are_said_to_be_the_sensor_s_are_refused(short):
    short.store_sweeps(lambda path, sweep, _: np.save(path, sweep.points() + np.array([4e5, 5e6, 0])), ".npy")
    with pytest.raises(LogError, match=r'0\.npy: all its points are over 100,000 m from the sensor. Check "points_in"'):
        short.read()


def test_an_npy_file_cannot_run_code(short):
    short.store_sweeps(lambda path, *_: np.save(path, np.array([{}], dtype=object)), ".npy")
    with pytest.raises(LogError, match=r"0\.npy cannot be read"):
        short.read()


def organised(path, _, capture):
    """As an Ouster's driver has it: every firing, nanoseconds from the start of the revolution, 16-bit intensities."""
    sweep = capture.load()
    points, nanoseconds = sweep.points() * sweep.returned[:, None], np.rint((sweep.times + 0.05) * 1e9).astype("u4")
    np.save(path, record(**xyz(points), reflectivity=sweep.intensities * 4000, ring=sweep.rings, t=nanoseconds))


def test_an_organised_cloud_dated_from_the_start_of_its_revolution(short):
    short.store_sweeps(organised, ".npy", point_time_unit="ns", intensity_scale=4000)
    for entry in short.lidar["sweeps"]:
        entry["time"] -= 0.05
    found = short.read()
    assert [sweep.time for sweep in found.sweeps] == pytest.approx([0, 0.1, 0.2], abs=1e-6)
    assert_same_returns(found, short.truth)


def test_the_wrong_unit_or_clock_of_point_times_is_named_with_the_cure(short):
    short.store_sweeps(organised, ".npy", point_time_unit="us")
    with pytest.raises(LogError, match=r'0\.npy: .* "point_time_unit" .* probably to "ns"'):
        short.read()
    short.store_sweeps(
        lambda path, s, _: np.save(path, record(**xyz(s.points()), time=s.times + np.float64(500))),
        ".npy",
        point_times="offset",
    )
    with pytest.raises(LogError, match=r'0\.npy: .* "point_times" .* to "absolute"'):
        short.read()


def placed(frame, log):
    """Compensated points in the world, or in the vehicle's or the lidar's frame at the sweep's time."""

    def points(sweep, capture):
        world = compensate(sweep, capture.sensor, log.ego, capture.time)
        poses = {"world": np.eye(4), "ego": log.ego.at(capture.time), "sensor": log.world_from_sensor(capture)}
        return to_child(poses[frame], world)

    return points


@pytest.mark.parametrize("frame", ["world", "ego", "sensor"])
def test_compensation_is_undone_in_any_frame(short, frame):
    def write(path, sweep, capture):
        points, times = placed(frame, short.truth)(sweep, capture), capture.time + sweep.times.astype(float)
        np.save(path, record(**xyz(points), i=sweep.intensities * 255, laser_id=sweep.rings, timestamp=times))

    short.store_sweeps(write, ".npy", points_in=frame, compensated=True, point_times="absolute")
    found = short.read()
    assert_same_model(found, short.truth)
    assert_same_returns(found, short.truth)


def spinning(clockwise, start, frames):
    """The drive as seen by a lidar whose revolutions begin at another azimuth."""
    options = {"frames": frames, "cameras": 0, "beams": 24, "columns": 900}
    drive, log, middle = Demo(**options).drive(), street(**options), math.radians(start + 180)
    lidar = replace(drive.lidar, clockwise=clockwise)
    turned = replace(lidar, ego_from_sensor=lidar.ego_from_sensor @ pose(yaw=middle))
    cast = [cast_lidar(drive.world, turned, drive.ego, capture.time) for capture in log.sweeps]
    cast = [replace(sweep, azimuths=sweep.azimuths + middle) for sweep in cast]
    sweeps = tuple(replace(c, sensor=lidar, load=lambda n=c.frame: cast[n]) for c in log.sweeps)
    return replace(log, lidars=(lidar,), sweeps=sweeps)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("evidence", "clockwise", "start", "frames"),
    [
        ("order", False, 40, 3),
        ("seams", False, -150, 9),
        ("seams", True, 170, 9),
        ("rings", False, 100, 3),
        ("given", False, 70, 2),
    ],
)
def test_bare_points_get_their_beams_spin_rings_and_times(tmp_path, evidence, clockwise, start, frames):
    rig = Rig(tmp_path / "rig", spinning(clockwise, start, frames))

    def write(path, sweep, capture):
        order = (
            np.argsort(sweep.times) if evidence == "order" else np.random.default_rng(0).permutation(len(sweep.times))
        )
        points = placed("world", rig.truth)(sweep, capture) if evidence == "rings" else sweep.points()
        np.column_stack([points, sweep.intensities])[order].astype("<f4").tofile(path)

    keys = {"rings": {"points_in": "world"}, "given": {"clockwise": clockwise, "start_azimuth_deg": start}}
    rig.store_sweeps(write, ".bin", **keys.get(evidence, {}))
    found = rig.read()
    assert_same_model(found, rig.truth, degrees=0.05)
    ours, theirs = ((s := log.sweeps[1].load()).take(s.returned) for log in (found, rig.truth))
    ours, theirs = (
        sweep.take(np.argsort(sweep.intensities + 1e-9 * sweep.ranges, kind="stable")) for sweep in (ours, theirs)
    )
    assert np.mean(ours.rings == 23 - theirs.rings) > 0.98
    assert np.mean(np.abs(ours.times - theirs.times) < 1.5e-3) > 0.97


def test_a_spin_that_cannot_be_seen_is_assumed_aloud(short):
    short.store_sweeps(lambda path, sweep, _: np.save(path, sweep.points()), ".npy")
    with pytest.warns(UserWarning, match="no intensities"):
        found = short.read()
    (finding,) = Check.of(replace(found, tracks=())).findings
    assert finding.kind == "assumed"
    assert "period 0.1000 s, clockwise true, start_azimuth_deg -180°, time_marks middle" in finding.message
    assert_same_model(found, short.truth)


def test_points_that_form_no_rings_are_refused(short):
    scatter = np.random.default_rng(0).normal(0, 10, (5000, 4))
    short.store_sweeps(lambda path, *_: np.save(path, scatter), ".npy")
    with pytest.raises(LogError, match="no model fits top, since its points do not lie on the rings"):
        short.read()
