"""Gymnasium's interface: spaces, seeds, vector environments, and bad arguments."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from hall import pose
from proving_ground import LIDAR, WALL, proving_ground

from splatad_ns.driving import RangeImage
from splatad_ns.errors import InputError, SimulationError
from splatad_ns.geometry import to_parent
from splatad_ns.scene.file import save_scene
from splatad_ns.simulation import RayList, pinhole

FORKED = """
import sys, gymnasium, torch
torch.set_num_threads(2)
envs = gymnasium.make_vec("splatad_ns.driving:SplatAD-v0", 2, "async", run=sys.argv[1], start={"speed": (1, 9)})
print(*envs.reset(seed=0)[0]["range_top"].shape)
envs.close()
"""


@pytest.mark.filterwarnings("error")
def test_gymnasiums_checker_has_no_complaint(make):
    check_env(make(cameras=None, lidars=None, downscale=4, start={"left": (-0.3, 0.3)}, render_mode="rgb_array"))


def test_a_seed_decides_the_start_and_options_override_the_defaults(make):
    env = make(start={"speed": (2, 8), "left": (-1, 1)})
    speeds = [float(env.reset(seed=seed)[0]["speed"][0]) for seed in (1, 2, None, 1)]
    assert speeds[0] == speeds[3] and len(set(speeds)) == 3 and 2 <= min(speeds) <= max(speeds) <= 8
    observed, info = env.reset(options={"speed": 9, "left": 0.5, "yaw": 0.1, "time": 1})
    assert (observed["speed"][0], info["offset"], info["heading_error"]) == pytest.approx((9, 0.5, 0.1), abs=0.01)
    assert (info["time"], info["progress"], info["remaining"]) == pytest.approx((1, 0, 10), abs=0.5)


def test_the_sensors_are_the_scenarios_or_those_given(make):
    def shapes(**arguments):
        observed, _ = make(**arguments).reset()
        return {key: value.shape for key, value in observed.items() if "_" in key}

    scenario = {"cameras": ["front", {"name": "wide", "width": 40, "height": 20, "fov_deg": 100}], "lidars": []}
    found = shapes(scenario=scenario, cameras=None, lidars=None, downscale=2)
    assert found == {"rgb_front": (32, 48, 3), "rgb_wide": (10, 20, 3)}
    found = shapes(cameras=[pinhole("side", pose(yaw=1), 30, 20, 1.0)], lidars="top")
    assert found == {"rgb_side": (20, 30, 3), "range_top": (24, 360), "intensity_top": (24, 360)}


@pytest.mark.parametrize("clockwise", [True, False])
@pytest.mark.parametrize("roll", [0, np.pi])
def test_a_range_image_is_an_upright_panorama_however_the_lidar_spins(clockwise, roll):
    shuffled = tuple(np.random.default_rng(0).permutation(LIDAR.elevations))
    lidar = replace(LIDAR, elevations=shuffled, clockwise=clockwise, ego_from_sensor=pose(yaw=2, roll=roll))
    x, y, z = RangeImage.of(lidar, np.eye(4)).directions.transpose(2, 0, 1)
    assert (np.diff(z, axis=0) < 0).all()
    assert np.degrees(np.arctan2(y, x))[5] == pytest.approx(np.arange(179.5, -180, -1), abs=0.01)


def test_a_recorded_lidar_that_does_not_spin_gives_one_row_and_finds_the_wall(make, finish):
    azimuths, elevations = (each.ravel() for each in np.meshgrid(np.linspace(-1.5, 0, 90), np.linspace(-0.3, 0.1, 20)))
    env = make(proving_ground(lidars=(RayList.of("top", LIDAR.ego_from_sensor, azimuths, elevations),)), lidars=None)
    observed, info = env.reset(options={"speed": 0})
    points = env.range_images["top"].points(observed["range_top"])
    upright = to_parent(info["pose"] @ np.linalg.inv(env.chassis_from_ego), points[points[:, 2] > 0.5])
    assert observed["range_top"].shape == (1, 1800) and np.median(upright[:, 1]) == pytest.approx(WALL, abs=0.1)
    assert finish(make(env.simulator), yaw=-0.7)[3]["end"] == "hit_scene"


def test_a_picture_has_the_camera_and_the_view_from_above(make):
    env = make(cameras=None, lidars=None, render_mode="rgb_array", interval=0.2)
    observed, _ = env.reset()
    picture = env.render()
    assert picture.shape == (480, 720 + 320, 3) and env.metadata["render_fps"] == 5
    assert picture[:, :720].mean((0, 1)) == pytest.approx(observed["rgb_front"].mean((0, 1)), abs=1)
    wall = (picture[:, 720:] == 235).all(axis=2).sum(axis=0).argmax()
    assert wall == pytest.approx(160 - 8 * (WALL - env.vehicle.centre_line), abs=2)


def test_a_vector_environment_stacks_the_infos_and_starts_anew(hill):
    arguments = {"run": hill, "cameras": [], "lidars": [], "interval": 0.5, "start": {"left": -3}}
    envs = gymnasium.make_vec("SplatAD-v0", 2, "sync", **arguments)
    envs.reset(seed=0)
    steps = [envs.step(np.array([[0, 0], [-1, 0]], np.float32)) for _ in range(3)]
    assert steps[1][2].tolist() == [True, False] and steps[1][4]["end"].tolist() == ["hit_scene", ""]
    assert steps[2][4]["time"] == pytest.approx([0, 1.5]) and steps[2][4]["pose"].shape == (2, 4, 4)


def test_forked_workers_do_not_wait_for_their_parents_threads(hill, tmp_path):
    save_scene(hill.scene, file := tmp_path / "scene.safetensors")
    environment = os.environ | {"OMP_NUM_THREADS": "2", "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([sys.executable, "-c", FORKED, file], env=environment, capture_output=True, timeout=300)
    assert result.stdout.split() == [b"2", b"24", b"360"], result.stderr


def test_a_bad_action_is_refused_and_changes_nothing(make, finish):
    env = make()
    with pytest.raises(ResetNeeded):
        env.step((0, 0))
    env.reset()
    for action in [(0,), [[0, 0]], (np.nan, 0), "go", None, {"acc": 1}]:
        with pytest.raises(SimulationError, match="An action must be 2 finite numbers"):
            env.step(action)
    with pytest.raises(SimulationError, match=r"\(-5, 0\) is not between -1 and 1.*action_for"):
        env.step((-5, 0))
    assert env.step((0, 0))[4]["time"] == pytest.approx(0.1)
    finish(env, time=1.85)
    with pytest.raises(ResetNeeded):
        env.step((0, 0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"run": "nowhere"}, "nowhere is missing"),
        ({"run": 3}, "Give a run's folder"),
        ({"device": "cpu"}, "has its device already"),
        ({"scenario": "none.yaml"}, "none.yaml is not a file"),
        ({"scenario": {"ego": {"shift": {"up": 1}}}}, "stands on the road"),
        ({"scenario": {"cameras": [{"name": "front", "rate": 30}]}}, "Leave out its rate"),
        ({"scenario": {"start": 1, "end": 1.05}}, "less than a step"),
        ({"cameras": ["top"]}, "no camera 'top'. The known ones are: front"),
        ({"cameras": ["front", "front"]}, "Two cameras are named 'front'"),
        ({"lidars": 5}, "no lidar '5'"),
        ({"downscale": 0.5}, "whole number"),
        ({"downscale": 40, "cameras": None}, "front allows at most 32"),
        ({"interval": 0}, "from 0.01 to 1"),
        ({"coverage_loss": "much"}, "coverage_loss must be a finite number"),
        ({"start": 5}, "start must be a dictionary"),
        ({"start": {"sped": 5}}, "no option of the start 'sped'"),
        ({"start": {"speed": (5, 2)}}, "a least and a greatest, from 0 to 70"),
        ({"start": {"time": 2}}, "from 0 to 1.9"),
    ],
)
def test_a_bad_argument_is_named(make, arguments, message):
    with pytest.raises(SimulationError, match=message):
        make(**arguments)


def test_an_episode_cannot_change_the_sensors_or_the_body(make):
    env = make()
    for scenario in [{"lidars": []}, {"ego": {"vehicle": {"length": 6}}}]:
        with pytest.raises(SimulationError, match="cannot change the sensors or the vehicle's body"):
            env.reset(options={"scenario": scenario})


def test_without_gymnasium_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    monkeypatch.delitem(sys.modules, "splatad_ns.driving")
    with pytest.raises(InputError, match="extra named gym"):
        import_module("splatad_ns.driving")


def test_the_pages_listing_runs(hill, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_scene(hill.scene, Path("RUN"))
    page = (Path(__file__).parents[2] / "docs/closed-loop.md").read_text("utf8")
    exec(re.findall(r"```python\n(.*?)```", page, re.S)[0], names := {})
    assert names["info"]["end"] == "log_end" and names["points"].shape[1] == 3
