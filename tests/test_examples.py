"""The example package and docs/extending.md: the project is extended from outside, with nothing patched."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from installed import declare
from run_folders import assert_same_scene

from splatad_ns.cli.main import main
from splatad_ns.drive.parser import recognise
from splatad_ns.simulation import Simulator
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene

ROOT = Path(__file__).parents[1]
PACKAGE, PAGE = ROOT / "examples/splatad-needles", (ROOT / "docs/extending.md").read_text("utf8")
TRAINING = """
--experiment-name drive --machine.device-type cpu --max-num-iterations 20
--steps-per-save 10 --save-only-latest-checkpoint False --pipeline.model.training.densification.max-gaussians 500
"""
DRIVE = "demo-data --frames 4 --width 48 --height 28 --cameras 1 --beams 4 --columns 90"
IN_TURN = """
import runpy, sys, sysconfig
for command, *arguments in map(str.split, sys.argv[1:]):
    sys.argv = [f"{sysconfig.get_path('scripts')}/{command}", *arguments]
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
"""
"""nerfstudio finds its methods as it is imported, which takes seconds, so the installed commands share one process."""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The example's runs by name. Seeds are round, so in so few steps only a limit of 1 on the ratio is felt."""
    folder = tmp_path_factory.mktemp("needles")
    declare(folder / "site", "splatad_needles", (PACKAGE / "pyproject.toml").read_text())
    own, stock = "outputs/drive/splatad-needles", "outputs/drive/splatad-small"
    strict = "--pipeline.model.max-axis-ratio 1 --pipeline.model.needle-weight"
    half_way = f"--load-dir {own}/on --load-step 10"
    lines = [
        f"ns-train splatad-small {TRAINING} --timestamp stock {DRIVE}",
        f"ns-train splatad-needles {TRAINING} --timestamp off {strict} 0 {DRIVE}",
        f"ns-train splatad-needles {TRAINING} --timestamp on {strict} 10 {DRIVE}",
        f"ns-train splatad-needles {TRAINING} --timestamp resumed {strict} 10 {half_way} {DRIVE}",
        f"ns-eval --load-config {own}/on/config.yml --output-path {own}/on/scores.json",
    ]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder / "site"), str(PACKAGE)])}
    command = [sys.executable, "-c", IN_TURN, *lines]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "after 11 steps" in " ".join(result.stdout.split())
    return {"stock": folder / stock / "stock"} | {name: folder / own / name for name in ("off", "on", "resumed")}


def elongation(run):
    log_scales = Simulator.load(run).scene.gaussians.params["scales"].detach().sort(dim=1).values
    return float((log_scales[:, 2] - log_scales[:, 1]).mean())


def test_the_loss_makes_the_gaussians_rounder_and_is_all_that_differs(runs):
    assert elongation(runs["on"]) < 0.5 * elongation(runs["off"])
    assert_same_scene(runs["off"], runs["stock"])


def test_its_run_resumes_to_the_same_scene(runs):
    assert_same_scene(runs["resumed"], runs["on"])


def test_its_run_is_scored_and_rendered_without_the_package(runs, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["splatad", "evaluate", str(runs["on"]), "--no-reconstruction"])
    main()
    scores = json.loads((runs["on"] / "evaluation/evaluation.json").read_text())["protocols"]["novel_view"]["all"]
    by_nerfstudio = json.loads((runs["on"] / "scores.json").read_text())["results"]
    assert scores["psnr"] == pytest.approx(by_nerfstudio["psnr"], abs=0.01) and scores["psnr"] > 12
    assert Simulator.load(runs["on"]).render_camera("front", 0.1).rgb.std() > 5
    assert "splatad_needles" not in sys.modules


def test_the_pages_parser_is_found_and_its_term_learns(tmp_path, monkeypatch):
    (term, parser), (pyproject,) = (re.findall(rf"```{kind}\n(.*?)```", PAGE, re.S) for kind in ("python", "toml"))
    (tmp_path / "extending_md.py").write_text(parser)
    declare(tmp_path, "extending_md", pyproject.replace("my_package.parser", "extending_md"))
    monkeypatch.syspath_prepend(tmp_path)

    # The lidar stands in the middle of a sphere of 10 m.
    rings, firings = np.divmod(np.arange(16 * 360), 360)
    times, up = (firings + 0.5) / 3600 - 0.05, np.radians(2 * rings - 15)
    around = -times * 2 * np.pi / 0.1
    points = 10 * np.column_stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)])
    (tmp_path / "log/my_sweeps").mkdir(parents=True)
    for frame in range(2):
        np.savez(tmp_path / f"log/my_sweeps/{frame}", points=points, times=times, rings=rings, intensities=rings / 16)
    log = recognise(tmp_path / "log").read()
    assert log.sweeps[1].load().ranges == pytest.approx(np.full(16 * 360, 10))

    exec(term, names := {})
    settings, learning, restored = preset("small"), names["RangeLikelihood"](), names["RangeLikelihood"]()
    settings.training.densification.max_gaussians = 3000
    scene = seed_scene(log, log.span, settings.scene, settings.training)
    training = Training(scene, log, settings.training, 5, extra_losses=[learning])
    assert all("range_likelihood" in training.step(step) for step in range(5)) and learning.log_scale.abs() > 0.01
    Training(scene, log, settings.training, 5, extra_losses=[restored]).load_state_dict(training.state_dict())
    assert torch.equal(restored.log_scale, learning.log_scale)


def test_the_files_that_the_page_names_exist():
    names = re.findall(r"`([\w/-]+(?:\.py|\.h|/))`", PAGE)
    assert len(names) > 10
    assert [name for name in names if not ((ROOT / name).exists() or (ROOT / "splatad_ns" / name).exists())] == []
