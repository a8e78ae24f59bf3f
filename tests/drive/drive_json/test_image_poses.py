"""An image of drive.json may carry its own pose."""

import numpy as np
import pytest
from own_rig import Rig

from splatad_ns.drive.log import LogError
from splatad_ns.drive.selection import downscale, split
from splatad_ns.scene.file import pack, unpack
from splatad_ns.simulation import pose
from splatad_ns.training.presets import preset
from splatad_ns.training.training import seed_scene


def give_poses(rig, camera, wobble=0.0):
    """Gives the camera's images their true poses, each a little astray. Returns them."""
    entry = rig.json["cameras"][camera]
    images = [image for image in rig.truth.images if image.sensor.name == entry["name"]]
    offsets = [pose(*wobble * np.random.default_rng(n).normal(size=4) * [1, 1, 1, 0.2]) for n in range(len(images))]
    poses = [rig.truth.world_from_sensor(image) @ offset for image, offset in zip(images, offsets, strict=True)]
    for each, own in zip(entry["images"], poses, strict=True):
        each["pose"] = {"matrix": own.tolist()}
    return poses


def poses_of(log, camera):
    return [log.world_from_sensor(image) for image in log.images if image.sensor is log.cameras[camera]]


def test_an_image_is_at_its_own_pose_and_the_others_on_the_vehicle(rig, tmp_path):
    given = give_poses(rig, 1, wobble=0.1)
    del rig.json["cameras"][1]["images"][2]["pose"]
    given[2] = poses_of(rig.truth, 1)[2]
    log = rig.read()
    for each in (log, downscale(log, 2), Rig(tmp_path / "exported", log).read()):
        np.testing.assert_allclose(poses_of(each, 1), given, atol=1e-8)
        np.testing.assert_allclose(poses_of(each, 0), poses_of(rig.truth, 0), atol=1e-8)


def test_a_stored_scene_renders_trained_and_held_out_images_from_their_own_poses(rig):
    given = give_poses(rig, 1, wobble=0.1)
    log, small = rig.read(), preset("small")
    small.training.densification.max_gaussians = 2000
    scene = unpack(*pack(seed_scene(split(log)[0], log.span, small.scene, small.training)), "scene")
    images = [image for image in log.images if image.sensor is log.cameras[1]]
    rendered = [scene.rig.viewpoint(each.sensor.name, each.time, each.frame).motion.poses() for each in images]
    np.testing.assert_allclose(rendered, given, atol=0.02)  # registration moves the vehicle a little


def test_without_the_vehicles_poses_the_images_give_them(rig):
    first, second = give_poses(rig, 0), give_poses(rig, 1, wobble=0.02)
    del rig.json["poses"]
    log = rig.read()
    times = [image.time for image in log.images if image.sensor is log.cameras[0]]
    np.testing.assert_allclose(log.ego.at(times), rig.truth.ego.at(times), atol=1e-8)
    np.testing.assert_allclose([*poses_of(log, 0), *poses_of(log, 1)], first + second, atol=1e-8)


def test_poses_with_other_axes_are_refused(rig):
    for image, own in zip(rig.camera["images"], give_poses(rig, 0), strict=True):
        image["pose"] = {"matrix": (own @ np.diag([1, -1, -1, 1])).tolist()}  # OpenGL's
    with pytest.raises(LogError, match=r"000000\.png is .* 180° from where .* x right, y down"):
        rig.read()
