"""`splatad render` gives what the sensors recorded, with labels, and says what it does not trust."""

import csv
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO

from splatad_ns.cli.terminal import CommandError
from splatad_ns.dataparsers.demo import Demo
from splatad_ns.drive.parser import recognise
from splatad_ns.drive.selection import crop, downscale
from splatad_ns.formats.point_clouds import read_cloud
from splatad_ns.scene.file import SceneFileError, pack, save_scene, unpack
from splatad_ns.sensors import Distortion
from splatad_ns.simulation import Scenario, SimulationError, Simulator, pose
from splatad_ns.simulation.channels import channels
from splatad_ns.simulation.labels.instances import VEHICLE
from splatad_ns.training.presets import preset
from splatad_ns.training.training import seed_scene

RED, BONNET, CUT = (200, 20, 20), np.s_[40:, :30], np.s_[48:]


@pytest.fixture(scope="module")
def recorded():
    """A distorted camera of 101×60 pixels with a red bonnet in it. Its lowest rows are red too."""
    drive = Demo(frames=5, width=101, height=60, cameras=1, beams=16, columns=180).drive()
    log = replace(
        drive, cameras=(replace(drive.cameras[0], distortion=Distortion("pinhole", (-0.1, 0.02, 0, 0))),)
    ).log()
    mask, images = np.ones((60, 101), bool), []
    mask[BONNET] = False
    for image in log.images:
        pixels = image.load()
        pixels[BONNET] = pixels[CUT] = RED
        images.append(replace(image, load=pixels.copy, mask=mask))
    return replace(log, images=tuple(images))


@pytest.fixture(scope="module")
def shrunk(recorded, tmp_path_factory):
    """A scene that was seeded from those images without their lowest rows, and at half their size."""
    log, config = downscale(crop(recorded, {"front": 12}), 2), preset("small")
    config.training.densification.max_gaussians = 8000
    save_scene(
        seed_scene(log, log.span, config.scene, config.training), path := tmp_path_factory.mktemp("run") / "scene"
    )
    return path


def test_a_render_has_the_recorded_lens_size_times_and_body(splatad, shrunk, recorded):
    said = splatad("render", shrunk, "--output", "out")
    assert "trained on smaller images" in said and "front at 101×60 from 50×24" in said
    log = recognise(Path("out")).read()
    assert log.cameras[0].lens == recorded.cameras[0].lens and log.cameras[0].readout_time == 0.03
    np.testing.assert_allclose([each.time for each in log.images], [each.time for each in recorded.images], atol=1e-6)
    pixels, hidden = log.images[2].load(), (recorded.images[2].load() == RED).all(axis=2)
    np.testing.assert_array_equal((pixels == RED).all(axis=2), hidden)
    np.testing.assert_array_equal(log.images[2].mask, ~hidden)
    assert not np.array(Image.open("out/depth_front/000002.png"))[hidden].any()


def test_at_the_recorded_size_the_blur_and_the_decoder_keep_the_scale_of_training(shrunk):
    simulator = Simulator.load(shrunk, "cpu")
    with torch.no_grad():
        simulator.scene.camera_decoder.last.weight *= 100
    trained = replace(simulator.trained_cameras["front"], name="new")
    cameras = trained, trained.with_lens(trained.lens.resized(100, 48))

    def difference():
        small, large = (simulator.render_camera(each, 0.2).rgb for each in cameras)
        return np.abs(large.reshape(24, 2, 50, 2, 3).mean(axis=(1, 3)) - small).mean()

    kept = difference()
    simulator.scene.recording = replace(simulator.scene.recording, originals=())
    assert kept < 0.6 * difference()


def test_downscale_shrinks_the_recorded_size_and_needs_no_note(splatad, shrunk):
    assert "smaller images" not in splatad("render", shrunk, "--output", "out", "--downscale", 2, "--end", 0)
    pixels = np.array(Image.open("out/camera_front/000000.png"))
    assert pixels.shape == (30, 50, 3) and (pixels[21:, :14] == RED).all()
    for factor in (0, 31):
        with pytest.raises((SystemExit, CommandError, SimulationError), match="factor"):
            splatad("render", shrunk, "--output", "other", "--downscale", factor)


