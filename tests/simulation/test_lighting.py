"""Lighting in `Simulator` and in scenario files."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from lighting_scores import score_lighting
from surveyed_scene import surveyed_scene

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.errors import InputError
from splatad_ns.simulation import Lighting, Point, Scenario, SimulationError, Simulator, Spot, pose
from splatad_ns.simulation.scenario import lighting_named

FULL = """\
lighting:
  preset: dusk
  sun: {azimuth_deg: 90}
  headlights: ego
  street_lamps: on
  lights:
    - {type: point, position: [0, 0, 2], fixed_to: turning, colour: [1, 0.5, 0]}
    - {type: spot, position: [1, 0, 2], fixed_to: ego, pitch_deg: 10}
    - {type: directional}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "s.yaml").write_bytes(text.encode())
        return Scenario.load(tmp_path / "s.yaml")

    return load


def test_without_lighting_the_picture_is_the_scenes_own_to_the_bit(street):
    camera, night = street.cameras["front"], street.with_lighting("night")
    own = street.scene.render_camera(camera, street.viewpoint(camera, 0.4), state=street.state_at(0.4))
    own = (255 * own.rgb).round().byte().numpy()
    assert night.render_camera("front", 0.4).rgb.mean() < own.mean() / 2
    for simulator in (street, night.with_lighting(None), street.with_lighting(Lighting())):
        np.testing.assert_array_equal(simulator.render_camera("front", 0.4).rgb, own)


def test_lighting_leaves_the_lidar_and_the_depth_alone(street):
    night = street.with_lighting("night")
    np.testing.assert_array_equal(*(each.render_camera("front", 0.4).depth for each in (night, street)))
    lit, plain = (each.render_lidar("top", 0.4) for each in (night, street))
    np.testing.assert_array_equal([lit.ranges, lit.intensities], [plain.ranges, plain.intensities])


def test_a_picture_does_not_depend_on_those_before_it(street):
    dusk = street.with_lighting("dusk")
    first = dusk.render_camera("front", 0.4).rgb
    dusk.remove_actor("turning").render_camera("front_left", 0.7)
    np.testing.assert_array_equal(dusk.render_camera("front", 0.4).rgb, first)


def test_lights_travel_with_the_edited_vehicle_and_actors(street):
    lamps = [Spot(position=(1, 0, 2), fixed_to="ego"), Point(position=(0, 0, 2), fixed_to="turning")]
    edited = street.with_lighting(Lighting(lights=lamps)).shift_ego(left=1).move_actor("turning", up=1)
    spot, point = edited.lights(0.5)
    np.testing.assert_allclose(spot.position, street.ego.at(0.5)[:3] @ (1, 1, 2, 1), atol=1e-3)
    np.testing.assert_allclose(point.position, street.actor("turning").trajectory.at(0.5)[:3] @ (0, 0, 3, 1), atol=1e-3)
    assert edited.lights(0.5, pose(yaw=math.radians(40)))[0].yaw_deg == pytest.approx(40)
    assert edited.remove_actor("turning").lights(0.5) == [spot]


def test_the_night_has_lamps_on_what_drives_and_along_the_road(street):
    def count(simulator=street, **settings):
        return len(simulator.with_lighting(settings).lights(0.5))

    assert count(headlights="ego") == 2
    assert count(headlights="all") == count(street.remove_actor("walker-0"), headlights="all")
    assert count(headlights="all") == count(street.remove_actor("turning"), headlights="all") + 4
    row = np.array([each.position for each in street.with_lighting({"street_lamps": {"spacing": 20}}).lights(0.5)])
    np.testing.assert_allclose(np.linalg.norm(np.diff(row, axis=0), axis=1), 20, atol=0.3)
    assert len(row) >= 6 and np.median(row[:, 2]) == pytest.approx(6.5, abs=0.3)


