"""The modes of `ns-export`, but for `gaussian-splat`."""

import json

import numpy as np
import pytest
import torch
from hall import pose
from nerfstudio.scripts.exporter import ExportPointCloud
from own_rig import street as street_log
from plyfile import PlyData
from stage import actor, stage

from splatad_ns.plugin.point_cloud import export_point_cloud
from splatad_ns.scene.file import load_scene


def read_cloud(folder):
    rows = PlyData.read(folder / "point_cloud.ply")["vertex"]
    return [np.stack([rows[name] for name in names], axis=1) for names in ("xyz", ("nx", "ny", "nz"))]


def test_the_cameras_are_where_the_scene_renders_them_from(ns, run, tmp_path):
    path = run / "nerfstudio_models/step-000000059.ckpt"
    state = torch.load(path, weights_only=True)
    for name, values in state["pipeline"]["tensors"].items():
        if name.startswith("rig."):
            values.zero_()
    state["pipeline"]["tensors"]["rig.trajectory_translations"][:, 2] = 0.5
    state["pipeline"]["tensors"]["rig.delays"][:] = 0.02
    torch.save(state, path)
    ns("ns-export", "cameras", "--load-config", run / "config.yml", "--output-dir", tmp_path)

    log = street_log()
    for part, frames in (("train", (0, 2)), ("eval", (1, 3))):
        written = json.loads((tmp_path / f"transforms_{part}.json").read_text())
        images = [image for image in log.images if image.frame in frames]
        assert [each["file_path"] for each in written] == [f"{i.sensor.name}_{i.frame:06d}.png" for i in images]
        truth = [pose((0, 0, 0.5)) @ log.ego.at(i.time + 0.02) @ i.sensor.ego_from_sensor for i in images]
        opengl = np.array(truth)[:, :3] * [1, -1, -1, 1]
        np.testing.assert_allclose([each["transform"] for each in written], opengl, atol=0.01)


def test_the_point_cloud_lies_on_the_static_surfaces_and_faces_the_camera(tmp_path):
    wall = [[12, y, z] for y in np.arange(-3, 3, 0.1) for z in np.arange(-2, 2, 0.1)]
    scene = stage([*wall, [0, 0, 0]], 0.08, bodies=[0] * len(wall) + [1], actors=[actor(lambda _: pose((3, 0, 0)))])
    export_point_cloud(scene, ExportPointCloud(tmp_path, tmp_path))
    points, normals = read_cloud(tmp_path)
    assert len(points) > 1000
    assert np.abs(points[:, 0] - 12).max() < 0.1 and np.median(normals[:, 0]) < -0.99


def test_the_point_cloud_takes_a_count_a_box_and_the_datasets_frame(ns, street, tmp_path):
    box = "--obb-center -18 -3 0 --obb-rotation 0 0 0 --obb-scale 12 6 2"
    flags = f"{box} --num-points 150 --remove-outliers False --normal-method open3d --save-world-frame True".split()
    with pytest.raises(SystemExit, match=r"^0$"):
        ns("ns-export", "pointcloud", "--load-config", street / "config.yml", "--output-dir", tmp_path, *flags)
    points, normals = read_cloud(tmp_path)
    points -= load_scene(street / "scene.safetensors").recording.origin.position
    assert len(points) == 150 and (np.abs(points - [-18, -3, 0]) < [6, 3, 1]).all()
    assert abs(np.median(points[:, 2])) < 0.3 and np.median(normals[:, 2]) > 0.8


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        *((mode, "Use ns-export pointcloud") for mode in ("tsdf", "poisson", "marching-cubes")),
        ("gaussian-splat --obb-center 0 0 0 --obb-scale 1 1 1", "Give all three"),
        ("pointcloud --obb-center 0 0 -99 --obb-rotation 0 0 0 --obb-scale 1 1 1", "saw no surface there"),
        ("pointcloud --rgb-output-name relit", "--rgb-output-name is relit"),
    ],
)
def test_what_cannot_be_exported_is_refused_in_one_line(ns, trained, tmp_path, mode, message):
    assert message in ns.refusal(
        "ns-export", *mode.split(), "--load-config", trained / "config.yml", "--output-dir", tmp_path
    )
    assert not list(tmp_path.iterdir())
