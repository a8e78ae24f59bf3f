import numpy as np
import pytest
from hall import cast, make_lidar, pose, trajectory

from splatad_ns.drive.drops import sweep_from_points

PARKED = trajectory(lambda _: pose(), [0])


def rebuild(lidar, truth, kept, **options):
    kept = np.random.default_rng(0).permutation(np.flatnonzero(kept))
    returns = (values[kept] for values in (truth.points(), truth.times, truth.rings, truth.intensities))
    return sweep_from_points(lidar, *returns, **options)


@pytest.mark.parametrize("clockwise", [True, False])
def test_every_dropped_ray_comes_back_where_and_when_it_was_fired(clockwise):
    lidar = make_lidar(rings=6, clockwise=clockwise)
    truth = cast(lidar, PARKED, 0.0)
    kept = np.random.default_rng(1).random((6, 600)) > 0.2
    kept[1, 50:550] = kept[2, :200] = kept[3, 400:] = kept[4] = False
    kept[4, 123] = True
    sweep = rebuild(lidar, truth, kept.ravel())
    np.testing.assert_array_equal(sweep.returned, kept.ravel())
    np.testing.assert_array_equal(sweep.rings, truth.rings)
    for name in ("azimuths", "elevations", "heights", "times"):
        np.testing.assert_allclose(getattr(sweep, name), getattr(truth, name), atol=1e-5, err_msg=name)
    np.testing.assert_allclose(sweep.ranges, truth.ranges * kept.ravel(), atol=1e-4)
    np.testing.assert_allclose(sweep.intensities, truth.intensities * kept.ravel())


@pytest.mark.parametrize("silent", [[0], [0, 1, 2]])
def test_a_ring_without_returns_is_dropped_all_round(silent):
    lidar = make_lidar(rings=3)
    truth = cast(lidar, PARKED, 0.0)
    sweep = rebuild(lidar, truth, ~np.isin(truth.rings, silent))
    np.testing.assert_array_equal(sweep.returned, ~np.isin(truth.rings, silent))
    np.testing.assert_allclose(np.diff(np.sort(sweep.azimuths[:600])), lidar.azimuth_step, atol=1e-5)


def test_a_coarse_encoder_invents_no_drops():
    lidar = make_lidar(rings=1, columns=2151)
    azimuths = np.radians(np.round((180 - (np.arange(2151) + 0.5) * 360 / 2151) / 0.09) * 0.09)
    points = 10 * np.stack([np.cos(azimuths), np.sin(azimuths), np.zeros(2151)], axis=1)
    sweep = sweep_from_points(lidar, points, azimuths / lidar.spin_rate, np.zeros(2151, int), np.ones(2151))
    assert len(sweep.ranges) == 2151
    assert sweep.returned.all()


def test_returns_from_the_vehicle_are_neither_returns_nor_drops():
    lidar = make_lidar(rings=4)
    truth = cast(lidar, PARKED, 0.0)
    truth.ranges[700:750] = 0.8
    sweep = rebuild(lidar, truth, truth.returned, ego_extent=(2, 1.6, 2))
    assert len(sweep.ranges) == len(truth.ranges) - 50
    assert sweep.ranges.min() > 2
