"""Which captures a run trains on."""

import re
from dataclasses import replace

import pytest
import torch
from own_rig import Rig, street

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.errors import InputError
from splatad_ns.plugin import checkpoint
from splatad_ns.plugin.methods import splatad, splatad_small
from splatad_ns.scene.file import load_scene

FLAG = "--pipeline.datamanager.count-lost-frames"


@pytest.fixture
def lacking_a_sweep(tmp_path):
    rig = Rig(tmp_path / "rig", street())
    (rig.folder / rig.lidar["sweeps"][1]["file"]).unlink()
    return rig.folder


def training_frames(method, **settings):
    captures = replace(method.config.pipeline.datamanager, **settings).setup().parts[0].captures
    return {capture.frame for capture in captures}


@pytest.mark.parametrize("method", [splatad, splatad_small])
def test_by_default_no_sweep_trains_where_the_images_are_held_out(lacking_a_sweep, method):
    assert training_frames(method, data=lacking_a_sweep) == {0, 2}


def test_the_papers_split_holds_out_half_or_none():
    settings = {"dataparser": Demo(frames=6), "paper_split": True}
    assert training_frames(splatad, **settings) == {0, 2, 5}
    assert training_frames(splatad, **settings, hold_out_every=0) == set(range(6))
    with pytest.raises(InputError, match="paper-split holds out half"):
        training_frames(splatad, **settings, hold_out_every=3)


def test_a_run_from_before_lost_frames_were_counted_keeps_its_split(ns, tmp_path, lacking_a_sweep):
    drive = ["--data", lacking_a_sweep]
    run = ns.train(tmp_path, FLAG, False, drive=drive, steps=1)
    config, path = run / "config.yml", checkpoint.latest(run / "nerfstudio_models")
    text, removed = re.subn(r" *(count_lost_frames|paper_split): false\n", "", config.read_text())
    state = torch.load(path, weights_only=True)
    del state["settings"][FLAG], state["settings"]["--pipeline.datamanager.paper-split"]
    config.write_text(text.replace("\nversion: 3\n", "\n")), torch.save(state, path)

    assert removed == 2 and "psnr" in ns.score(run)["results"]
    resumed = ns.train(tmp_path / "resumed", "--load-dir", run, drive=drive, steps=2)
    captures = load_scene(resumed / "scene.safetensors").recording.captures
    assert [capture.frame for capture in captures if capture.sensor == "top"] == [0, 3]
