"""Poses in a terrain: a drive's placement, rays through it, and routes."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import strategies as st
from properties import for_all
from pyproj import Geod, Transformer
from spoiled import JUNK_FLOATS, unless_refused

from splatad_ns.dataparsers.kitti_rig import oxts_positions
from splatad_ns.drive.log import Origin
from splatad_ns.geometry import to_child
from splatad_ns.simulation import pose
from splatad_ns.terrain.georeference.placement import terrain_from_world
from splatad_ns.terrain.georeference.settings import TerrainSettings, checked
from splatad_ns.terrain.map_frame import MapFrame
from splatad_ns.terrain.tour import EYE, Lens, Route
from terrain import village

PLACES, TURNS = st.tuples(st.floats(-25, 25), st.floats(-20, 20)), st.floats(-720, 720)
ROAD = np.array([[0.0, 0, -0.9]])


def place(terrain, origin=(0, 0, 0), **settings):
    return terrain_from_world(terrain, checked({"file": "town", **settings}), Origin(0, origin), ROAD)


@for_all(st.floats(-180, 180), st.floats(-80, 80), PLACES, TURNS, examples=12)
def test_anywhere_on_earth_every_way_of_giving_the_place_agrees(placed, longitude, latitude, start, yaw_deg):
    frame = MapFrame(f"+proj=tmerc +lon_0={longitude:f} +lat_0={latitude:f} +datum=WGS84", (longitude, latitude))
    terrain, bearing = replace(placed.terrain, frame=frame), math.degrees(math.atan2(*start))
    east, north, _ = Geod(ellps="WGS84").fwd(round(longitude, 6), round(latitude, 6), bearing, math.hypot(*start))
    own_map = f"+proj=tmerc +lon_0={east:f} +x_0=70000 +datum=WGS84"
    in_own_map = Transformer.from_crs("EPSG:4326", own_map, always_xy=True).transform(east, north)
    ways = [
        {"position": start},
        {"latitude": north, "longitude": east},
        {"latitude": north, "longitude": east % 360},
        {"origin": (*in_own_map, 0), "log_crs": own_map},
    ]
    if abs(abs(latitude) - 56.476) > 0.05:  # there KITTI's northing is greatest, and tells no latitude
        ways.append({"origin": tuple(oxts_positions(np.array([[north, east, 0]]))[0])})
    expected = pose(*start, placed.ground_at(np.array([start]))[0] + 0.9, math.radians(yaw_deg))
    for way in ways:
        assert place(terrain, yaw_deg=yaw_deg, **way) == pytest.approx(expected, abs=0.01), way


@for_all(st.tuples(*[st.floats(-500, 500)] * 3), st.tuples(*[st.floats(-3, 3)] * 3), examples=15)
def test_rays_meet_the_same_surfaces_in_any_world(placed, shift, angles):
    rng, terrain_from = np.random.default_rng(0), pose(*shift, *angles)
    origins, directions = rng.uniform((-20, -15, 115), (20, 15, 120), (60, 3)), rng.normal((0, 0, -1), 0.1, (60, 3))
    expected, turn = village.cast(placed, origins, directions, girth=0.2), terrain_from[:3, :3]
    moved = replace(placed, terrain_from_world=terrain_from)
    found = village.cast(moved, to_child(terrain_from, origins), directions @ turn, girth=0.2)
    gaps = np.abs(found.distances - expected.distances)[0].numpy()
    bends = np.abs(turn @ found.normals[:, 0].numpy() - expected.normals[:, 0].numpy()).max(axis=0)
    assert expected.distances.min() > 5 and np.percentile(gaps, 90) < 0.01 and np.percentile(bends, 80) < 0.02


JUNK = JUNK_FLOATS | st.sampled_from([None, True, "", "x", "EPSG:4326", "EPSG:4978", "EPSG:5703", "\0", [], [0, 0], {}])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@for_all(
    st.sampled_from([{"position": (0, 0)}, {"latitude": 48, "longitude": 9}, {"log_crs": "EPSG:32632"}]),
    st.dictionaries(st.sampled_from(sorted(TerrainSettings.model_fields.keys() - {"file"})), JUNK, max_size=2),
    examples=50,
)
def test_a_wrong_setting_gives_a_rigid_pose_or_a_message(placed, given, changes):
    with unless_refused("."):
        found = place(placed.terrain, (500_000, 5_316_300, 0), **given | changes)
        assert np.isfinite(found).all() and found[:3, :3] @ found[:3, :3].T == pytest.approx(np.eye(3))


NUDGES = st.sampled_from([0, 1e-300, 1e-15, 1e-9, 0.01])


@for_all(st.lists(st.tuples(PLACES, NUDGES), min_size=1, max_size=4), st.floats(1, 5), examples=20)
def test_a_route_passes_its_places_at_eye_level_even_if_one_is_given_twice(placed, stops, step):
    places = np.array([(x / 2, y / 2 + offset) for (x, y), nudge in stops for offset in (0, nudge)])
    route = Route.through(placed, places)
    assert np.linalg.norm(route.positions[:, None, :2] - places, axis=2).min(axis=0).max() < 0.5
    eyes = np.array([camera.position for camera in route.cameras(Lens(), step, None, 0)])
    assert eyes[0, :2] == pytest.approx(places[0]) and len(eyes) == route.count(step)
    assert (np.linalg.norm(np.diff(eyes[:, :2], axis=0), axis=1) < step + 1e-6).all()
    assert eyes[:, 2] == pytest.approx(village.ground(*eyes[:, :2].T) + EYE, abs=0.6)
