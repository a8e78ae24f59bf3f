"""The agent of examples/brake.py."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from splatad_ns.scene.file import save_scene

EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "examples" / "brake.py")


@pytest.mark.filterwarnings("ignore:The cameras never saw")
def test_its_command_stops_for_a_stalled_car(hill, tmp_path, monkeypatch, capsys):
    save_scene(hill.scene, tmp_path / "scene.safetensors")
    monkeypatch.setattr(sys, "argv", ["brake.py", str(tmp_path)])
    EXAMPLE["main"]()
    printed = capsys.readouterr().out
    steps = np.array(re.findall(r"(\S+) s +(\S+) m/s +(\S+) m ahead", printed), float)
    assert steps[0] == pytest.approx([0, 6, 7.3], abs=0.4) and printed.split()[-1] == "log_end"
    assert steps[-1] == pytest.approx([2, 0, 2.5], abs=0.2)


def test_it_finds_its_route_and_does_not_brake_on_the_empty_road(make):
    infos, speeds, _ = zip(*EXAMPLE["drive"](make(lidars=None), left=-0.5), strict=True)
    assert min(speeds) == speeds[0] and infos[-1]["end"] == "log_end" and abs(infos[-1]["offset"]) < 0.05


@pytest.mark.filterwarnings("error:.*the vehicle runs into")  # true of a render, and not of an agent
def test_it_brakes_for_a_car_that_cuts_in_and_would_be_hit(make, finish):
    keys = {"side": "left", "gap": 4, "speed_mps": 5, "duration": 1.4, "lane_width": 2.2, "deceleration": 12}
    env = make(lidars=None, scenario={"ego": {"speed_mps": 8}, "actors": [{"id": "7", "cut_in": keys}]})
    infos, speeds, _ = zip(*EXAMPLE["drive"](env), strict=True)
    assert speeds[-1] < speeds[0] / 2 and infos[-1]["end"] == "log_end" and infos[-1]["clearance"] > 2
    assert finish(make(env.simulator))[3]["actor"] == "7"
