"""Lidars as real drivers store them: each value is read rightly, or is said to be a guess."""

import json
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hall import cast, make_lidar, pose, trajectory
from own_rig import record, xyz

from splatad_ns.drive.beams import find_beams
from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.drive.drive_json.sweeps import single_returns
from splatad_ns.drive.log import LogError
from splatad_ns.drive.motion import compensate
from splatad_ns.formats.point_clouds import read_cloud
from splatad_ns.geometry import to_child

pytestmark = pytest.mark.filterwarnings("ignore:.*no intensities")

RINGS, COLUMNS = 16, 360
LIDAR = replace(make_lidar(RINGS, COLUMNS), heights=(0.0,) * RINGS)
DRIVING = trajectory(lambda t: pose((10 * t - 4, 0, 0), yaw=0.1 * t), np.arange(-0.5, 2, 0.05))
STANDING = trajectory(lambda _: pose(), [0])
TIMES = (0.0, 0.2, 0.4, 0.6)
"""Every second revolution."""


@cache
def fired(ego, time, lidar=LIDAR):
    sweep = cast(lidar, ego, time)
    return replace(sweep, intensities=np.random.default_rng(0).uniform(0.3, 0.7, len(sweep.rings)).astype("f4"))


def columns(sweep, **changes):
    table = xyz(sweep.points()) | {"intensity": sweep.intensities, "ring": sweep.rings, "time": sweep.times} | changes
    return {name: values for name, values in table.items() if values is not None}


@pytest.fixture
def read(tmp_path):
    """`table(sweep, time)` gives a file's columns. `stamp` is the seconds from mid-revolution to a sweep's time."""

    def read(table, ego=DRIVING, times=TIMES, stamp=0.0, lidar=LIDAR, **keys):
        for index, time in enumerate(times):
            np.save(tmp_path / f"{index}.npy", record(**table(fired(ego, time, lidar), time)))
        sweeps = [{"file": f"{index}.npy", "time": time + stamp} for index, time in enumerate(times)]
        poses = [
            {"time": t, "matrix": m.tolist()} for t, m in zip(ego.times.tolist(), ego.world_from_body, strict=True)
        ]
        entry = {"name": "top", "ego_from_sensor": {"matrix": LIDAR.ego_from_sensor.tolist()}, "sweeps": sweeps, **keys}
        (tmp_path / "drive.json").write_text(
            json.dumps({"version": 1, "origin": {}, "poses": poses, "lidars": [entry]})
        )
        return read_drive(tmp_path / "drive.json")

    return read


def sources(log):
    return {value.key: value.source for value in log.lidar_values["top"]}


def assert_as_fired(log, ego=DRIVING, times=TIMES, seconds=1e-3, share=1.0):
    """Every ray returned, once, and at its true time."""
    (lidar,), sweep, truth = log.lidars, log.sweeps[1].load(), fired(ego, times[1])
    np.testing.assert_allclose(np.degrees(sorted(lidar.elevations)), np.degrees(sorted(LIDAR.elevations)), atol=0.03)
    assert (lidar.period, lidar.azimuth_step) == pytest.approx((0.1, LIDAR.azimuth_step), rel=0.01) and lidar.clockwise
    assert share * RINGS * COLUMNS <= sweep.returned.sum() <= len(sweep.rings) <= (2 - share) * RINGS * COLUMNS
    late = np.median(log.sweeps[1].time + sweep.times) - np.median(times[1] + truth.times)
    assert abs(late) < seconds


def compensated(sweep, time, moment, ego=DRIVING):
    return to_child(ego.at(time + moment) @ LIDAR.ego_from_sensor, compensate(sweep, LIDAR, ego, time))


def shuffled(points):
    return xyz(np.random.default_rng(0).permutation(points))


@pytest.mark.parametrize("firings", [2, 6, 10])
@pytest.mark.parametrize("rings", [True, False])
def test_times_by_packet_invent_no_drops(read, firings, rings):
    packet = firings * 0.1 / COLUMNS
    log = read(lambda s, _: columns(s, time=np.floor(s.times / packet) * packet, ring=s.rings if rings else None))
    assert_as_fired(log, seconds=packet)