def test_the_body_belongs_to_its_camera_alone_and_darkens_at_night(shrunk):
    simulator = Simulator.load(shrunk, "cpu")
    front = simulator.cameras["front"]
    assert (simulator.shift_ego(left=1).render_camera("front", 0.2).rgb[BONNET] == RED).all()
    assert simulator.with_lighting("night").render_camera("front", 0.2).rgb[BONNET].max() < RED[0] / 2
    labels = simulator.label_camera("front", 0.2)
    assert (labels.instances[BONNET] == VEHICLE).all() and not labels.flow[BONNET].any()
    for width in range(40, 60):
        (channel,) = channels(Scenario.of({"cameras": [{"name": "front", "width": width}], "lidars": []}), simulator)
        assert not simulator.mask(channel.sensor)[-1].any()
    raised = replace(front, ego_from_sensor=pose(z=0.3) @ front.ego_from_sensor)
    for other in (raised, replace(front, distortion=None), replace(front, fx=2 * front.fx), replace(front, name="new")):
        assert simulator.mask(other) is None and not (simulator.render_camera(other, 0.2).rgb == RED).all(axis=2).any()


def test_vignetting_stays_where_it_was_learned_when_cropped_rows_come_back(shrunk):
    simulator = Simulator.load(shrunk, "cpu")
    cameras = simulator.trained_cameras["front"], simulator.cameras["front"]
    plain = [simulator.render_camera(each, 0.2).rgb for each in cameras]
    with torch.no_grad():
        simulator.scene.flat_field.log_gains[:, :, 6:] = -9
    small, full = (
        (
            simulator.render_camera(each, 0.2).rgb[:, -5:].mean(axis=(1, 2)) < 0.3 * before[:, -5:].mean(axis=(1, 2))
        ).argmax()
        for each, before in zip(cameras, plain, strict=True)
    )
    assert small > 10 and abs(full - 2 * small) <= 1


def test_a_scene_whose_body_is_damaged_is_refused(shrunk):
    header, tensors = pack(Simulator.load(shrunk, "cpu").scene)
    tensors["recorded.body.0"][60:70] += 1
    with pytest.raises(SceneFileError, match="the recorded cameras"):
        unpack(header, tensors, "scene")


@pytest.mark.parametrize("clouds", ["ply", "pcd"])
def test_the_label_files_hold_what_the_simulator_gives(splatad, small_run, clouds):
    flags = "--labels", "--remove", "turning", "--start", 0.4, "--end", 0.5, "--clouds", clouds
    splatad("render", small_run[0], "--output", "out", *flags)
    simulator = Simulator.load(small_run[0]).remove_actor("turning")
    labels = simulator.label_camera("front", 0.5)
    np.testing.assert_array_equal(Image.open("out/instances_front/000001.png"), labels.instances)
    np.testing.assert_allclose(np.array(Image.open("out/coverage_front/000001.png")) / 255, labels.coverage, atol=0.005)
    valid, down, right = cv2.split(cv2.imread("out/flow_front/000001.png", cv2.IMREAD_UNCHANGED))
    flow = np.where(valid[..., None], (np.dstack([right, down]) - 2.0**15) / 64, np.nan)
    np.testing.assert_allclose(flow, labels.flow, atol=0.01)

    coco = COCO("out/labels.json")
    (image,) = (each for each in coco.imgs.values() if each["file_name"] == "camera_front/000001.png")
    found = coco.loadAnns(coco.getAnnIds(image["id"]))
    assert len(coco.imgs) == 4 and "overtaking-0" in {each["track_id"] for each in found}
    assert "turning" not in {each["track_id"] for each in coco.anns.values()}
    for each, box in zip(found, labels.boxes, strict=True):
        assert each["bbox"] == list(cv2.boundingRect((labels.instances == each["instance"]).astype(np.uint8)))
        assert (coco.cats[each["category_id"]]["name"], each["visible_share"]) == (box.label, box.visible_share)

    cloud, returned = (
        read_cloud(Path(f"out/lidar_top/000001.{clouds}")),
        simulator.render_lidar("top", 0.5).returned,
    )
    np.testing.assert_array_equal(cloud["instance"], simulator.label_lidar("top", 0.5).instances[returned])
    assert len(recognise(Path("out")).read().sweeps) == 2


def test_frames_far_from_the_path_are_named_and_those_on_it_are_not(splatad, small_run):
    assert "trust" not in splatad("render", small_run[0], "--output", "on")
    said = splatad("render", small_run[0], "--output", "off", "--lane-change", 50, "--sensors", "front", "top")
    rows = list(csv.DictReader(Path("off/coverage.csv").read_text().splitlines()))
    for name, own in (("front", rows[:9]), ("top", rows[9:])):
        doubted = [row["trusted"] for row in own].count("0")
        assert own[-1]["trusted"] == "0" and f"Do not trust {doubted} of the 9 frames of {name} (" in said


def test_actors_are_listed_with_the_sides_that_were_seen(splatad, small_run):
    rows = {line.split()[0]: line.split()[-1] for line in splatad("actors", small_run[0]).splitlines() if line.strip()}
    assert "F" in rows["oncoming-0"] and "B" not in rows["oncoming-0"]
    assert "R" in rows["overtaking-0"] and "L" not in rows["overtaking-0"]
