import math
import re

import numpy as np
import pytest

from splatad_ns.drive.ray_file import read_rays
from splatad_ns.errors import InputError
from splatad_ns.scene.file import save_scene
from splatad_ns.simulation import Scenario, paths
from splatad_ns.simulation.channels import channels

FULL = """\
version: 1
start: 0.2
ego:
  shift:
    - {time: 0.2}
    - {time: 0.8, left: 1}
actors:
  - {id: walker-0, remove: true}
  - id: 007
    copy_of: turning
    delay: 0.25
    shift: {left: 2, yaw_deg: 30}
  - id: oncoming-0
    poses:
      - {time: 0, position: [0, 0, 1]}
      - {time: 1, position: [0, 5, 1]}
cameras:
  - front
  - {name: côté, yaw_deg: 60, position: [1, 0.5, 2], width: 40, height: 30, fov_deg: 90, rate: 20}
lidars:
  - {name: roof, model: vlp-32c, period: 0.2}
  - {name: own, elevations_deg: [-10, 0, 5], azimuth_step_deg: 2}
  - {name: flash, rays: rays.csv}
"""


@pytest.fixture
def load(tmp_path):
    def load(content, rays="azimuth_deg,elevation_deg\n0,-10\n90,5\n"):
        (tmp_path / "rays.csv").write_bytes(rays.encode())
        (tmp_path / "s.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return Scenario.load(tmp_path / "s.yaml")

    return load


def test_the_edits_are_applied(street, load):
    edited = load(FULL).apply(street)
    assert set(edited.actors) == set(street.actors) - {"walker-0"} | {"007"}
    offset = np.linalg.inv(street.actor("turning").trajectory.at(0.4)) @ edited.actor("007").trajectory.at(0.65)
    np.testing.assert_allclose(offset, paths.pose(y=2, yaw=math.radians(30)), atol=1e-3)
    np.testing.assert_allclose(
        edited.actor("oncoming-0").trajectory.at(0.5), paths.pose(0, 2.5, 1, math.pi / 2), atol=1e-9
    )


def test_a_lane_change_eases_over_and_faces_the_way_it_goes(street, load):
    ego = load(FULL).apply(street).ego
    left = (np.linalg.inv(street.ego.at([0.1, 0.5, 0.8])) @ ego.at([0.1, 0.5, 0.8]))[:, 1, 3]
    np.testing.assert_allclose(left, [0, 0.5, 1], atol=0.01)
    pose, velocity = ego.at(0.5), ego.velocities_at(0.5)[:3]
    forward, sideways, _ = pose[:3, :3].T @ velocity
    assert abs(sideways / forward) < 0.03 and velocity[1] > 2


def test_the_sensors_are_those_asked_for(street, load):
    front, side, roof, own, flash = channels(load(FULL), street)
    np.testing.assert_allclose(front.times, np.arange(2, 9) / 10, atol=1e-9)
    assert (front.sensor.fx, front.sensor.cy) == (street.cameras["front"].fx, 27)
    assert (side.like, side.period, side.sensor.fx) == ("front_left", 0.05, pytest.approx(20))
    np.testing.assert_allclose(
        side.sensor.ego_from_sensor[:3, 2:].T, [[0.5, math.sqrt(0.75), 0], [1, 0.5, 2]], atol=1e-9
    )
    assert (len(roof.sensor.elevations), len(roof.times), own.sensor.azimuth_step) == (32, 4, math.radians(2))
    np.testing.assert_allclose(
        np.degrees([flash.sensor.listed.azimuths, flash.sensor.listed.elevations]), [[0, 90], [-10, 5]], 1e-6
    )
    assert [channel.sensor.name for channel in channels(load("lidars: []"), street)] == ["front", "front_left"]


def test_an_actor_comes_from_a_scene_beside_the_file(street, load, tmp_path):
    save_scene(street.scene, tmp_path / "other.safetensors")
    edited = load("actors: [{id: guest, copy_of: walker-0, scene: other.safetensors}]").apply(street)
    np.testing.assert_allclose(
        edited.actor("guest").trajectory.at(0.3), street.actor("walker-0").trajectory.at(0.3), atol=1e-6
    )


@pytest.mark.parametrize(
    "content",
    [
        FULL.replace("\n", "\r\n"),
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        f"# mine\n---\n{FULL}end: ~\n",
        FULL.replace("true", "Yes"),
    ],
    ids=["CRLF", "BOM", "UTF-16", "comment and null", "Yes"],
)
def test_a_file_as_people_save_it_reads_the_same(load, content):
    assert load(content).entry == load(FULL).entry


@pytest.mark.parametrize("separator", ",;\t")
def test_rays_as_a_spreadsheet_saves_them_read_the_same(street, load, separator):
    scenario = load(
        "lidars: [{name: f, rays: rays.csv}]",
        '\ufeff"Time", Elevation_deg,azimuth_deg,note\r\n,,\r\n"0.01", 5,90,left\r\n'.replace(",", separator),
    )
    rays = channels(scenario, street)[-1].sensor.listed
    np.testing.assert_allclose(
        [rays.azimuths, rays.elevations, rays.times], [[math.pi / 2], [math.radians(5)], [0.01]], 1e-6
    )


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("azimuth_deg,elevation_deg,t", "90,-30,0.02"),
        ("azimuth_deg,elevation_deg,offset_time", "90,-30,0.02"),
        ("Azimuth (°),Elevation [deg],Time (ms)", "90,-30,20"),
        ("az_rad,el_rad,time_us", "1.5707963,-0.5235988,20000"),
        ("azimuth_deg,elevation_deg,offset_ns,weight", "90,-30,20000000,3"),
        ("timestamp,azimuth_deg,elevation_deg,time", "1700000000,90,-30,0.02"),
    ],
)
def test_rays_read_the_same_in_any_spelling_and_unit(tmp_path, header, row):
    (path := tmp_path / "r.csv").write_text(f"{header}\n{row}\n", "utf8")
    np.testing.assert_allclose(read_rays(path)[:, 0], [math.pi / 2, -math.pi / 6, 0.02], 1e-6)


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("azimuth_deg,elevation_deg,t", "0,0,20000000", "'t' reaches 2e+07 s"),
        ("azimuth_deg,elevation_deg,zeit", "0,0,0.02", "'zeit' may hold the times"),
        ("azimuth_deg;elevation_deg;tiem", "0;0;0,02", "'tiem' may hold the times"),
        ("azimuth_deg,elevation_deg,t,time_ms", "0,0,0,0", "'t' and 'time_ms' both stand for time"),
        ("azimuth,elevation", "0,0", "neither azimuth_deg nor azimuth_rad"),
    ],
)
def test_rays_whose_columns_are_in_doubt_are_refused(tmp_path, header, row, message):
    (path := tmp_path / "r.csv").write_text(f"{header}\n{row}\n")
    with pytest.raises(InputError, match=re.escape(message)):
        read_rays(path)


