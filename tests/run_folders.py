"""What a training leaves in its folder."""

import torch

from splatad_ns.scene.file import load_scene


def assert_same_scene(run, other):
    scenes = [load_scene(each / "scene.safetensors").state_dict() for each in (run, other)]
    torch.testing.assert_close(*scenes, rtol=0, atol=0)


def checkpoints(run):
    return sorted(path.name for path in (run / "nerfstudio_models").iterdir())
