from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import convolve1d

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import SUN, World, cast_camera, cast_rays
from splatad_ns.drive.builtin.camera import LENS_BLUR
from splatad_ns.drive.builtin.models import Part, boxed_actor
from splatad_ns.drive.builtin.poses import level_pose
from splatad_ns.drive.builtin.shapes import Kind, Shape, tabulate
from splatad_ns.geometry import Trajectory

DRIVE = Demo(width=96, height=54).drive()
FRONT = replace(DRIVE.cameras[0], readout_time=0.0)


def moving(velocity, start=(0.0, 0.0, 500.0)):
    times = np.array([-1.0, 1.0])
    return Trajectory(times, level_pose(*(np.array(start) + times[:, None] * velocity).T))


def points_seen(camera, world_from_ego, view):
    y, x = np.indices(view.depth.shape) + 0.5
    rays = np.stack([(x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy, np.ones_like(x)], -1)
    pose, solid = world_from_ego @ camera.ego_from_sensor, np.isfinite(view.depth)
    return (rays[solid] * view.depth[solid, None]) @ pose[:3, :3].T + pose[:3, 3], solid


@pytest.mark.parametrize("mover", ["ego", "actor"])
@pytest.mark.parametrize(
    ("readout", "sign"), [("top_to_bottom", 1), ("bottom_to_top", -1), ("left_to_right", 1), ("right_to_left", -1)]
)
def test_rolling_shutter_skews_a_bar_by_the_predicted_amount(mover, readout, sign):
    camera = replace(DRIVE.cameras[0], readout_direction=readout)
    by_rows, speed, depth = "top" in readout, 30.0, 4.0
    # The bar lies across the lines of the sensor and moves along them: to the right, or down.
    half, velocity = ((0.001, 0.3, 9), (0, -speed, 0)) if by_rows else ((0.001, 9, 0.3), (0, 0, -speed))
    bar = Shape(Kind.BOX, tuple(camera.ego_from_sensor[:3, 3] + (depth, 0, 0)), half, (1, 1, 1))
    velocity = np.array(velocity)
    ego, path = (moving(-velocity), moving(0)) if mover == "ego" else (moving(0), moving(velocity))
    view = cast_camera(World(0, (boxed_actor("bar", "bar", (Part(tabulate([bar])),), path),)), camera, ego, 0.0)

    mask = view.actors == 0 if by_rows else view.actors.T == 0
    lines, length = mask.shape
    centres = mask @ (np.arange(length) + 0.5) / mask.sum(1) - length / 2
    expected = sign * camera.fx * speed / depth * camera.readout_time * ((np.arange(lines) + 0.5) / lines - 0.5)
    assert np.ptp(expected) > 14
    assert centres == pytest.approx(expected, abs=0.51)


def test_an_image_is_close_to_a_finer_one_averaged_down():
    scale = 4
    fine = replace(
        FRONT, **{name: getattr(FRONT, name) * scale for name in ("width", "height", "fx", "fy", "cx", "cy")}
    )
    coarse, detailed = ((cast_camera(DRIVE.world, each, DRIVE.ego, 1.0).image / 255) for each in (FRONT, fine))
    averaged = (detailed**2.2).reshape(FRONT.height, scale, FRONT.width, scale, 3).mean((1, 3))
    one_ray = detailed[2::scale, 2::scale] ** 2.2
    for axis in (0, 1):
        averaged, one_ray = (convolve1d(each, LENS_BLUR, axis, mode="nearest") for each in (averaged, one_ray))
    error, aliased = (np.mean((image - averaged ** (1 / 2.2)) ** 2) for image in (coarse, one_ray ** (1 / 2.2)))
    assert -10 * np.log10(error) > 35
    assert error < aliased / 5


def test_off_the_path_the_road_has_the_depth_and_normal_of_a_plane():
    # Far down the street too, where float32 in the world's frame would be good to a centimetre at best.
    pose = level_pose(160_030.0, 0.5, 0.8, 0.2)
    view = cast_camera(World(0), FRONT, Trajectory(np.zeros(1), pose[None]), 123.0)
    below = (np.arange(FRONT.height)[-6:, None] + 0.5 - FRONT.cy) / FRONT.fy
    road = np.s_[-6:, 44:70]
    assert np.abs(view.depth[road] - (0.8 + FRONT.ego_from_sensor[2, 3]) / below).max() < 1e-4
    assert np.abs(view.normals[road] - (0, 0, 1)).max() < 1e-5


def test_points_seen_from_another_lane_lie_on_the_same_surfaces():
    shifted = Trajectory(DRIVE.ego.times, DRIVE.ego.world_from_body @ level_pose(0, 2, 0))
    view = cast_camera(DRIVE.world, FRONT, shifted, 1.0)
    points, solid = points_seen(FRONT, shifted.at(1.0), view)
    normals = view.normals[solid]
    gaps = cast_rays(DRIVE.world, points + 0.01 * normals, -normals, 1.0)
    assert np.mean(np.abs(gaps - 0.01) < 1e-3) > 0.99


def test_shadows_are_where_the_sun_is_hidden():
    view = cast_camera(DRIVE.world, FRONT, DRIVE.ego, 0.5)
    points, solid = points_seen(FRONT, DRIVE.ego.at(0.5), view)
    level = view.normals[solid][:, 2] > 0.99
    hidden = np.isfinite(cast_rays(DRIVE.world, points[level] + (0, 0, 0.005), SUN, 0.5))
    brightness = view.image[solid][level].mean(-1)
    assert 0.02 < hidden.mean() < 0.7
    assert np.mean(hidden != view.sunlit[solid][level]) > 0.99
    assert np.median(brightness[hidden]) < 0.8 * np.median(brightness[~hidden])


def test_removing_or_turning_an_actor_changes_only_its_surroundings():
    world = DRIVE.world
    car = world.actor("turning")
    before = cast_camera(world, FRONT, DRIVE.ego, 1.0)
    on_car = before.actors == world.actors.index(car)
    removed = cast_camera(world.without("turning"), FRONT, DRIVE.ego, 1.0)
    turned = cast_camera(world.with_actor(car.moved(yaw=np.radians(30))), FRONT, DRIVE.ego, 1.0)
    assert on_car.sum() > 50
    assert (removed.depth[on_car] > before.depth[on_car]).all()
    np.testing.assert_array_equal(removed.depth[~on_car], before.depth[~on_car])
    assert (turned.depth[on_car] != before.depth[on_car]).mean() > 0.9
    np.testing.assert_array_equal(turned.image[:15], before.image[:15])
    with pytest.raises(KeyError, match=r"no actor 'van'.*turning"):
        world.without("van")


def test_cameras_differ_in_exposure():
    means = [
        cast_camera(DRIVE.world, replace(FRONT, name=name), DRIVE.ego, 0.0).image.mean()
        for name in ("front_right", "front", "front_left")
    ]
    assert np.diff(means).min() > 2
