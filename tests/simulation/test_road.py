import numpy as np
import pytest
from hillside import GRADIENT, grid, height, hillside, standing
from stage import stage

from splatad_ns.simulation import Road, SimulationError, Simulator


@pytest.fixture(scope="module")
def road():
    """With floaters above and below it, and an unlabelled car under which nothing was seen."""
    rng = np.random.default_rng(0)
    floaters = rng.uniform((-10, -10, 0.3), (40, 20, 3), (300, 3)) * np.where(
        np.arange(300)[:, None] < 20, (1, 1, -1), 1
    )
    extra = np.concatenate([floaters, grid(np.arange(8, 12, 0.2), np.arange(-6, -4, 0.2), (0.25, 0.8, 1.4))])
    extra[:, 2] += height(extra)
    return Road.of(hillside(extra=extra, keep=lambda xy: (np.abs(xy[:, :2] - (10, -5)) > (2.5, 1.5)).any(axis=1)))


def test_the_road_passes_under_cars_and_floaters(road):
    places = grid(np.arange(-8, 40), np.arange(-8, 20))[:, :2]
    assert np.abs(road.heights(places) - height(places)).max() < 0.05
    assert road.seen(places).all() and road.heights([10, -5]).shape == ()


def test_a_body_on_it_is_tilted_with_it(road):
    yaws = np.array([0, 1, 2.5])
    assert road.poses([20, 3], yaws) == pytest.approx(np.stack([standing(20, 3, yaw, 0) for yaw in yaws]), abs=0.02)


def test_it_goes_on_where_nothing_was_seen(road):
    assert not road.seen([90, 10]) and road.heights([90, 10]) == pytest.approx(GRADIENT * 90, abs=0.6)
    bare = Road.of(Simulator(stage([[12, 0, 5]], [1.0])))
    assert bare.heights([[0, 0], [50, 50]]) == pytest.approx(0, abs=1e-6)


def test_it_is_the_ground_of_a_trained_scene(street):
    places = grid(np.linspace(-28, -15, 14), np.linspace(-6, 3, 10))[:, :2]
    assert np.abs(Road.of(street.shift_ego(up=2)).heights(places)).max() < 0.05


@pytest.mark.parametrize("xy", [[1, 2, 3], [np.nan, 0]])
def test_a_bad_place_is_refused(road, xy):
    with pytest.raises(SimulationError, match="finite x and y"):
        road.heights(xy)
