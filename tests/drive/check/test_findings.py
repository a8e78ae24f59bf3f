"""Each usual mistake, made on purpose in the built-in drive."""

from dataclasses import replace

import numpy as np
import pytest
from hall import pose
from own_rig import street

from splatad_ns.drive.check.plausibility import quick_findings
from splatad_ns.drive.check.summary import Check
from splatad_ns.drive.motion import compensate
from splatad_ns.drive.selection import select
from splatad_ns.geometry import Trajectory, to_child

LONG = street(frames=20)
DENSE = street(frames=2, beams=32, columns=900)
Y_UP = pose(roll=-np.pi / 2)


def with_poses(log, change):
    return replace(log, ego=Trajectory(log.ego.times, change(log.ego.world_from_body.copy(), log.ego.times)))


def scaled(factor):
    return lambda poses, _: poses * np.where(np.arange(16).reshape(4, 4) % 4 == 3, [[factor]] * 3 + [[1]], 1)


def retimed(log, factor):
    images, sweeps = (tuple(replace(c, time=c.time * factor) for c in part) for part in (log.images, log.sweeps))
    return replace(log, ego=replace(log.ego, times=log.ego.times * factor), images=images, sweeps=sweeps)


def without_poses(log, start, end):
    kept = (log.ego.times < start) | (log.ego.times > end)
    return replace(log, ego=Trajectory(log.ego.times[kept], log.ego.world_from_body[kept]))


def with_camera(log, change):
    return replace(log, cameras=(replace(log.cameras[0], ego_from_sensor=change(log.cameras[0].ego_from_sensor)),))


def with_tracks(log, change):
    return replace(log, tracks=tuple(map(change, log.tracks)))


def with_lidar(log, mount=None, change=lambda sweep, _: sweep, **fields):
    lidar = log.lidars[0]
    lidar = replace(lidar, ego_from_sensor=lidar.ego_from_sensor @ (np.eye(4) if mount is None else mount), **fields)
    sweeps = tuple(replace(c, sensor=lidar, load=lambda c=c: change(c.load(), c)) for c in log.sweeps)
    return replace(log, lidars=(lidar,), sweeps=sweeps)


def compensated(sweep, capture):
    x, y, z = to_child(DENSE.world_from_sensor(capture), compensate(sweep, capture.sensor, DENSE.ego, capture.time)).T
    flat, up = np.hypot(x, y), z - sweep.heights
    return replace(
        sweep, azimuths=np.arctan2(y, x), elevations=np.arctan2(up, flat), ranges=np.hypot(flat, up) * sweep.returned
    )


def longer(factor):
    return lambda sweep, _: replace(sweep, ranges=sweep.ranges * factor, heights=sweep.heights * factor)


@pytest.mark.parametrize("options", [{"speed": 0}, {"speed": 30}, {"frames": 1}, {"beams": 4, "columns": 20}])
def test_a_sound_log_has_no_findings(options):
    assert Check.of(street(**{"frames": 2, "beams": 32, "columns": 900} | options)).findings == []
    assert quick_findings(LONG) == []