@pytest.mark.parametrize("farther", [0.0, 3.0])
def test_of_two_returns_the_stronger_stands_for_the_firing(read, farther):
    def dual(sweep, _):
        second = replace(sweep, ranges=sweep.ranges + farther, intensities=sweep.intensities / 2)
        both = {name: np.append(values, columns(sweep)[name]) for name, values in columns(second).items()}
        return both | {axis: both[axis].round(3) for axis in "xyz"}

    assert_as_fired(log := read(dual))
    np.testing.assert_allclose(log.sweeps[1].load().ranges, fired(DRIVING, TIMES[1]).ranges, atol=2e-3)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda times: (times + 0.05) % 0.0013,
        lambda times: np.random.default_rng(0).permutation(times),
        lambda times: np.rint((times + 0.05) * 10 * COLUMNS),
    ],
    ids=["restarts in each packet", "belongs to other points", "counts the firings"],
)
def test_a_time_column_that_cannot_be_a_sweeps_is_set_aside(read, spoil):
    with pytest.warns(UserWarning, match="The column time of top is not the time within a sweep"):
        log = read(lambda s, _: columns(s := s.take(np.argsort(s.times)), time=spoil(s.times)))
    assert_as_fired(log, share=0.99)


@pytest.mark.parametrize(("unit", "zero"), [(1e3, 0), (1e9, 0), (1, None), (1e6, None)])
def test_the_unit_and_the_clock_of_point_times_are_measured(read, unit, zero):
    log = read(lambda s, time: columns(s, time=(s.times.astype(float) + (time if zero is None else 0)) * unit))
    assert_as_fired(log, seconds=1e-6)
    assert sources(log)["point_time_unit"] == sources(log)["point_times"] == "measured"


def test_times_on_a_clock_of_their_own_are_placed_by_the_mark(read):
    def table(sweep, time):
        return columns(sweep, time=sweep.times.astype(float) + time + 4000)

    assert "time_marks" in Check.of(read(table)).findings[0].message
    assert_as_fired(read(table, stamp=0.05, time_marks="end"))


def test_ring_numbers_that_never_occur_get_no_beams(read):
    with pytest.warns(UserWarning, match="no return with the ring 0, 1, 2, 3, 5"):
        assert_as_fired(read(lambda s, _: columns(s, ring=4 + 2 * s.rings)))


def test_a_beam_that_returns_in_one_sweep_only_has_its_own_elevation(read):
    times = tuple(np.arange(9) / 10)
    log = read(lambda s, time: columns(s.take((s.rings > 0) | (time == 0))), times=times)
    np.testing.assert_allclose(log.lidars[0].elevations, LIDAR.elevations, atol=1e-5)


def test_a_ring_column_that_numbers_no_beams_is_set_aside(read):
    with pytest.warns(UserWarning, match="does not number its beams"):
        assert_as_fired(read(lambda s, _: columns(s, ring=s.rings % 2)))


def test_beams_that_fire_every_second_time_drop_nothing_between(read):
    log = read(lambda s, _: columns(s.take((s.rings >= 4) | (np.arange(len(s.rings)) % 2 == 0))))
    assert log.sweeps[1].load().returned.all()


@pytest.mark.parametrize(("moment", "name"), [(-0.05, "start"), (0.0, "middle"), (0.05, "end")])
def test_bare_compensated_points_of_every_second_revolution_show_all_their_timing(read, moment, name):
    log = read(lambda s, time: shuffled(compensated(s, time, moment)), stamp=moment)
    assert_as_fired(log, share=0.98)
    assert log.lidars[0].heights == LIDAR.heights
    assert ("time_marks", name, "measured", False) in log.lidar_values["top"]
    # The hall's walls end the sweeps, so the lidar's reach cannot be seen. That misplaces no point, and is no warning.
    assert [value for value in log.lidar_values["top"] if value.source == "assumed"] == [
        ("max_range", "300 m", "assumed", False)
    ]