def test_rays_without_times_may_have_columns_that_are_none(tmp_path):
    (path := tmp_path / "r.csv").write_text(",Laser ID,ring,azimuth_deg,elevation_deg,side\n1,2,3,180,0,left\n")
    assert read_rays(path).tolist() == [[math.pi], [0], [0]]


@pytest.mark.parametrize("name", ["Front_Left", "front-left", "frnt_left", "left", "rearCamera", "front_left2"])
def test_a_name_that_means_another_camera_never_renders_the_first(street, load, name):
    for entry in (f"{{name: {name}}}", f"{{name: {name}, width: 40}}"):
        with pytest.raises(InputError, match=f"no camera '{name}'. The known ones are: front, front_left"):
            channels(load(f"cameras: [{entry}]"), street)
    (camera, _) = channels(load(f"cameras: [{{name: {name}, like: front_left}}]"), street)
    assert np.array_equal(camera.sensor.ego_from_sensor, street.cameras["front_left"].ego_from_sensor)


@pytest.mark.parametrize("name", ["wide", "front_tele", "bright", "Front"])
def test_any_other_new_camera_starts_from_the_first(street, load, name):
    (camera, _) = channels(load(f"cameras: [{{name: {name}, fov_deg: 100}}]"), street)
    assert np.array_equal(camera.sensor.ego_from_sensor, street.cameras["front"].ego_from_sensor)


def test_a_quoted_note_may_span_lines_but_must_end(tmp_path):
    (path := tmp_path / "r.csv").write_text('azimuth_deg,elevation_deg,note\n"0" ,0,"a\nb"\n180,0,c\n')
    assert read_rays(path).tolist() == [[0, math.pi], [0, 0], [0, 0]]
    path.write_text('azimuth_deg,elevation_deg,note\n0,0,"a\n180,0,c')
    with pytest.raises(InputError, match="quotation mark is not closed"):
        read_rays(path)