@pytest.mark.parametrize(
    ("log", "kind", "words"),
    [
        (retimed(LONG, 1e3), "time_unit", "milliseconds"),
        (retimed(LONG, 1e9), "time_unit", "nanoseconds"),
        (retimed(LONG, 1e-3), "time_unit", "1e+04 frames a second"),
        (with_poses(LONG, scaled(100)), "length_unit", "901 m/s"),
        (with_camera(LONG, lambda mount: scaled(1000)(mount, None)), "length_unit", "front is mounted 2,305 m"),
        (with_tracks(LONG, lambda t: replace(t, size=tuple(np.multiply(t.size, 100)))), "length_unit", "usual box"),
        (without_poses(LONG, 0.51, 1.09), "pose_gap", "1 gap(s), the longest of 0.60 s"),
        (
            with_poses(LONG, lambda p, t: np.where((t > 1)[:, None, None], pose((0, 0.8, 0)) @ p, p)),
            "pose_jump",
            "by 0.8",
        ),
        (with_poses(LONG, lambda p, t: np.where((t > 1)[:, None, None], p @ pose(yaw=0.1), p)), "pose_jump", "and 5."),
        (with_poses(LONG, lambda p, _: Y_UP @ p), "axes", "along the world's +y"),
        (with_poses(LONG, lambda p, _: p @ pose(yaw=-np.pi / 2)), "axes", "its x must point forward"),
        (with_poses(LONG, lambda p, _: np.linalg.inv(p)), "axes", "poses are inverted"),
        (
            with_camera(LONG, lambda mount: mount @ np.diag([1, -1, -1, 1])),
            "axes",
            "y of front points along the vehicle's +z",
        ),
        (with_camera(LONG, lambda _: np.eye(4)), "axes", "x right, y down, z forward"),
        (with_tracks(LONG, lambda t: replace(t, size=(t.size[1], t.size[0], t.size[2]))), "axes", "wider than long"),
        (
            with_tracks(
                LONG,
                lambda t: replace(
                    t, trajectory=replace(t.trajectory, world_from_body=t.trajectory.world_from_body @ pose(yaw=1.57))
                ),
            ),
            "axes",
            "sideways",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_in_times_poses_or_boxes_gets_one_finding(log, kind, words):
    (finding,) = quick_findings(log)
    assert finding.kind == kind and words in finding.message


@pytest.mark.parametrize(
    ("log", "kind", "words"),
    [
        (with_poses(DENSE, scaled(1 / 0.3048)), "length_unit", "positions are in feet"),
        (with_poses(DENSE, scaled(1e-3)), "length_unit", "positions are in kilometres"),
        (with_poses(DENSE, scaled(1.4)), "sweeps_disagree", "under their poses"),
        (with_lidar(DENSE, pose(yaw=np.pi / 2)), "axes", "rotated by -90°"),
        (with_lidar(DENSE, pose(roll=np.pi)), "axes", "no road below"),
        (with_lidar(DENSE, change=longer(100)), "length_unit", "usual range"),
        (with_lidar(DENSE, change=longer(1 / 0.3048)), "length_unit", "points may be in feet"),
        (with_lidar(DENSE, change=compensated), "sweeps_disagree", "whether they are deskewed"),
        (with_lidar(DENSE, elevations=DENSE.lidars[0].elevations[::-1]), "sweeps_disagree", "Check their order"),
        (
            with_lidar(DENSE, change=lambda s, _: replace(s, ranges=s.ranges * (s.times > 0.02))),
            "dropped_rays",
            "cropped",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_that_only_the_sweeps_show_is_named(log, kind, words):
    assert any(finding.kind == kind and words in finding.message for finding in Check.of(log).findings)


def test_the_figures_are_the_drive_s():
    figures = Check.of(LONG).as_json()
    (lidar,), truth = figures["lidars"], LONG.lidars[0]
    assert (figures["duration"], figures["distance"]) == pytest.approx((1.915, 9 * 1.915), rel=0.01)
    assert [sensor["rate"] for sensor in (*figures["cameras"], lidar)] == pytest.approx([10] * 3)
    assert figures["cameras"][0]["field_of_view_deg"] == pytest.approx(70)
    assert lidar["dropped_share"] == pytest.approx(1 - LONG.sweeps[9].load().returned.mean(), abs=0.02)
    assert lidar["model"]["elevations_deg"] == pytest.approx(np.degrees(truth.elevations), abs=1e-3)
    assert lidar["model"]["heights"] == pytest.approx(truth.heights, abs=1e-4)
    assert (lidar["model"]["azimuth_step_deg"], lidar["model"]["period"]) == pytest.approx((1, 0.1), rel=1e-4)
    assert {actor["id"] for actor in figures["actors"]} == {track.id for track in LONG.tracks}


def test_what_is_absent_is_noted():
    notes = Check.of(replace(select(LONG, ["front"], last_frame=0), tracks=())).notes
    assert [note.split(",")[0] for note in notes] == [
        "There is no lidar",
        "There are no boxes",
        "Each sensor has one frame",
    ]