@pytest.mark.parametrize("timed", [True, False])
def test_points_may_be_compensated_to_another_moment_than_the_sweeps_time(read, timed):
    def table(sweep, time):
        return xyz(compensated(sweep, time, 0.05)) | ({"time": sweep.times + 0.05} if timed else {})

    log = read(table, stamp=-0.05, **({} if timed else {"time_marks": "start"}))
    assert_as_fired(log, share=0.98)
    assert ("compensated_to", "end", "measured", False) in log.lidar_values["top"]


def test_a_seam_that_wanders_is_found_in_each_sweep(read):
    def table(_, time):
        turned = replace(LIDAR, ego_from_sensor=LIDAR.ego_from_sensor @ pose(yaw=8 * time))
        world = compensate(cast(turned, DRIVING, time), turned, DRIVING, time)
        return shuffled(to_child(DRIVING.at(time) @ LIDAR.ego_from_sensor, world))

    assert_as_fired(read(table), share=0.97, seconds=3e-3)


@pytest.mark.parametrize("columns", [90, 180, 900])
def test_beams_that_fire_side_by_side_are_told_apart_however_coarse_their_steps(columns):
    rings, firings = np.divmod(np.arange(8 * columns), columns)
    azimuths, elevations = (firings + 0.1 + 0.8 * (rings % 2)) * math.tau / columns, np.radians(-2.0 * rings)
    directions = np.column_stack([np.cos(azimuths), np.sin(azimuths), np.tan(elevations)])
    beams = find_beams([directions * np.random.default_rng(0).uniform(3, 40, (len(rings), 1))])
    np.testing.assert_allclose(np.degrees(beams.elevations), -2.0 * np.arange(8), atol=1e-3)


CLOSE = replace(LIDAR, elevations=tuple(np.radians(np.linspace(-3, -8, RINGS))))


def shaken(ego):
    """The true path, whose pitching the poses do not have."""
    times = np.arange(-0.5, 2, 0.01)
    return trajectory(lambda t: ego.at(t) @ pose(pitch=0.002 * math.sin(40 * t) * (ego.at(t)[0, 3] > -4)), times)


@pytest.mark.parametrize("evidence", ["order", "standing"])
def test_rings_that_imperfect_poses_smear_are_not_doubled(read, evidence):
    starting = trajectory(lambda t: pose((10 * max(t - 0.3, 0) - 4, 0, 0)), np.arange(-0.5, 2, 0.05))
    ego, times = (DRIVING, TIMES) if evidence == "order" else (starting, (0.0, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0))

    def table(_, time):
        points = compensated(cast(CLOSE, true := shaken(ego), time), time, 0.05, true)
        return xyz(points) if evidence == "order" else shuffled(points)

    log = read(table, ego, times, stamp=0.05)
    np.testing.assert_allclose(np.degrees(log.lidars[0].elevations), np.degrees(CLOSE.elevations), atol=0.06)
    assert log.sweeps[2].load().returned.mean() > 0.97


@pytest.mark.parametrize(("ego", "warns"), [(DRIVING, True), (STANDING, False)])
def test_a_period_that_raw_points_do_not_show_is_a_guess(read, ego, warns):
    log = read(lambda s, _: columns(s.take(np.argsort(s.times)), time=None), ego, time_marks="middle")
    assert log.lidars[0].period == pytest.approx(0.1) and sources(log)["period"] == "assumed"
    found = [(finding.kind, "guesses: period 0.1000 s." in finding.message) for finding in Check.of(log).findings]
    assert found[:1] == [("assumed", True)] if warns else "assumed" not in dict(found)


@pytest.mark.parametrize("keys", [{"period": 0.2}, {"azimuth_step_deg": 0.5}, {"clockwise": False}])
def test_a_given_value_that_the_points_contradict_is_named(read, keys):
    log = read(lambda s, _: columns(s), **keys)
    assert any(f"show {next(iter(keys))}" in finding.message for finding in Check.of(log).findings)


