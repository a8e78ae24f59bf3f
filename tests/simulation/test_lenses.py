"""Lenses in `Simulator`, scenarios, lighting and training."""

import math
from dataclasses import replace

import numpy as np
import pytest
import yard
from lens_models import LENSES
from lighting_scores import frame_at, gbuffer_at, visibility

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.evaluation.scoring import score_image
from splatad_ns.scene.file import load_scene, save_scene
from splatad_ns.sensors import Pinhole
from splatad_ns.simulation import Directional, Scenario, SimulationError, Simulator, fisheye, pose
from splatad_ns.simulation.channels import channels
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene

FISHEYE = {"model": "fisheye", "coefficients": [0, 0, 0, 0]}


@pytest.fixture(scope="module")
def place():
    return yard.yard()


def on_ground(camera):
    """Where each pixel's ray meets the yard's ground, and the pixels that show it away from its edges."""
    rays = camera.lens.rays() @ camera.ego_from_sensor[:3, :3].T
    points = rays * (yard.GROUND / rays[..., 2:].clip(max=-1e-6))
    inside = (points[..., 0] > 5) & (points[..., 0] < yard.WALL - 2) & (np.abs(points[..., 1]) < 5)
    return points, inside & ~yard.meets_roof(np.zeros(3), rays, margin=0.8)


@pytest.mark.parametrize(
    "camera",
    [
        yard.LENS.with_lens(LENSES["barrel"].binned(6)),
        fisheye("side", pose(yaw=math.radians(80)), 600, 300, math.radians(250)),
    ],
    ids=["barrel", "fisheye"],
)
def test_depth_normals_and_shadows_are_right_through_a_lens(place, camera):
    points, shown = on_ground(camera)
    local = points @ camera.ego_from_sensor[:3, :3]
    assert camera.lens.is_radial == (local[shown, 2] < 0).any()
    depths = place.render_camera(camera, 1.0).depth
    assert np.median(np.abs(depths / camera.lens.depth(*np.moveaxis(local, -1, 0)) - 1)[shown]) < 0.03

    gbuffer, sun = gbuffer_at(place, camera, 1.0), Directional(azimuth_deg=60, elevation_deg=50)
    assert np.median(gbuffer.normals[2].numpy()[shown]) > math.cos(math.radians(3))
    assert np.median(np.abs(gbuffer.points[2].numpy()[shown] - yard.GROUND)) < 0.1
    shaded = shown & (visibility(gbuffer, sun, frame_at(place, camera, 1.0).casters()).numpy() < 0.5)
    true = shown & yard.meets_roof(points, np.array(sun.towards_light))
    assert true.sum() > 30 and (shaded & true).sum() / (shaded | true).sum() > 0.6


@pytest.mark.parametrize("lighting", [None, "dusk"])
def test_outside_the_image_circle_all_is_black_and_has_no_depth(place, lighting):
    camera = yard.LENS.with_lens(LENSES["circle"].binned(10))
    photo, seen = place.with_lighting(lighting).render_camera(camera, 1.0), camera.lens.seen()
    assert photo.rgb[~seen].max() <= 1 and not photo.depth[~seen].any() and np.median(photo.rgb[seen]) > 10
    np.testing.assert_array_equal(place.mask(camera), seen)


def camera_of(simulator, **entry):
    return channels(Scenario.of({"cameras": [{"name": "front", **entry}], "lidars": []}), simulator)[0].sensor


def test_a_scenario_keeps_a_recorded_lens_replaces_it_or_takes_it_away():
    simulator = yard.yard()
    lens = LENSES["mei"].binned(10)
    simulator.scene.recording = replace(simulator.scene.recording, cameras=(yard.LENS.with_lens(lens),))
    simulator = Simulator(simulator.scene)
    assert camera_of(simulator).lens == lens and camera_of(simulator, width=70).lens == lens.resized(70, 70)
    assert camera_of(simulator, fov_deg=90).lens == Pinhole.spanning(140, 140, math.pi / 2)
    assert camera_of(simulator, distortion=False).fx == pytest.approx(lens.pixels_per_radian)
    wide = camera_of(simulator, fov_deg=200, distortion=FISHEYE).lens
    assert wide.is_radial and wide.field_of_view[0] == pytest.approx(math.radians(200))
    with pytest.raises(SimulationError, match="give a fisheye"):
        camera_of(simulator, fov_deg=200)
    with pytest.raises(SimulationError, match=r"spans at most 190\.0°"):
        camera_of(simulator, fov_deg=200, distortion=FISHEYE | {"max_angle_deg": 95})


def test_a_lidar_has_the_rate_at_which_the_log_kept_its_sweeps(place):
    def steps(**entry):
        (channel,) = channels(Scenario.of({"cameras": [], "lidars": [{"name": "top", **entry}]}), place)
        return np.diff(channel.times)

    assert place.lidars["top"].period == 0.1
    np.testing.assert_allclose([steps(), steps(position=(0, 0, 3))], 0.2)
    np.testing.assert_allclose([steps(period=0.1), steps(model="pandar64")], 0.1)


def test_a_fisheye_trains_out_to_its_rim_and_is_stored_with_its_lens(tmp_path):
    log, config = Demo(frames=3, width=64, cameras=0, fisheye=True, beams=16, columns=180).read(), preset("small")
    config.training.densification.max_gaussians = 10_000
    scene, image = seed_scene(log, log.span, config.scene, config.training), log.images[1]
    rim = image.mask & (image.sensor.lens.rays()[..., 2] < 0.15)

    def error(scene):
        scored = score_image(scene, image)
        return float((scored.render.rgb - scored.truth).square()[rim].mean())

    before, training = error(scene), Training(scene, log, config.training, 80)
    for step in range(training.steps):
        training.step(step)
    save_scene(scene, tmp_path / "scene")
    assert error(load_scene(tmp_path / "scene")) == error(scene) < before / 4
    assert Simulator.load(tmp_path / "scene").cameras["fisheye"].lens == image.sensor.lens
