"""A trained scene of the built-in drive, against its ray-cast truth."""

import copy
from dataclasses import replace

import numpy as np
import plyfile
import torch
from scored_edits import score_edits

from splatad_ns.formats.splat_file import write_splats
from splatad_ns.kernels import rasterization
from splatad_ns.simulation import Simulator, paths
from splatad_ns.simulation.baking import Baked, bake


def test_each_edit_brings_both_sensors_closer_to_the_edited_truth(street, small_run):
    _, *scores = score_edits(street, small_run[1], [0.5, 0.7]).values()
    assert len(scores) == 4
    for edit in scores:
        assert edit["psnr"][1] > edit["psnr"][0] + 0.5 and edit["f_score"][1] > edit["f_score"][0]
    for edit in scores[:3]:
        assert edit["range_error"][1] < edit["range_error"][0] / 2


def test_an_actor_from_another_scene_keeps_its_looks(street):
    """The other scene is this one with its features in reverse order, so a plain copy would come out wrong."""
    scene, order = copy.deepcopy(street.scene), list(range(12, -1, -1))
    features, camera = scene.gaussians.params["features"].data[:, 3:], scene.camera_decoder
    features[:] = features[:, order]
    for layer in (camera.first.first, camera.second.first, camera.last, scene.lidar_decoder.first):
        layer.weight.data[:, :13] = layer.weight.data[:, order]
    for layer in (camera.first.second, camera.second.second):  # their sums join the features
        layer.weight.data[:13], layer.bias.data[:13] = layer.weight.data[order], layer.bias.data[order]
    other, name = Simulator(scene), "overtaking-0"
    track, stripped = street.actor(name), other.remove_actor(name)
    plain = stripped._with(graph=stripped._edits.graph.add(track, street._edits.graph.shape_of(track)))

    def errors(simulator):
        rgb = [each.render_camera("front", 0.7).rgb.astype(float) for each in (simulator, street)]
        intensities = [each.render_lidar("top", 0.7).intensities for each in (simulator, street)]
        return np.array([np.abs(a - b).mean() for a, b in (rgb, intensities)])

    assert (errors(other) < [0.1, 1e-4]).all()
    assert (errors(stripped.clone_actor(name, name, source=street)) < errors(plain) * [0.8, 0.3]).all()
    assert all(parameter.grad is None for parameter in scene.parameters())


def test_an_actor_from_a_vehicle_with_a_higher_origin_stands_on_the_road(street):
    scene = copy.deepcopy(street.scene)
    scene.recording = replace(scene.recording, ego=scene.recording.ego.offset_by(paths.pose(z=0.9)))
    guest = street.clone_actor("walker-0", "guest", source=Simulator(scene)).actor("guest")
    np.testing.assert_allclose(guest.trajectory.at(0.3), street.actor("walker-0").trajectory.at(0.3), atol=0.05)


def test_the_ply_shows_in_a_plain_renderer_what_its_fidelity_says(street, tmp_path):
    scene, camera = street.scene, street.cameras["front"]
    baked = bake(scene)
    assert baked.fidelity() > Baked.unbaked(scene).fidelity() + 1
    count = write_splats(tmp_path / "scene.ply", baked.snapshot(0.4), "z")
    rows = plyfile.PlyData.read(tmp_path / "scene.ply")["vertex"].data

    def read(*names):
        return torch.tensor(np.stack([rows[name] for name in names], axis=1))

    viewpoint = street.viewpoint(camera, 0.4, street.ego.at(0.4))
    image, _, _ = rasterization(
        *(read(*"xyz"), read(*(f"rot_{i}" for i in range(4))), read(*(f"scale_{i}" for i in range(3))).exp()),
        *(read("opacity")[:, 0].sigmoid(), read(*(f"f_dc_{i}" for i in range(3)))[:, None]),
        *(
            viewpoint.motion.matrix().inverse()[None],
            torch.tensor(camera.lens.matrix).float()[None],
            camera.width,
            camera.height,
        ),
        sh_degree=0,
        near_plane=0.5,
        backgrounds=scene.background[None],
    )
    assert len(rows) == count and (image[0] - baked.render(camera, viewpoint)).abs().mean() < 1e-3
