from dataclasses import replace

import numpy as np
import pytest
from own_rig import street

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.builtin import cast_camera
from splatad_ns.drive.check.overlays import ACTOR, MASKED, overlay, project
from splatad_ns.geometry import to_parent


@pytest.mark.parametrize("direction", ["top_to_bottom", "bottom_to_top", "left_to_right", "right_to_left"])
def test_a_point_is_projected_to_the_pixel_whose_line_saw_it(direction):
    log = street(speed=30)
    camera = replace(log.cameras[1], readout_direction=direction)
    image, pixels = replace(log.images[5], sensor=camera), np.array([[3.5, 2.5], [40.5, 25.5]])
    shares = (pixels / [48, 28] - 0.5)[:, int("top" in direction)] * (1 if direction[0] in "tl" else -1)
    rays = np.column_stack([(pixels - [camera.cx, camera.cy]) / camera.fx, [1, 1]])
    points = to_parent(log.ego.at(image.time + 0.03 * shares) @ camera.ego_from_sensor, 8 * rays)
    np.testing.assert_allclose(project(points, image, log)[:, :2], pixels, atol=0.02)


def test_an_actor_s_box_is_drawn_around_its_pixels():
    drive = Demo(width=200, height=112, cameras=1).drive()
    log, car = drive.log(), drive.world.actors[0]
    without = replace(drive.world, actors=drive.world.actors[1:])
    seen, unseen = (cast_camera(world, log.cameras[0], log.ego, 0.0).depth for world in (drive.world, without))
    drawn = np.array(overlay(log.images[0], [], replace(log, tracks=(car.track,)), [car.track]))
    (rows, columns), (box_rows, box_columns) = (seen != unseen).nonzero(), (drawn == ACTOR).all(axis=2).nonzero()
    expected = np.array([columns.min(), columns.max() + 1, rows.max() + 1])
    np.testing.assert_allclose(np.array([box_columns.min(), box_columns.max(), box_rows.max()]) / 6, expected, atol=2)


def test_the_mask_is_tinted_and_outlined_and_the_rest_is_untouched():
    log = street()
    image = replace(log.images[0], mask=np.indices((28, 48))[0] < 20)
    plain, drawn = (np.array(overlay(each, [], replace(log, tracks=()), [])) for each in (log.images[0], image))
    assert (drawn[:500] == plain[:500]).all() and (drawn[500:503] == MASKED).all()
    np.testing.assert_allclose(drawn[503:], 0.6 * plain[503:] + 0.4 * np.array(MASKED), atol=1)
