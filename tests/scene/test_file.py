import json
from dataclasses import replace

import pytest
import safetensors.torch
import torch
from hall import cast, pose
from stage import LIDAR, PARKED, actor, photograph, stage

from splatad_ns.formats.outputs import replacing
from splatad_ns.scene.file import FORMAT, HEADER_KEY, SceneFileError, load_scene, pack, save_scene, unpack
from splatad_ns.scene.rays import LidarRays


@pytest.fixture
def scene():
    passing = actor(lambda time: pose((10, time, 0)))
    scene = stage([[0, 0, 0], [12, -2, 0]], [1.0], [1, 0], actors=[passing], camera_decoder="mlp")
    for values in scene.parameters():
        values.data += 0.01 * torch.randn_like(values)
    return scene


def test_a_loaded_scene_renders_the_same_bits(scene, tmp_path):
    save_scene(scene, tmp_path / "scène 1.safetensors")
    loaded = load_scene(tmp_path / "scène 1.safetensors")
    assert torch.equal(photograph(loaded, 0.4, 2).rgb, photograph(scene, 0.4, 2).rgb)
    rays = LidarRays.of(loaded.recording.lidars[0], cast(LIDAR, PARKED, 0.5), scene.device)
    ours, theirs = (s.render_lidar(rays, s.rig.viewpoint(LIDAR.name, 0.5)) for s in (scene, loaded))
    assert ours.ranges.any()
    assert all(map(torch.equal, vars(ours).values(), vars(theirs).values()))
    assert (loaded.config, loaded.recording.origin) == (scene.config, scene.recording.origin)
    assert (loaded.recording.actors[0].id, loaded.recording.actors[0].size) == ("7", (4.0, 2.0, 1.5))


def test_a_scene_file_can_be_shared_like_any_other(scene, tmp_path):
    save_scene(scene, tmp_path / "scene")
    (tmp_path / "other").touch()
    assert (tmp_path / "scene").stat().st_mode == (tmp_path / "other").stat().st_mode


def test_a_newer_format_is_refused_by_name(scene, tmp_path):
    header, tensors = pack(scene)
    newer = json.dumps(json.loads(header) | {"version": FORMAT.version + 1})
    safetensors.torch.save_file(tensors, tmp_path / "new", {HEADER_KEY: newer})
    with pytest.raises(SceneFileError, match=f"new has scene format version {FORMAT.version + 1}.*Upgrade"):
        load_scene(tmp_path / "new")


def test_what_is_not_a_whole_scene_says_so(scene, tmp_path):
    header, tensors = pack(scene)
    save_scene(scene, tmp_path / "whole")
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:-100])
    safetensors.torch.save_file(tensors, tmp_path / "foreign")
    del tensors["embeddings"]
    safetensors.torch.save_file(tensors, tmp_path / "partial", {HEADER_KEY: header})
    causes = {"cut": "cannot be read", "absent": "cannot be read", "foreign": "no scene", "partial": "embeddings"}
    for name, cause in causes.items():
        with pytest.raises(SceneFileError, match=f"{name} .*{cause}"):
            load_scene(tmp_path / name)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"width": 96', '"width": "wide"', "recording.cameras.0.width: Input should be a valid integer"),
        ('"antialiasing": true', '"antialiasing": null', "config.antialiasing: Input should be a valid boolean"),
        ('"fx": 80.0', '"fx": NaN', "cameras.0.fx: Input should be"),
        ('"span": [0.0, 2.0]', '"span": [0.0, 1e6]', "impossible values in span"),
    ],
)
def test_an_impossible_header_is_refused_by_its_field(scene, old, new, cause):
    header, tensors = pack(scene)
    with pytest.raises(SceneFileError, match=f"^scene holds .*{cause}"):
        unpack(header.replace(old, new), tensors, "scene")


@pytest.mark.parametrize(
    ("name", "value", "part"),
    [("gaussians.body_ids", 2, "body_ids"), ("actors.poses", torch.nan, "poses"), ("recorded.1.times", 0, "track 7")],
)
def test_an_impossible_tensor_is_refused_by_its_name(scene, name, value, part):
    header, tensors = pack(scene)
    with pytest.raises(SceneFileError, match=f"impossible values in .*{part}"):
        unpack(header, tensors | {name: torch.full_like(tensors[name], value)}, "scene")


def test_a_lidar_without_a_range_and_a_name_that_is_not_unicode_are_kept(scene):
    scene.recording = replace(scene.recording, name="caf\udce9", lidars=(replace(LIDAR, max_range=torch.inf),))
    recording = unpack(*pack(scene), "scene").recording
    assert (recording.name, recording.lidars[0].max_range) == ("caf\udce9", torch.inf)


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "scene"
    path.write_text("old")
    with pytest.raises(OSError, match="full"), replacing(path) as draft:
        draft.write_text("half")
        raise OSError("full")
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
