from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import binary_erosion

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import World, cast_camera, cast_lidar, cast_rays
from splatad_ns.drive.builtin.aerial import VEGETATION, scan_from_above
from splatad_ns.drive.builtin.harsh_camera import develop_harshly
from splatad_ns.drive.builtin.poses import level_pose
from splatad_ns.geometry import Trajectory, to_child, to_parent

DRIVE = Demo(harsh=True, cameras=6, width=128, height=72).drive()
FRONT = DRIVE.cameras[0]
GREY = np.full((72, 128, 3), 0.1)


def standing(x, y, z=0.0, yaw=0.0):
    return Trajectory(np.array([-1.0, 9.0]), np.stack([level_pose(x, y, z, yaw)] * 2))


def grey_card(camera, ego, time=0.0):
    """The linear values that a camera records of an even grey."""
    return (develop_harshly(GREY, DRIVE.world, camera, ego, time) / 255) ** 2.2


def points_of(view, camera, time):
    depth = np.where(np.isfinite(view.depth), view.depth, np.nan)
    return to_parent(DRIVE.ego.at(time) @ camera.ego_from_sensor, camera.lens.rays() * depth[..., None])


INDOORS = standing(40, 17)
"""Inside a building, where no sun reaches the lens."""


def test_the_harsh_log_has_its_own_name_so_that_a_run_is_not_scored_on_the_other():
    assert (Demo().read().name, Demo(harsh=True).read().name) == ("demo-0", "demo-0-harsh")


@pytest.mark.parametrize("time", [0.0, 1.0, 1.9])
def test_the_sky_is_clipped_white_and_the_street_is_not(time):
    views = [cast_camera(DRIVE.world, camera, DRIVE.ego, time) for camera in DRIVE.cameras]
    sky = np.concatenate([view.image[binary_erosion(np.isinf(view.depth), np.ones((3, 3)))] for view in views])
    street = np.concatenate([view.image[view.depth < 50] for view in views])
    assert len(sky) > 500 and (sky == 255).all()
    assert (street == 255).all(axis=1).mean() < 0.05


def test_the_front_camera_sees_trees_well_above_the_top_beam():
    counts = []
    for world in (DRIVE.world, replace(DRIVE.world, harsh=False)):
        points = points_of(cast_camera(world, FRONT, DRIVE.ego, 1.0), FRONT, 1.0).reshape(-1, 3)
        crowns = points[(np.abs(points[:, 1]) < 10) & (points[:, 2] > 8)]  # above the lamps, before the walls
        x, y, z = to_child(DRIVE.ego.at(1.0) @ DRIVE.lidar.ego_from_sensor, crowns).T
        counts.append(np.sum(np.arctan2(z, np.hypot(x, y)) > max(DRIVE.lidar.elevations) + np.radians(3)))
    assert counts[0] > 100 and counts[1] == 0


def test_the_lidar_and_the_aerial_scan_meet_the_tall_trees():
    ego = standing(-20, -3.4, 6)
    sweep = cast_lidar(DRIVE.world, DRIVE.lidar, ego, 0.0)
    returns = to_parent(ego.at(0.0) @ DRIVE.lidar.ego_from_sensor, sweep.points()[sweep.returned])
    scan = scan_from_above(0, (-40, -12), (40, 12), density=1, harsh=True)
    for points in (returns[np.abs(returns[:, 1]) < 10], scan.positions[scan.classes == VEGETATION]):
        assert np.sum(points[:, 2] > 9) > 50


def test_shadows_fall_from_the_low_sun():
    view = cast_camera(DRIVE.world, FRONT, DRIVE.ego, 0.5)
    level = view.normals[..., 2] > 0.999
    starts = points_of(view, FRONT, 0.5)[level] + (0, 0, 0.02)
    lit = np.isinf(cast_rays(DRIVE.world, starts, DRIVE.world.sun, 0.5))
    assert 0.1 < lit.mean() < 0.9 and np.mean(lit == view.sunlit[level]) > 0.95
    assert DRIVE.world.sun[2] < World(0).sun[2] / 2


def test_exposure_and_white_balance_differ_between_cameras_and_drift():
    times = np.arange(20) / 10
    rgb = np.array([[grey_card(camera, INDOORS, time)[36, 64] for time in times] for camera in DRIVE.cameras[:3]])
    stops, warmth = np.log2(rgb[..., 1]), np.log2(rgb[..., 0] / rgb[..., 2])
    assert np.ptp(stops.mean(axis=1)) > 0.7 and np.ptp(warmth.mean(axis=1)) > 0.7
    assert np.ptp(stops, axis=1).min() > 0.5 and np.ptp(warmth, axis=1).min() > 0.1
    assert np.abs(np.diff(stops)).max() < 0.15


def test_the_corners_are_darker():
    card = grey_card(FRONT, INDOORS)
    assert (card[0, 0] < 0.7 * card[36, 64]).all()


@pytest.mark.parametrize(("x", "degrees"), [(0, -15), (0, 25), (50, 25)])
def test_the_veil_lies_on_the_sun_and_the_ghost_opposite(x, degrees):
    ego = standing(x, -3.4, 20, np.radians(degrees))
    flare = grey_card(FRONT, ego) / grey_card(FRONT, INDOORS) - 1
    sun = np.array(FRONT.lens.project(*DRIVE.world.sun @ (ego.at(0.0) @ FRONT.ego_from_sensor)[:3, :3]))
    green, pink = flare[..., 1], flare[..., 0] - 1.2 * flare[..., 1]
    veil, ghost = (np.argwhere(each > 0.95 * each.max()).mean(axis=0)[::-1] + 0.5 for each in (green, pink))
    assert green.max() > 2 and pink.max() > 2
    assert veil == pytest.approx(sun, abs=1.5) and ghost == pytest.approx((128, 72) - sun, abs=1.5)


def test_there_is_no_flare_from_a_sun_that_is_behind_the_camera_or_a_building():
    for ego in (standing(0, -3.4, 20, np.pi), standing(0, 17)):
        np.testing.assert_array_equal(grey_card(FRONT, ego), grey_card(FRONT, INDOORS))


def test_the_recorded_front_images_have_the_ghost_on_the_road():
    for image in DRIVE.log().images[:20:6]:
        red, green, blue = image.load()[54:, 64:96].astype(int).transpose(2, 0, 1)
        assert np.sum((red > green + 30) & (blue > green + 20)) > 30


def test_an_edit_changes_only_the_pixels_around_the_actor_and_its_shadow():
    before, after = (cast_camera(each, FRONT, DRIVE.ego, 1.0) for each in (DRIVE.world, DRIVE.world.without("turning")))
    changed = (before.image != after.image).any(axis=2)
    assert changed[before.actors == DRIVE.world.actors.index(DRIVE.world.actor("turning"))].mean() > 0.9
    assert changed.mean() < 0.1
