"""Labels and coverage, on hand-placed Gaussians and against the built-in drive's ray casts."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hall import pose as hall_pose
from hall import trajectory
from label_scores import LabelScores, coverage_and_psnr
from scipy.stats import spearmanr
from scored_edits import edits
from stage import CAMERA, actor, stage
from yard import discs

from splatad_ns.drive.log import Track
from splatad_ns.render.frame import Scan
from splatad_ns.simulation import SimulationError, Simulator, fisheye, pose
from splatad_ns.simulation.labels.instances import FIRST_ACTOR, OTHER, ROAD, SKY

GROUND, SPEED = -2.0, 3.0


def lot(ego_speed=0.0):
    """Level ground, the 2 m wide back of a car that crosses 10 m ahead, and that of one which is parked 15 m ahead."""
    back = discs((0, -1, -0.5), (0, 1, 0.75))
    parts = [discs((3, -6, GROUND), (18, 6, GROUND)), (back[0] + (15, -3, -1), back[1]), back]
    means, scales = (np.vstack(each) for each in zip(*parts, strict=True))
    crossing = actor(lambda time: hall_pose((10, SPEED * (time - 1), -1)))
    ego = trajectory(lambda time: hall_pose((ego_speed * (time - 1), 0, 0)), [-1, 3])
    scene = stage(means, scales, [0] * (len(means) - len(back[0])) + [1] * len(back[0]), ego, [crossing])
    parked = Track("p", "van", (1.0, 2.0, 1.5), trajectory(lambda time: hall_pose((15, -3, -1)), [-1, 3]))
    scene.recording = replace(scene.recording, parked=(parked,))
    return Simulator(scene)


@pytest.fixture(scope="module")
def still():
    return lot()


def boxes(simulator, time=1.0):
    return {box.actor: box for box in simulator.label_camera("front", time).boxes}


def test_each_pixel_has_the_instance_of_what_it_shows(still):
    instances = still.label_camera("front", 1.0).instances
    assert dict(still.instances) == {"7": FIRST_ACTOR, "p": FIRST_ACTOR + 1}
    assert instances[[5, 38, 37, 55, 39], [48, 48, 64, 48, 2]].tolist() == [
        SKY,
        FIRST_ACTOR,
        FIRST_ACTOR + 1,
        ROAD,
        OTHER,
    ]


def test_a_box_is_tight_and_tells_how_much_is_hidden(still):
    car, van = boxes(still).values()
    assert (car.label, van.label, car.visible_share, van.visible_share) == ("car", "van", 1, pytest.approx(1, abs=0.1))
    np.testing.assert_allclose([car.left, car.top, car.width, car.height], [40, 34, 16, 10], atol=2)
    assert boxes(still, 0.65)["p"].visible_share == pytest.approx(0.45, abs=0.2)


def test_labels_follow_every_edit_and_keep_their_numbers(still):
    edited = still.clone_actor("7", "twin").move_actor("twin", left=3).remove_actor("7").move_actor("p", up=2)
    found, before = boxes(edited), boxes(still)
    assert {name: box.instance for name, box in found.items()} == {"p": FIRST_ACTOR + 1, "twin": FIRST_ACTOR + 2}
    assert found["twin"].left - before["7"].left == pytest.approx(-3 * 8, abs=1)
    assert found["p"].top - before["p"].top == pytest.approx(-2 * 80 / 15, abs=1)
    assert boxes(still.remove_actor("p")).keys() == {"7"}
    assert boxes(pickle.loads(pickle.dumps(edited))) == found
    assert boxes(still.remove_actor("7").clone_actor("7", "guest", source=lot()))["guest"].pixels == before["7"].pixels


def test_each_ray_has_the_instance_of_what_it_meets(still):
    edited, lidar = still.move_actor("7", forward=-4, up=1), replace(still.lidars["top"], ego_from_sensor=np.eye(4))
    scan, instances = Scan.of(lidar, edited.viewpoint(lidar, 1.0)), edited.label_lidar(lidar, 1.0).instances
    ranges = edited.scene.render_lidar(scan.rays, scan.viewpoint, state=edited.state_at(1.0)).ranges.detach().numpy()
    x, _, z = replace(scan.fired, ranges=ranges).points().T
    on_car, on_ground = (np.abs(x - 6) < 0.2) & (z > -0.7), (np.abs(z - GROUND) < 0.05) & (x < 14)
    for rays, instance in ((on_car, FIRST_ACTOR), (on_ground, ROAD), (ranges == 0, SKY)):
        assert rays.sum() > 5 and (instances[rays] == instance).all()


def test_flow_is_that_of_the_actor_and_of_the_vehicle(still):
    flow = still.label_camera("front", 1.0, interval=0.2).flow
    np.testing.assert_allclose(flow[38, 48], [-0.2 * SPEED * 8, 0], atol=0.02)
    np.testing.assert_allclose(flow[[5, 55], 48], 0, atol=1e-3)
    assert np.isnan(flow[39, 2]).all()

    # The van is 15 m ahead, and 14 m a tenth of a second later.
    expected = (np.array([64.5, 37.5]) - [48, 32]) / 14
    np.testing.assert_allclose(lot(10.0).label_camera("front", 1.0).flow[37, 64], expected, atol=0.02)
    given = still.label_camera("front", 1.0, pose=np.eye(4), velocity=(10, 0, 0))
    np.testing.assert_allclose(given.flow[37, 64], expected, atol=0.02)
    turning = still.label_camera("front", 1.0, angular_velocity=(0, 0, 0.5)).flow
    assert turning[5, 48, 0] == pytest.approx(80 * 0.05, abs=0.02)


def test_an_actor_is_known_only_from_the_sides_that_were_seen(still):
    assert still.sides_seen("7") == ("left", "back", "right") and still.sides_seen("p") == ("back",)
    for name in ("7", "p"):
        for turn, least, most in ((0, 0.9, 1), (math.pi, 0, 0.15)):
            labels = (
                still.clone_actor(name, "copy")
                .remove_actor(name)
                .move_actor("copy", yaw=turn)
                .label_camera("front", 1.0)
            )
            assert least <= np.median(labels.coverage[labels.instances == FIRST_ACTOR + 2]) <= most
    with pytest.raises(SimulationError, match="camera, lidar"):
        still.sides_seen("7", "radar")


def test_coverage_falls_with_a_nearer_view_and_is_0_where_no_camera_looked(still):
    near = still.label_camera("front", 1.0, pose=pose(11.25, -2.25, -0.75))
    assert np.median(near.coverage[near.instances == FIRST_ACTOR + 1]) == pytest.approx(0.5, abs=0.06)
    assert still.coverage("front", 1.0) > 0.9 and still.coverage("front", 1.0, pose(yaw=math.pi)) == 0
    large, close = CAMERA.with_lens(CAMERA.lens.resized(960, 640)), pose(13.5, -2.7, -0.9)
    for where in (None, close):
        assert still.coverage(large, 1.0, where) == pytest.approx(still.coverage("front", 1.0, where), abs=0.03)


def test_labels_agree_with_the_built_in_drives_ray_casts_after_edits_too(street, small_run):
    for edit in list(edits(street, small_run[1]))[:4]:
        (scores := LabelScores()).add(edit.simulator, edit.truth, 0.5)
        found = scores.summary()
        assert found["mean IoU"] > 0.85 and found["sky IoU"] > 0.6 and found["road IoU"] > 0.7, (edit.name, found)
        assert found["right points"] > 0.98 and found["on actors"] > 0.8 and found["flow error"] < 0.2, (
            edit.name,
            found,
        )


def test_coverage_predicts_the_error_off_the_path(street, small_run):
    frames = coverage_and_psnr(street, small_run[1], [(-metres, 0) for metres in (0, 1, 2, 4, 7, 11, 15)], [0.5])
    assert spearmanr(frames).statistic > 0.8
    assert street.coverage("top", 0.5) > 0.85 and street.shift_ego(left=50).coverage("top", 0.5) < 0.3


def test_a_fisheyes_labels_reach_behind_it(still):
    camera = fisheye("wide", pose(yaw=math.radians(100)), 120, 120, math.radians(240))
    labels = still.label_camera(camera, 1.0)
    column, row, _ = camera.project((np.linalg.inv(camera.ego_from_sensor) @ [10, 0, -0.9, 1])[None, :3])
    assert labels.instances[int(row[0]), int(column[0])] == FIRST_ACTOR
    assert labels.flow[int(row[0]), int(column[0]), 0] == pytest.approx(-0.1 * SPEED / 10 * camera.fx, abs=0.1)