@pytest.mark.parametrize(("scale", "outlier"), [(1, 1.02), (1, 40), (255, 300), (255, 60_000), (4000, 65_535)])
def test_bright_outliers_do_not_set_the_scale(read, scale, outlier):
    every = np.arange(RINGS * COLUMNS) % 200 == 0
    log = read(lambda s, _: columns(s, intensity=np.where(every, outlier, s.intensities * scale)), STANDING)
    assert np.median(log.sweeps[0].load().intensities) == pytest.approx(0.5 if scale < 4000 else 0.71, abs=0.03)


@pytest.mark.parametrize(
    ("photons", "keys", "expected"),
    [(0, {}, 1), (900, {}, 1), (900, {"intensity_scale": 1800}, 0.5), (0.5, {"intensity_column": "Intensity"}, 0.5)],
)
def test_reflectivity_is_preferred_unless_the_log_says_otherwise(read, photons, keys, expected):
    log = read(
        lambda s, _: columns(s, intensity=photons * s.intensities, reflectivity=255 * s.intensities), STANDING, **keys
    )
    np.testing.assert_allclose(log.sweeps[0].load().intensities, expected * fired(STANDING, 0.0).intensities, atol=1e-6)


def test_returns_from_the_vehicle_are_found_and_left_out(read):
    rack = (fired(DRIVING, 0.0).rings == 12) & (np.abs(fired(DRIVING, 0.0).azimuths) < 0.5)
    log = read(lambda s, _: columns(replace(s, ranges=np.where(rack, 0.9, s.ranges))), times=(0, 0.1, 0.2, 0.3, 0.4))
    sweep = log.sweeps[1].load()
    assert sweep.returned.all() and len(sweep.rings) == RINGS * COLUMNS - rack.sum()


@pytest.mark.parametrize(("wall", "reach"), [(500, 61), (52, 300)])
def test_the_range_at_which_sweeps_end_is_the_lidars_reach_unless_scenery_ends_them(read, wall, reach):
    hall = np.array([[-14.0, -8, -1], [wall, 9, 30]])
    log = read(lambda _, time: columns((sweep := cast(LIDAR, DRIVING, time, hall)).take(sweep.returned)))
    assert log.lidars[0].max_range == pytest.approx(reach, abs=1)


def test_rings_around_the_vehicles_origin_are_not_taken_for_tall_beams(read):
    with pytest.raises(LogError, match=r"would leave from 1\.80 m up its axis\. Check its points_in"):
        read(lambda s, _: columns(s, z=s.points()[:, 2] + 1.8))


@pytest.mark.parametrize("counts", ["COUNT 1 1 1 0 1", "COUNT 1 0 1 0 0", "# no COUNT"])
def test_pcd_headers_as_pcl_reads_them(tmp_path, counts):
    fields = "x y z _ i\nSIZE 4 4 4 1 4\nTYPE F F F U F" if counts[0] == "C" else "x y z i\nSIZE 4 4 4 4\nTYPE F F F F"
    header = f"VERSION .7\nFIELDS {fields}\n{counts}\nWIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA binary\n"
    (tmp_path / "0.pcd").write_bytes(header.encode() + np.arange(8, dtype="<f4").tobytes())
    found = {name: values.tolist() for name, values in read_cloud(tmp_path / "0.pcd").items()}
    assert found == {"x": [0, 4], "y": [1, 5], "z": [2, 6], "i": [3, 7]}


def test_two_firings_that_share_an_azimuth_are_not_two_returns_of_one():
    """A near return of a beam that leaves beside the axis can lie in line with the next firing's far one."""

    firing, points = LIDAR.azimuth_step / abs(LIDAR.spin_rate), np.array([[2.0, 0, 0], [30, 0, 0], [31, 0, 0]])
    kept = single_returns(LIDAR, points, np.array([0, firing, firing]), np.zeros(3, int), np.array([0.1, 0.2, 0.5]))
    assert kept.tolist() == [True, False, True]
