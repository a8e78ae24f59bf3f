"""`splatad batch DRIVE`, on Ray and with the real commands."""

import contextlib
import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import psutil
import pytest
from bags import Recording
from own_rig import street

from splatad_ns.batch import cluster
from splatad_ns.cli.main import main
from splatad_ns.simulation import SimulationError, Simulator

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TRAIN = "--max-num-iterations 20 --pipeline.model.training.densification.max-gaussians 3000"
FLAGS = ["--output", "out", "--segment-length", "6", "--overlap", "0.3", "--cpus", "2", f"--train={TRAIN}"]


@pytest.fixture
def bag(tmp_path):
    """Images under 32 pixels high have no LPIPS, so nothing is downloaded."""
    return Recording(street(frames=10, cameras=1, beams=8, columns=180)).write(tmp_path / "drive.bag")


def training_of(driver, segment):
    for process in psutil.Process(driver.pid).children(recursive=True):
        with contextlib.suppress(psutil.Error):
            words = process.cmdline()
            if f"--pipeline.datamanager.segment={segment}" in words and "ray::" in process.parent().cmdline()[0]:
                return process
    return None


def test_a_bag_trains_in_segments_though_a_worker_is_killed_and_is_then_one_run(
    bag, splatad, tmp_path, until, monkeypatch
):
    command = [Path(sysconfig.get_path("scripts"), "splatad"), "batch", bag.name, *FLAGS, "--device", "cpu"]
    driver = subprocess.Popen(command, cwd=tmp_path)
    try:
        second = until(lambda: driver.poll() is not None or training_of(driver, 1))
        with pytest.raises(SimulationError, match="Not all segments"):
            Simulator.load(tmp_path / "out")
        second.parent().kill()
        assert driver.wait(600) == 0
    finally:
        driver.kill()
        driver.wait()
    logs = [path.read_text() for path in sorted(tmp_path.glob("out/segments/splatad-small/*/train.log"))]
    assert [text.count("$ ns-train") for text in logs] == [1, 2]
    assert not any("No message gives the shutter" in text for text in logs), "only the batch reads the bag"

    outline = (tmp_path / "out/scene.safetensors").stat()
    monkeypatch.setattr(cluster, "connected", lambda *_: pytest.fail("a finished segment was to be run again"))
    printed, error = splatad(bag.name, *FLAGS)
    assert error is None and "one run of 2 segment(s)" in printed
    assert (tmp_path / "out/scene.safetensors").stat().st_mtime_ns == outline.st_mtime_ns
    assert "then: --overlap=0.3; now: --overlap=0.25" in splatad(bag.name, *FLAGS, "--overlap", 0.25)[1]

    (tmp_path / "out").rename(tmp_path / "moved")
    scored = {}
    for run in ("moved", "moved/segments/splatad-small/0001"):
        monkeypatch.setattr(sys, "argv", ["splatad", "evaluate", run, "--no-reconstruction"])
        main()
        rows = json.loads(Path(run, "evaluation/evaluation.json").read_text())["protocols"]["novel_view"]["captures"]
        scored[run] = {row["frame"]: row["psnr"] for row in rows if row["sensor"] == "front"}
    whole, last = scored.values()
    assert list(whole) == [1, 3, 5, 7, 9] and list(last) == [5, 7, 9] and whole[9] == pytest.approx(last[9])

    (tmp_path / "moved").rename(tmp_path / "out")
    (tmp_path / "rig.yaml").write_text("vehicle_frame: base_link")
    assert "has changed since" in splatad(bag.name, *FLAGS)[1]
    assert splatad(bag.name, *FLAGS, "--keep-runs")[1] is None


@pytest.mark.parametrize(("device", "method"), [("cuda", "splatad"), ("cpu", "splatad-small")])
def test_the_method_suits_the_device(splatad, device, method):
    printed, _ = splatad("demo-data", "--parser=demo-data --frames 400 --cameras 0", "--dry-run", "--device", device)
    assert [line.split()[:2] for line in printed.splitlines()] == [["ns-train", method]] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--seeds", 1, 2], "at most one of --seeds"),
        (["--train=--output-dir x"], "the batch decides --output-dir"),
        (["--train=--pipeline.datamanager.segment 1"], "leave them out of --train"),
        (["--parser=--frames 9"], "parser must begin"),
        (["--dry-run", "--overlap", 0.9], "overlap from 0.05 to 0.33"),
        (["--dry-run", "--segment-length", 1], "hardly a capture"),
        (["--output", "taken"], "holds another run"),
    ],
)
def test_bad_flags_are_refused_before_ray_starts(splatad, tmp_path, monkeypatch, arguments, message):
    monkeypatch.setattr(cluster, "connected", lambda *_: pytest.fail("Ray was to be started"))
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/scene.safetensors").write_text("a run")
    assert message in splatad("demo-data", *arguments)[1]
    assert [path.name for path in tmp_path.rglob("*")] == ["taken", "scene.safetensors"]


def test_a_drives_flags_are_refused_for_a_batch_file(splatad):
    assert "is no drive" in splatad({"logs": [{"name": "a", "data": "a"}]}, "--method", "splatad")[1]
