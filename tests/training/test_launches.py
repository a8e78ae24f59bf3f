"""The host sets a GPU's pace, so what a step launches is counted on the pretend card."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from pretend_card import CARD, pretend_card

from splatad_ns.scene import scene as scene_module
from splatad_ns.training.presets import Preset, preset
from splatad_ns.training.training import Training, seed_scene

STEPS = 20
"""Some work comes every fourth step, and some every tenth."""


@pytest.mark.parametrize(
    ("kind", "with_masks", "side_sweeps", "most"),
    [("images", False, 0, 179), ("images", True, 0, 182), ("sweeps", False, 0, 122), ("sweeps", False, 1, 214)],
    ids=["image", "masked image", "sweep", "side sweep"],
)
def test_a_default_step_launches_few_operators(drive, config, kind, with_masks, side_sweeps, most, monkeypatch):
    monkeypatch.setattr(scene_module, "decoder_dtype", lambda device: torch.bfloat16)
    default = preset("default")
    settings = replace(default.training, seeding=config.seeding, side_sweeps=side_sweeps)
    if with_masks:
        mask = np.random.default_rng(0).random((drive.cameras[0].height, drive.cameras[0].width)) > 0.1
        drive = replace(drive, images=tuple(replace(image, mask=mask) for image in drive.images))
    seeded = seed_scene(drive, drive.span, default.scene, settings)
    with pretend_card() as card:
        with torch._C.DisableTorchFunction():
            scene = copy.deepcopy(seeded)
        training = Training(scene.to(CARD), drive, settings, Preset.steps)
        monkeypatch.setattr(training, "capture", lambda step: getattr(drive, kind)[0])
        first = Preset.steps * 3 // 4
        losses = training.step(first)  # which uploads the capture, and starts Adam's moments
        with card.counting():
            for step in range(first + 1, first + 1 + STEPS):
                training.step(step)
    assert {"road", "deformation", "exposure", "shift"} < set(losses)
    assert card.launches.total() / STEPS <= most
    assert card.waits == {"cull": STEPS, "bin": STEPS}