def test_saving_keeps_everything_and_overwrites_nothing(load, tmp_path):
    load(FULL).save(tmp_path / "again.yaml")
    assert Scenario.load(tmp_path / "again.yaml").entry == load(FULL).entry
    Scenario.of({"cameras": ["côté", "a\x85b"]}).save(tmp_path / "names.yaml")
    assert [camera.name for camera in Scenario.load(tmp_path / "names.yaml").entry.cameras] == ["côté", "a\x85b"]
    with pytest.raises(InputError, match="exists"):
        Scenario().save(tmp_path / "s.yaml")
    assert (tmp_path / "s.yaml").read_text("utf8") == FULL


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("ego: {shift: {lefft: 2}}", "ego.shift[0].lefft is not a known key. Did you mean left?"),
        ("ego:\n  shift:\n    left: 1,5", 'left is "1,5"'),
        ("ego: {shift: {left: .nan}}", "ego.shift[0].left is"),
        ("ego: {shift: [{left: 1}, {left: 2}]}", "needs a time"),
        ("ego: {poses: [{time: 0, position: [0, 0, 0]}, {time: 0.3, position: [1, 0, 0]}]}", "Add poses"),
        ("start: 0\nstart: 1", "line 2: the key 'start' is given twice"),
        ("ego:\n\tshift: 1", "line 2"),
        ("start: é".encode("latin-1"), "UTF-8"),
        ("# nothing", "is empty"),
        ("lidars:\n  - name: a\n    model:", 'lidars[0].model is ""'),
        ("- 1", "the whole file should be keys with values"),
        ("version: 5\nweather: rain", "format version 5"),
        ("end: 30", "s.yaml: start and end: The time 30 s is outside the log"),
        ('start: "\\UFFFFFFFF"', "s.yaml is not YAML"),
        ("actors: [{id: turning, delay: 1e6, shift: [{time: 0}, {time: 1}]}]", "several shifts may last 28,800 s"),
        ("ego: {shift: [{time: 0}, {time: 1e-320, left: 1}]}", "the times must rise"),
        ("lidars: [{name: a, rays: ~rays.csv}]", "~rays.csv is missing"),
        ("actors: [{id: a, copy_of: b, scene: %s}]" % ("x" * 300), "s.yaml: actors[0]: [Errno"),
        ("start: 0.5\nend: 0.2", "after the end"),
        ("actors: [{id: van}]", "actors[0]: There is no actor with the track id 'van'. The known ones are: turning,"),
        ("actors: [{id: turning, remove: true, delay: 1}]", "no other edit"),
        ("actors: [{id: a, copy_of: b, scene: gone}]", "gone is missing"),
        ("cameras: [frnt]", "cameras[0]: There is no camera 'frnt'"),
        ("cameras: [{name: Front_Left, position: [0, 0, 3]}]", "There is no camera 'Front_Left'"),
        ("cameras: [{name: top, pitch_deg: 90}]", "'top' is a recorded sensor of the other kind"),
        ("cameras: [front, front]", "two sensors are named 'front'"),
        ("cameras: [{name: big, width: 16000, height: 16000}]", "the limit is"),
        ("cameras: []\nlidars: []", "s.yaml: start and end: No sensor captures"),
        ("lidars: [{name: a, model: os1}]", "known ones are: pandar64"),
        ("lidars: [{name: a, rays: s.yaml}]", "starts with azimuth_deg,elevation_deg,time"),
        ("#" * 2**22 + "\n", "over the limit"),
    ],
    ids=lambda value: repr(value[:30]),
)
def test_a_fault_is_named(street, load, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        channels(scenario := load(content), scenario.apply(street))


@pytest.mark.parametrize("rows", ["0,5,1,5\n", "0;5\n", "0,nan\n", "#DIV/0!,1\n0,0\n", ""])
def test_rays_that_are_not_two_numbers_a_row_are_refused(street, load, rows):
    with pytest.raises(InputError, match=r"lidars\[0\]"):
        channels(load("lidars: [{name: f, rays: rays.csv}]", f"azimuth_deg,elevation_deg\n{rows}"), street)
