from dataclasses import replace

import numpy as np
import pytest

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import cast_camera, cast_lidar, cast_rays
from splatad_ns.drive.builtin.lidar import RANGE_NOISE

DRIVE = Demo(speed=30.0).drive()
TIME = 1.4


def transform(poses, points):
    return np.einsum("...ij,...j->...i", poses[..., :3, :3], points) + poses[..., :3, 3]


def compensated(sweep, times):
    return transform(DRIVE.ego.at(times) @ DRIVE.lidar.ego_from_sensor, sweep.points())


@pytest.fixture(scope="module")
def sweep():
    return cast_lidar(DRIVE.world, DRIVE.lidar, DRIVE.ego, TIME)


@pytest.mark.parametrize("clockwise", [True, False])
def test_every_ray_is_kept_with_its_ring_and_time(clockwise):
    lidar = replace(Demo(beams=8, columns=120).drive().lidar, clockwise=clockwise)
    sweep = cast_lidar(DRIVE.world, lidar, DRIVE.ego, TIME)
    assert np.bincount(sweep.rings).tolist() == [120] * 8
    assert sweep.elevations == pytest.approx(np.array(lidar.elevations)[sweep.rings])
    assert sweep.heights == pytest.approx(np.array(lidar.heights)[sweep.rings])
    assert 0 < np.abs(sweep.azimuths - lidar.spin_rate * sweep.times).max() < lidar.azimuth_step / 2
    assert np.ptp(sweep.times) == pytest.approx(lidar.period * 119 / 120)
    assert 0.6 < sweep.returned.mean() < 0.95
    assert (sweep.intensities[~sweep.returned] == 0).all()
    assert 0 < sweep.intensities[sweep.returned].min() < 0.2 < 0.5 < sweep.intensities.max() <= 1


def test_points_lie_on_the_street_only_after_compensation(sweep):
    street = replace(DRIVE.world, actors=())
    sweep = cast_lidar(street, DRIVE.lidar, DRIVE.ego, TIME)

    def share_on_surfaces(times):
        poses = DRIVE.ego.at(times) @ DRIVE.lidar.ego_from_sensor
        origins = transform(poses, sweep.heights[:, None] * (0, 0, 1))[sweep.returned]
        ranges = cast_rays(street, origins, compensated(sweep, times)[sweep.returned] - origins, TIME)
        return np.mean(np.abs(ranges - sweep.ranges[sweep.returned]) < 4 * RANGE_NOISE)

    assert share_on_surfaces(TIME + sweep.times) > 0.999
    assert share_on_surfaces(TIME) < 0.6


def test_the_lowest_ring_meets_the_road_at_height_zero(sweep):
    ahead = (sweep.rings == 0) & (np.abs(sweep.azimuths) < 0.2)
    assert np.abs(compensated(sweep, TIME + sweep.times)[ahead, 2]).max() < 2 * RANGE_NOISE


@pytest.mark.parametrize("name", ["turning", "overtaking-0", "walker-0"])
def test_an_actors_points_are_inside_its_box_at_their_own_times(sweep, name):
    track = DRIVE.world.actor(name).track
    without = cast_lidar(DRIVE.world.without(name), DRIVE.lidar, DRIVE.ego, TIME)
    on_actor = sweep.returned & (sweep.ranges != without.ranges)
    times = TIME + sweep.times
    in_box = transform(np.linalg.inv(track.trajectory.at(times[on_actor])), compensated(sweep, times)[on_actor])
    assert on_actor.sum() > 20
    assert (np.abs(in_box) <= np.array(track.size) / 2).all()


def test_some_near_rays_are_lost_to_glass(sweep):
    poses = DRIVE.ego.at(TIME + sweep.times) @ DRIVE.lidar.ego_from_sensor
    origins = transform(poses, sweep.heights[:, None] * (0, 0, 1))
    ends = transform(poses, replace(sweep, ranges=np.ones_like(sweep.ranges)).points())
    near = cast_rays(DRIVE.world, origins, ends - origins, TIME) < 15
    assert 0.02 < np.mean(~sweep.returned[near]) < 0.2


def test_camera_depth_agrees_with_the_lidar(sweep):
    camera = replace(DRIVE.cameras[2], readout_time=0.0)
    view = cast_camera(DRIVE.world, camera, DRIVE.ego, TIME)
    camera_from_world = np.linalg.inv(DRIVE.ego.at(TIME) @ camera.ego_from_sensor)
    x, y, z = transform(camera_from_world, compensated(sweep, TIME + sweep.times)[sweep.returned]).T
    u, v = camera.fx * x / z + camera.cx, camera.fy * y / z + camera.cy
    seen = (z > 0) & (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height)
    errors = view.depth[v[seen].astype(int), u[seen].astype(int)] / z[seen] - 1
    assert seen.sum() > 2000
    assert np.median(np.abs(errors)) < 0.005
    assert abs(np.median(errors)) < 0.001