def test_headlights_light_the_road_ahead_and_not_the_houses(street):
    dark, lit = (
        street.with_lighting({"recorded": 0, "ambient": 0.01, "headlights": which}).render_camera("front", 0.4).rgb
        for which in ("none", "ego")
    )
    gain = lit.astype(int) - dark
    assert gain[36:44, 40:57].mean() > 30 and gain[:10].mean() < 3


def test_a_short_training_has_normals_and_shadows_near_the_ray_cast_truth(street, small_run):
    scores = score_lighting(lambda _: street, replace(small_run[1], cameras=small_run[1].cameras[:1]), [0.4])
    assert scores["filtered normals, road"] < 10
    assert scores["sun, acne"] < 0.02 and scores["point, acne"] < 0.02 and scores["low point, IoU"] > 0.3


def test_discs_on_the_true_surfaces_have_the_true_normals_and_cast_the_true_shadows():
    drive = Demo(seed=1, width=160, height=90, cameras=1).drive()
    scores = score_lighting(lambda time: Simulator(surveyed_scene(drive, time, spacing=0.2)), drive, [0.9])
    assert scores["filtered normals, road"] < 2 and scores["filtered normals, walls"] < 10
    assert scores["low sun, IoU"] > 0.85 and scores["sun, IoU"] > 0.7  # discs this coarse widen small shadows


def test_a_scenarios_keys_change_its_preset_and_survive_saving(street, load, tmp_path):
    lighting = load(FULL).apply(street).lighting
    assert (lighting.sun.azimuth_deg, lighting.sun.elevation_deg) == (90, lighting_named("dusk").sun.elevation_deg)
    assert lighting.recorded == 0 and lighting.headlights == "ego" and lighting.street_lamps.spacing == 30
    load(FULL).save(tmp_path / "again.yaml")
    assert lighting_named(str(tmp_path / "again.yaml")) == lighting


@pytest.mark.parametrize(
    "text", ["lighting: night", "\ufefflighting: ' Night'\r\n", "lighting: {preset: NIGHT, lights: }"]
)
def test_a_preset_may_be_written_in_any_usual_way(load, text):
    assert load(text).entry.lighting == lighting_named("night")


@pytest.mark.parametrize("word", ["off", "false", "null", "~"])
def test_a_part_of_a_preset_may_be_switched_off(load, word):
    assert load(f"lighting: {{preset: dusk, sun: {word}}}").entry.lighting == lighting_named("dusk").changed(sun=None)


@pytest.mark.parametrize("text", ["lighting: off", "lighting: false", "lighting: ~", "lighting:"])
def test_lighting_may_be_switched_off(load, text):
    assert load(text).entry.lighting is None


@pytest.mark.parametrize(
    ("lighting", "message"),
    [
        ("noon", "no preset 'noon'. The known ones are: dusk, night"),
        ("{exposur: 1}", "lighting.exposur is not a known key. Did you mean exposure?"),
        ("{exposure: .nan}", "lighting.exposure is"),
        ("{ambient: [1, 1]}", "lighting.ambient[2] is missing"),
        ("{headlights: some}", "'none', 'ego' or 'all'"),
        ("{lights: [{position: [0, 0, 0]}]}", "lighting.lights[0]: give a type"),
        ("{lights: point}", "lighting.lights[0]: give a type"),
        ("{lights: {type: point}}", "position is missing"),
        ("{lights: [{type: point, position: [0, 0, 0], color: 1}]}", "Did you mean colour?"),
        ("{lights: [{type: spot, position: [0, 0, 0], width_deg: 180}]}", "less than or equal to 170"),
        ("{sun: {intensity: -1}}", 'lighting.sun.intensity is "-1"'),
        ("{sun: {fixed_to: van}}", "lighting: There is no actor with the track id 'van'"),
        ("{lights: [" + "{type: directional}, " * 257 + "]}", "at most 256"),
    ],
    ids=lambda value: value[:30],
)
def test_a_fault_is_named(street, load, lighting, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(f"lighting: {lighting}").apply(street)


def test_a_fault_from_python_is_a_simulation_error(street):
    with pytest.raises(SimulationError, match="roughness is 0"):
        street.with_lighting({"roughness": 0})
