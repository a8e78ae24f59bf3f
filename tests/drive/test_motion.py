import numpy as np
from hall import cast, distance_to_walls, make_lidar, pose, trajectory

from splatad_ns.drive.motion import compensate, uncompensate

SWERVING = trajectory(lambda t: pose((30 * (t - 500), 0, 0), yaw=0.8 * (t - 500), roll=0.2 * (t - 500)), [499.9, 500.1])


def test_compensated_points_lie_on_the_walls_while_the_vehicle_swerves():
    lidar = make_lidar(rings=8)
    sweep = cast(lidar, SWERVING, 500.0)
    assert distance_to_walls(compensate(sweep, lidar, SWERVING, 500.0)).max() < 1e-4
    frozen = trajectory(SWERVING.at, [500.0])
    assert distance_to_walls(compensate(sweep, lidar, frozen, 500.0)).max() > 1


def test_undoing_compensation_gives_the_measured_points():
    lidar = make_lidar(rings=8)
    sweep = cast(lidar, SWERVING, 500.0)
    world = compensate(sweep, lidar, SWERVING, 500.0)
    points = uncompensate(world, 500.0 + sweep.times.astype(float), lidar, SWERVING)
    np.testing.assert_allclose(points, sweep.points(), atol=1e-9)
