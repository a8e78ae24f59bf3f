"""Where a drive is put in the village, and how its lidar corrects that."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from pyproj import Geod, Transformer

from splatad_ns.dataparsers.kitti_rig import oxts_positions
from splatad_ns.drive.log import Origin
from splatad_ns.errors import TerrainError
from splatad_ns.geometry import to_child
from splatad_ns.simulation import pose
from splatad_ns.terrain.georeference.alignment import align
from splatad_ns.terrain.georeference.placement import terrain_from_world
from splatad_ns.terrain.georeference.settings import checked
from splatad_ns.terrain.map_frame import MapFrame
from terrain import village

START, ROAD = (-12.0, 2.0), np.array([[0.0, 0, -0.9]])
LONGITUDE, LATITUDE = Transformer.from_crs(village.TRUE_METRES, "EPSG:4326", always_xy=True).transform(*START)


def kitti_origin(longitude, latitude):
    return Origin(0, tuple(oxts_positions(np.array([[latitude, longitude, 160.0]]))[0]))


def place(terrain, origin=None, **settings):
    return terrain_from_world(terrain, checked({"file": "town", **settings}), origin or Origin(), ROAD)


def test_every_way_of_giving_the_place_agrees(placed):
    expected = pose(*START, village.ground(*START) + 0.9)
    in_utm = Transformer.from_crs(village.TRUE_METRES, "EPSG:32632").transform(*START)
    local = replace(placed.terrain, frame=MapFrame(None, (700.0, 50.0)))
    for found in (
        place(placed.terrain, position=START),
        place(placed.terrain, latitude=LATITUDE, longitude=LONGITUDE),
        place(placed.terrain, Origin(0, (*in_utm, 0)), log_crs="EPSG:32632"),
        place(placed.terrain, kitti_origin(LONGITUDE, LATITUDE)),
        place(local, Origin(0, (688, 52, 0))),
    ):
        assert found == pytest.approx(expected, abs=0.03)
    assert place(placed.terrain, position=START, height=7, yaw_deg=90) == pytest.approx(pose(*START, 7, math.pi / 2))


def test_a_log_in_another_zone_is_turned_by_its_grids_convergence(placed):
    zone = Transformer.from_crs("EPSG:32633", "EPSG:4326", always_xy=True)
    x, y = zone.transform(LONGITUDE, LATITUDE, direction="INVERSE")
    bearing = Geod(ellps="WGS84").inv(LONGITUDE, LATITUDE, *zone.transform(x + 10, y))[0]
    found = place(placed.terrain, Origin(0, (x, y, 0)), log_crs="EPSG:32633")
    assert (
        math.degrees(math.atan2(found[1, 0], found[0, 0])) == pytest.approx(90 - bearing, abs=0.01) and 90 - bearing > 4
    )


@pytest.mark.parametrize("middle", [(-122.4, 37.8), (151.2, -33.9), (18.1, 59.3), (12.6, 55.7)])
def test_kittis_coordinates_are_read_on_both_sides_of_their_fold(middle, placed):
    frame = MapFrame(f"+proj=tmerc +lon_0={middle[0]} +lat_0={middle[1]} +datum=WGS84", middle)
    assert place(replace(placed.terrain, frame=frame), kitti_origin(*middle))[:2, 3] == pytest.approx((0, 0), abs=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "outside town: its log gives no place in it"),
        ({"position": (300, 400)}, "starts 500 m from its middle"),
        ({"latitude": LONGITUDE, "longitude": LATITUDE}, "outside town"),
        ({"latitude": 0, "longitude": 99}, "outside town"),
        ({"latitude": 48}, "both latitude and longitude"),
        ({"position": (0, 0), "log_crs": "EPSG:32632"}, "only one of"),
        ({"log_crs": "EPSG:4326"}, "true metres"),
        ({"log_crs": "moon"}, "no known projection"),
        ({"yaw": 3}, "yaw_deg"),
    ],
    ids=str,
)
def test_a_place_that_cannot_be_right_is_named(settings, message, placed):
    with pytest.raises(TerrainError, match=message):
        place(placed.terrain, **settings)


def street_returns(walls=True):
    """What a lidar on the road would meet of the true village, with clutter that the scan lacks."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform((-28, -8), (28, 6), (3000, 2)).T
    parts = [np.column_stack([x, y, village.ground(x, y)]), rng.uniform((-9, -7, 100), (-3, -4, 104), (300, 3))]
    corners = (
        village.HOUSE
        + np.array([(-6.7, 4.2), (-6.7, -4.2), (6.7, -4.2), (6.7, 4.2)]) @ pose(yaw=village.HOUSE_YAW)[:2, :2].T
    )
    for line in (corners, np.array([(6, 14), (6, 7), (24, 7), (24, 21)])) if walls else ():
        for start, end in itertools.pairwise(line):
            parts.append(np.column_stack([start + rng.random((300, 1)) * (end - start), rng.uniform(101, 105, 300)]))
    return np.vstack(parts)


TRUE = pose(5, -1, 100, yaw=0.7)


@pytest.mark.parametrize("error", [pose(), pose(3, -2.5, 0.8, 0.05), pose(-5, 4, -1, -0.08, 0.01, -0.01)])
def test_the_lidar_corrects_metres_and_degrees(error, placed):
    found = align(placed.terrain, TRUE @ error, to_child(TRUE, street_returns()))
    assert np.abs(found.terrain_from_world - TRUE)[:3, 3].max() < 0.25
    assert np.abs(found.terrain_from_world - TRUE)[:3, :3].max() < math.radians(0.6)
    assert found.fitness > 0.85


def test_ground_alone_gives_no_fitness_where_the_walls_are_others(placed):
    returns = street_returns()
    returns[3300:, 1] -= 25
    assert align(placed.terrain, TRUE, to_child(TRUE, returns)).fitness < 0.1


def test_what_the_lidar_cannot_tell_stays_as_given(placed):
    guess, returns = TRUE @ pose(0.5, 0.5, 1), to_child(TRUE, street_returns(walls=False))
    found = align(placed.terrain, guess, returns).terrain_from_world
    assert abs(found[2, 3] - TRUE[2, 3]) < 0.06 and np.linalg.norm((found - guess)[:2, 3]) < 0.8
    assert align(placed.terrain, guess, returns[:0]).fitness is None
    unrefined = align(placed.terrain, guess, returns, refine=False)
    assert np.array_equal(unrefined.terrain_from_world, guess) and unrefined.fitness < 0.05
