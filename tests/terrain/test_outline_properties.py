"""The outline around a roof's points, wherever the roof lies and however it is turned."""

import numpy as np
import shapely
from hypothesis import strategies as st
from properties import for_all
from shapely import affinity

from splatad_ns.terrain.build.outlines import outlines

SPACINGS, SEEDS, SIDES = st.sampled_from([0.25, 1.0, 3.0]), st.integers(0, 2**32), st.floats(12, 30)
PLACES = st.tuples(st.floats(-2000, 2000), st.floats(-2000, 2000))


@for_all(SIDES, SIDES, st.booleans(), st.floats(0, 360), PLACES, SPACINGS, SEEDS)
def test_a_rectangle_or_an_l_is_found_again(length, width, is_l, turn, place, spacing, seed):
    """Lengths are in spacings."""
    true = shapely.box(0, 0, length, width).difference(shapely.box(0, 0, length / 2 * is_l, width / 2 * is_l))
    true = affinity.rotate(true, turn, origin=(0, 0))
    points = np.indices((90, 90)).reshape(2, -1).T - 45 + np.random.default_rng(seed).uniform(-0.3, 0.3, (8100, 2))
    points = points[shapely.contains_xy(true, *points.T)]
    (found,) = outlines((points + place) * spacing, spacing)
    found = shapely.transform(found, lambda xy: xy / spacing - place)
    assert found.symmetric_difference(true).area < 0.5 * true.length and len(found.exterior.coords) <= 13


@for_all(st.integers(1, 300), st.floats(0, 25), st.floats(0, 25), SPACINGS, SEEDS)
def test_any_points_give_valid_outlines_that_stay_near_them(count, length, width, spacing, seed):
    points = np.random.default_rng(seed).random((count, 2)) * (length, width) * spacing
    near = shapely.MultiPoint(points).convex_hull.buffer(5 * spacing)
    assert all(
        each.is_valid and each.geom_type == "Polygon" and near.contains(each) for each in outlines(points, spacing)
    )
