"""A camera whose images are taken later than they are stamped."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hall import pose as hall_pose
from hall import trajectory
from PIL import Image
from stage import CAMERA, actor, blob, stage

from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.drive.log import ImageCapture
from splatad_ns.evaluation.scoring import score_image
from splatad_ns.simulation import Lighting, Point, Scenario, Simulator
from splatad_ns.simulation.recorder import record

DELAY = 0.06


@pytest.fixture
def simulator():
    """A car crosses to the left at 10 m/s, and the vehicle drifts to the right: 7 pixels in the delay."""
    ego = trajectory(lambda time: hall_pose((0, 5 - 5 * time, 0)), [-1, 3])
    car = actor(lambda time: hall_pose((10, 10 * time - 10, 0), yaw=math.pi / 2))
    scene = stage([[0, 0, 0]], 0.2, [1], ego, [car])
    scene.rig.delays.data[0] = DELAY
    return Simulator(scene)


def column(photo):
    return blob(torch.tensor(photo.alpha))[0][0]


def test_a_recorded_frame_is_what_is_scored(simulator):
    photo = simulator.render_camera("front", 1.0)
    scored = score_image(simulator.scene, ImageCapture(CAMERA, 5, 1.0, photo.rgb.copy)).render
    assert np.abs(255 * scored.rgb.numpy() - photo.rgb).max() < 0.51
    assert (photo.time, column(photo)) == pytest.approx((1 + DELAY, 48 - 8 * 15 * DELAY), abs=0.05)


def test_a_new_camera_or_a_given_pose_has_no_delay(simulator):
    new = replace(CAMERA, name="new")
    for photo in (simulator.render_camera(new, 1.0), simulator.render_camera("front", 1.0, simulator.ego.at(1.0))):
        assert (photo.time, column(photo)) == pytest.approx((1, 48), abs=0.01)
    assert simulator.render_camera(new, 1.0, like="front").time == pytest.approx(1 + DELAY)


def test_lights_are_where_they_are_when_the_image_is_taken(simulator):
    lamp = Point(position=(0, 2, 0), fixed_to="7", intensity=20)
    lit = simulator.with_lighting(Lighting(recorded=0, lights=[lamp]))
    delayed, prompt = lit.render_camera("front", 1.0), lit.render_camera(replace(CAMERA, name="new"), 1 + DELAY)
    assert delayed.rgb.max() > 50 and np.abs(delayed.rgb.astype(int) - prompt.rgb).max() <= 1
    assert lit.render_camera("front", 2.0).time == pytest.approx(2 + DELAY)


def test_a_written_box_lands_on_its_image(simulator, tmp_path):
    record(simulator, Scenario.of({"start": 1, "end": 1, "lidars": []}), tmp_path)
    log = read_drive(tmp_path / "drive.json")
    (image,), (car,) = log.images, log.tracks
    assert image.time == pytest.approx(1 + DELAY)
    assert np.array_equal(image.load(), simulator.render_camera("front", 1.0).rgb)
    x, _, z, _ = np.linalg.solve(log.world_from_sensor(image), car.trajectory.at(image.time)[:, 3])
    depth = np.array(Image.open(tmp_path / "depth_front/000000.png"))
    shown = blob(torch.tensor((depth > 0) & (depth < 11 * 256)).float())[0][0]
    assert image.sensor.fx * x / z + image.sensor.cx == pytest.approx(shown, abs=0.3)
