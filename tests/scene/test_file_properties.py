import json
import math
from dataclasses import asdict, replace

import numpy as np
import pytest
import safetensors.torch
import torch
from hall import make_lidar, pose, trajectory
from hypothesis import strategies as st
from properties import for_all
from spoiled import garbled, spoiled, unless_refused
from stage import actor, stage

from splatad_ns.drive.log import Origin
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.file import HEADER_KEY, load_scene, pack, save_scene
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation import Simulator

WALKER = replace(actor(lambda time: pose((10, time, 0))), deformable=True)
LIDAR = replace(make_lidar(2, 20), elevations=(-0.1, 0.0))
SWITCHES = [name for name, value in asdict(SceneConfig()).items() if isinstance(value, bool)]
SPOILS = {
    "dropped": lambda values: None,
    "empty": lambda values: values[:0],
    "one row": lambda values: values[:1].clone(),
    "flat": lambda values: values.flatten(),
    "zeros": torch.zeros_like,
    "negated": torch.neg,
    "huge": lambda values: values + 10**9,
    "NaN": lambda values: values * math.nan,
    "whole numbers": lambda values: values.long(),
}


def small_scene(config=None, **changes):
    """With a moving actor, a parked one, and few captures and beams."""
    staged = stage([[0, 0, 0], [12, -2, 0]], [1.0], [1, 0], actors=[WALKER])
    parked = replace(WALKER, id="8", trajectory=trajectory(lambda _: pose((12, -2, 0)), [-1, 3]))
    few = {"captures": staged.recording.captures[::6], "lidars": (LIDAR,), "parked": (parked,)}
    config = config or SceneConfig(camera_decoder="mlp", half_precision=False, deformation=True, exposure_drift=True)
    scene = Scene(config, replace(staged.recording, **few | changes), staged.gaussians)
    scene.lidar_decoder.last.bias.data[1] = -5  # so that rays return
    return scene


def renders(path):
    """With few pixels and rays, whatever the file says."""
    simulator = Simulator.load(path, "cpu")
    time, small = simulator.span[0], {"width": 8, "height": 8, "cx": 4, "cy": 4}
    for track in simulator.actors.values():
        assert np.isfinite(track.trajectory.at(time)).all() and np.isfinite(track.size).all()
    cameras = [replace(camera, **small) for camera in simulator.cameras.values()]
    lidars = [replace(lidar, azimuth_step=0.1, period=lidar.period % 1 or 1) for lidar in simulator.lidars.values()]
    return [
        *(simulator.render_camera(camera, time).rgb for camera in cameras),
        *(simulator.render_lidar(lidar, time).ranges for lidar in lidars),
    ]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("scenes") / "scene.safetensors"


@pytest.fixture(scope="module")
def packed():
    header, tensors = pack(small_scene())
    return json.loads(header), tensors


@for_all(
    config=st.builds(SceneConfig, camera_decoder_width=st.integers(1, 8), **dict.fromkeys(SWITCHES, st.booleans())),
    name=st.text(),
    origin=st.builds(Origin, st.integers(0, 2**63), st.tuples(*[st.floats(-1e7, 1e7)] * 3)),
    size=st.tuples(*[st.floats(0, 30)] * 3),
    examples=10,
)
def test_a_scene_reads_as_it_was_saved(path, config, name, origin, size):
    scene = small_scene(config, name=name, origin=origin, actors=(replace(WALKER, id=name, size=size),))
    for values in scene.parameters():
        values.data += 0.01 * torch.randn_like(values)
    save_scene(scene, path)
    loaded = load_scene(path)
    np.testing.assert_equal(asdict(loaded.recording), asdict(scene.recording))
    torch.testing.assert_close(loaded.state_dict(), scene.state_dict(), rtol=0, atol=0)
    assert loaded.config == config


def test_the_scene_that_is_damaged_below_renders(path):
    save_scene(small_scene(), path)
    assert [each.any() for each in renders(path)] == [True, True]


@for_all(data=st.data(), examples=50)
def test_a_scene_with_a_spoiled_header_renders_or_is_refused_by_name(path, packed, data):
    header, tensors = packed
    safetensors.torch.save_file(tensors, path, {HEADER_KEY: json.dumps(data.draw(spoiled(header)))})
    with unless_refused(path):
        assert all(np.isfinite(each).all() for each in renders(path))


@for_all(data=st.data(), spoil=st.sampled_from(list(SPOILS)), examples=40)
def test_a_scene_with_a_spoiled_tensor_renders_or_is_refused_by_name(path, packed, data, spoil):
    header, tensors = packed
    paths = [name for name in tensors if name.startswith("recorded.")]  # no shape of the scene's guards these
    name = data.draw(st.sampled_from(paths) | st.sampled_from(list(tensors)))
    tensors = {key: kept for key, kept in (tensors | {name: SPOILS[spoil](tensors[name])}).items() if kept is not None}
    safetensors.torch.save_file(tensors, path, {HEADER_KEY: json.dumps(header)})
    with unless_refused(path):
        assert all(np.isfinite(each).all() for each in renders(path))


@for_all(data=st.data())
def test_a_garbled_scene_renders_or_is_refused_by_name(path, packed, data):
    whole = safetensors.torch.save(packed[1], {HEADER_KEY: json.dumps(packed[0])})
    path.write_bytes(data.draw(garbled(whole)))
    with unless_refused(path):
        assert len(renders(path)) == 2
