"""What the scene does only to be fast leaves its renders as they are."""

import json

import pytest
import safetensors.torch
import torch
from stage import as_released, photograph, stage

from splatad_ns.kernels.fused_adam import adam_step
from splatad_ns.scene import decoders
from splatad_ns.scene import scene as scene_module
from splatad_ns.scene.file import HEADER_KEY, load_scene, pack


def behind_the_camera():
    scene = stage([[-10.0, 0, 0]], [0.5])
    scene.gaussians.prepare_culling()
    with torch.no_grad():
        assert scene.gaussians.tensors().chunks is not None
        assert not photograph(scene, 1.0).alpha.any()
    return scene


def move_in_place(scene):
    scene.gaussians.params["means"].neg_()


def replace_the_parameter(scene):
    scene.gaussians.params["means"] = torch.nn.Parameter(-scene.gaussians.params["means"])


def load_other_values(scene):
    scene.load_state_dict(stage([[10.0, 0, 0]], [0.5]).state_dict())


def take_a_step(scene):
    params = scene.gaussians.params
    params["means"].grad = torch.tensor([[-1.0, 0, 0]])
    adam_step(params, {"means": torch.optim.Adam([params["means"]], lr=20)})


@pytest.mark.parametrize("change", [move_in_place, replace_the_parameter, load_other_values, take_a_step])
def test_a_change_to_the_gaussians_ends_the_use_of_their_bounds(change):
    scene = behind_the_camera()
    with torch.no_grad():
        change(scene)
        assert photograph(scene, 1.0).alpha.max() > 0.9


def textured(**config):
    """Many Gaussians before the camera, and a decoder that does much to their colours."""
    means = torch.randn(300, 3, generator=torch.Generator().manual_seed(0)) * 3 + torch.tensor([12, 0, 0])
    scene = stage(means.numpy(), [0.4], **config)
    scene.camera_decoder.last.weight.data *= 50
    return scene


@torch.no_grad()
def test_decoding_in_patches_leaves_no_seam(monkeypatch):
    scene = textured(half_precision=False)
    whole = photograph(scene, 1.0).rgb
    monkeypatch.setattr(decoders, "PATCH", (24, 40))
    torch.testing.assert_close(photograph(scene, 1.0).rgb, whole, rtol=0, atol=1e-5)
    monkeypatch.setattr(decoders, "REACH", decoders.REACH - 1)
    assert (photograph(scene, 1.0).rgb - whole).abs().max() > 1e-4


def test_half_precision_moves_colours_by_less_than_a_level_and_can_be_switched_off(monkeypatch):
    def results(**config):
        scene = textured(**config)
        rgb = photograph(scene, 1.0).rgb
        rgb.square().mean().backward()
        return rgb.detach(), scene.gaussians.params["features"].grad, scene.camera_decoder.first.first.weight.grad

    full = results(half_precision=False)
    monkeypatch.setattr(scene_module, "decoder_dtype", lambda device: torch.bfloat16)
    assert all(map(torch.equal, results(half_precision=False), full))
    half = results()
    assert 0 < (half[0] - full[0]).abs().max() < 1 / 255
    with torch.no_grad():
        assert 0 < (photograph(textured(), 1.0).rgb - full[0]).abs().max() < 1 / 255
    for found, expected in zip(half[1:], full[1:], strict=True):
        assert (found - expected).norm() < 0.1 * expected.norm()


def test_a_scene_file_of_version_1_keeps_its_full_precision(tmp_path, monkeypatch):
    monkeypatch.setattr(scene_module, "decoder_dtype", lambda device: torch.bfloat16)
    scene = textured(half_precision=False)
    header, tensors = pack(scene)
    older = json.loads(header) | {"version": 1}
    del older["config"]["half_precision"]
    safetensors.torch.save_file(as_released(tensors), tmp_path / "old", {HEADER_KEY: json.dumps(older)})
    assert torch.equal(photograph(load_scene(tmp_path / "old"), 1.0).rgb, photograph(scene, 1.0).rgb)
