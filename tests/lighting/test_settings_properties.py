"""Any valid lighting survives its file and gives a picture, and any other is refused by its key."""

import json
import math

import pytest
import yard as truth
from hypothesis import strategies as st
from lighting_scores import frame_at, gbuffer_at
from properties import for_all

from splatad_ns.errors import InputError
from splatad_ns.lighting.lights import Directional, Spot
from splatad_ns.lighting.settings import PRESETS, Lighting, StreetLamps, checked
from splatad_ns.lighting.shading import shade
from splatad_ns.sensors import Pinhole
from splatad_ns.simulation import Scenario, pose

SHARES, FACTORS, TILTS, TURNS = st.floats(0, 1), st.floats(0, 10), st.floats(-90, 90), st.floats(-720, 720)
COLOURS, SPREADS = FACTORS | st.tuples(FACTORS, FACTORS, FACTORS), st.floats(1, 170)
ANY = {"colour": COLOURS, "intensity": st.floats(0, 1e6), "shadows": st.booleans()}
LAMP = ANY | {"range": st.floats(0, 1000, exclude_min=True), "glare": FACTORS}
BEAM = {"yaw_deg": TURNS, "pitch_deg": TILTS, "width_deg": SPREADS, "height_deg": SPREADS, "softness": SHARES}
SUN = ANY | {"azimuth_deg": TURNS, "elevation_deg": TILTS}
POSITIONS = st.tuples(st.floats(0, 15), st.floats(-5, 5), st.floats(-3, 3))
LIGHTS = st.one_of(
    st.fixed_dictionaries({"type": st.just("directional")}, optional=SUN),
    st.fixed_dictionaries({"type": st.just("point"), "position": POSITIONS}, optional=LAMP),
    st.fixed_dictionaries(
        {"type": st.just("spot"), "position": POSITIONS}, optional=LAMP | BEAM | {"dipped": st.booleans()}
    ),
)
LIGHTINGS = st.fixed_dictionaries(
    {"lights": st.lists(LIGHTS, max_size=2)},
    optional={
        "preset": st.sampled_from(list(PRESETS)),
        "recorded": FACTORS,
        "sun": st.booleans() | st.fixed_dictionaries({}, optional=SUN),
        "street_lamps": st.booleans(),
        "roughness": st.floats(0.05, 1),
        "exposure": st.floats(-20, 20),
        "tone_mapping": st.sampled_from(["clip", "reinhard", "filmic"]),
        **dict.fromkeys(("ambient", "sky", "horizon"), COLOURS),
        **dict.fromkeys(("flatten", "specular"), SHARES),
    },
)


@for_all(LIGHTINGS, st.sampled_from([None, "ego", "007", "no", "null", "a: b"]))
def test_any_lighting_comes_back_from_a_scenario(tmp_path_factory, given, body):
    lighting = checked(given | {"lights": [light | {"fixed_to": body} for light in given["lights"]]})
    path = tmp_path_factory.getbasetemp() / "lighting.yaml"
    path.write_text(Scenario().with_lighting(lighting).text())
    assert Scenario.load(path).entry.lighting == lighting


@pytest.fixture(scope="module")
def view(yard):
    """A small G-buffer, and what casts shadows on it."""
    lens = truth.LENS.with_lens(Pinhole(24, 16, 20.0, 20.0, 12.0, 6.0))
    return gbuffer_at(yard, lens, 1.0), frame_at(yard, lens, 1.0).casters()


@for_all(LIGHTINGS, examples=15)
def test_any_lighting_gives_colours_from_0_to_1(view, given):
    lighting, (gbuffer, casters) = checked(given), view
    picture = shade(gbuffer, lighting, lighting.given_lights, casters)
    assert picture.min() >= 0 and picture.max() <= 1


JUNK = st.sampled_from([None, True, "", "x", "off", math.nan, math.inf, -1, 1e300, 10**400, [], [1, 2], [[]], {"a": 1}])
KEYS = [
    *((None, key) for key in (*Lighting.model_fields, "preset", "colour")),
    *(("sun", key) for key in Directional.model_fields),
    *(("street_lamps", key) for key in StreetLamps.model_fields),
    *(("lights", key) for key in Spot.model_fields),
]


@for_all(st.sampled_from(KEYS), JUNK, examples=100)
def test_a_wrong_value_is_taken_or_refused_by_its_key(place, junk):
    group, key = place
    given = {"preset": "dusk", "sun": {}, "street_lamps": {}, "lights": {"type": "spot", "position": (1, 2, 3)}}
    (given[group] if group else given)[key] = junk
    try:
        lighting = checked(given)
    except InputError as error:
        assert key in str(error)
    else:
        assert checked(json.loads(json.dumps(lighting.model_dump(), allow_nan=False))) == lighting


@for_all(POSITIONS, TURNS, st.floats(-80, 80), st.tuples(*[st.floats(-3, 3)] * 6))
def test_a_carried_spot_keeps_its_place_and_aim_on_its_body(position, yaw_deg, pitch_deg, body):
    spot, world_from_body = Spot(position=position, yaw_deg=yaw_deg, pitch_deg=pitch_deg), pose(*body)
    carried = spot.carried(world_from_body)
    assert (*carried.position, 1) == pytest.approx(world_from_body @ (*position, 1), abs=1e-9)
    assert carried.ahead == pytest.approx(world_from_body[:3, :3] @ spot.ahead, abs=1e-9)
