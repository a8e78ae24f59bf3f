"""Grids of scenarios. The jobs run in this process, and so do their renders."""

import json
import shutil
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path

import pytest

from splatad_ns.batch import cluster, worker
from splatad_ns.batch.grids import cell_name
from splatad_ns.cli.main import main
from splatad_ns.drive.drive_json.reader import read_drive
from splatad_ns.errors import BatchError
from splatad_ns.simulation import Scenario

GRID = "start: 0.2\nend: 0.2\ncameras: []\nactors: [{id: overtaking-0, lead: {gap: %s, relative_speed_mps: %s}}]\n"
RUN = Path(__file__).parents[1] / "stored" / "run-1"


@pytest.fixture
def commands(monkeypatch):
    """Those that were run. A training copies a stored run, unless it has the flag `--fail`."""
    ran = []

    def run_command(command, home, environment, log, lock):
        ran.append(command)
        if command[0] == "ns-train":
            if "--fail" in command:
                raise BatchError("no such log")
            shutil.copy(RUN / "scene.safetensors", log.parent)
            return
        monkeypatch.setattr(sys, "argv", list(command))
        with log.open("a") as file, redirect_stdout(file):
            print("$", *command)
            try:
                main()
            except SystemExit as stop:
                raise BatchError(stop.code) from stop

    monkeypatch.setattr(worker, "run_command", run_command)
    monkeypatch.setattr(cluster, "connected", lambda _: nullcontext([{"CPU": 1, "memory": 1e10}]))
    monkeypatch.setattr(cluster, "run_jobs", lambda jobs, _: (worker.run_job(job, {}, "cpu") for job in jobs))
    return ran


def test_each_cell_is_rendered_once_beside_its_scenario_and_has_a_row(splatad, commands):
    Path("tests.yaml").write_text(GRID % ("[0]", "[-1, -50]"))
    printed, error = splatad("tests.yaml", "--run", RUN, "--output", "out", "--render=--clouds pcd")
    assert "1 of 2 jobs failed" in error and "relative_speed_mps: The vehicle has" in printed
    good, bad = json.loads(Path("out/tables/tests.json").read_text())["cells"]
    assert good["values"] == {"actors[0].lead.gap": 0, "actors[0].lead.relative_speed_mps": -1} and good["frames"] == 1
    assert "runs into 'overtaking-0'" in good["notes"][0] and "would reverse" in bad["error"]
    assert Path(good["scenario"]).parent.name == "gap=0,relative_speed_mps=-1"
    assert Scenario.load(good["scenario"]).entry.actors[0].lead.relative_speed_mps == -1
    assert len(read_drive(Path(good["render"], "drive.json")).sweeps) == 1 and any(Path(good["render"]).rglob("*.pcd"))
    assert "| 0 | -50 | – | – | failed |" in Path("out/tables/tests.md").read_text()

    commands.clear()
    Path("tests.yaml").write_text(GRID % ("[0, 9]", "[-1]"))
    printed, error = splatad("tests.yaml", "--run", RUN, "--output", "out", "--render=--clouds pcd")
    assert error is None and "Jobs: 2. Finished before: 1." in printed and len(commands) == 1

    Path("tests.yaml").write_text(GRID.replace("0.2", "0.1") % ("[0]", "[-1]"))
    assert splatad("tests.yaml", "--run", RUN, "--output", "out", "--render=--clouds pcd")[1] is None
    old = Path(good["render"]).with_suffix(".old-1") / "scenario.yaml"
    assert (Scenario.load(old).entry.start, Scenario.load(good["scenario"]).entry.start) == (0.2, 0.1)


def test_a_run_is_trained_once_before_its_cells_which_find_and_watch_the_grids_files(splatad, commands):
    Path("tests").mkdir()
    Path("tests/rays.csv").write_text("azimuth_deg,elevation_deg\n0,-20\n")
    Path("tests/g.yaml").write_text(
        "start: 0.2\nend: 0.2\ncameras: []\nlidars: [{name: top, rays: rays.csv, max_range: [50, 60]}]"
    )
    logs = [{"name": "a", "parser": "demo-data"}, {"name": "b", "parser": "demo-data", "train": "--fail"}]
    batch = {"steps": ["render"], "render": "--scenario tests/g.yaml", "logs": logs}
    printed, error = splatad(batch)
    assert [command[0] for command in commands] == ["ns-train", "ns-train", "splatad", "splatad"]
    assert "3 of 6 jobs failed" in error and "b, seed 0, max_range=50: The job of its run failed." in printed
    commands.clear()
    assert splatad(batch | {"logs": logs[:1]})[1] is None and not commands
    Path("tests/rays.csv").write_text("azimuth_deg,elevation_deg\n0,-25\n")
    assert splatad(batch | {"logs": logs[:1]})[1] is None and len(commands) == 2


@pytest.mark.parametrize(
    ("text", "arguments", "fault"),
    [
        ("version: 4\nego: {speed_kph: [1, 2]}", [], "is a scenario. Add --run"),
        ("logs: [{name: a, data: a}]", ["--run", RUN], "is a batch"),
        ("logs: [{name: a, data: a}]", ["--render=--labels"], "--render goes with --run"),
        ("ego: {speed_kph: [1, 2]}", ["--run", "nowhere"], "nowhere is missing"),
        ("ego: {speed_kph: [1, 2]}", ["--run", RUN, "--seeds", 1], "leave out --seeds"),
        ("ego: {speed_kph: [1, 2]}", ["--run", RUN, "--render=--scenario a"], "leave --scenario out"),
        ("ego: {speed_kph: [1, 2]}", ["--run", RUN, "--render=--output a"], "the batch decides --output"),
        ("ego: {speed_kph: [1, 999]}", ["--run", RUN], "ego.speed_kph is 999"),
    ],
)
def test_a_fault_is_named_before_anything_is_written(splatad, text, arguments, fault):
    assert fault in splatad(f"{text}\n", *arguments)[1] and not Path("outputs").exists()


def test_every_cell_has_a_short_folder_name_of_its_own():
    assert cell_name({"actors[0].lead.gap": 0.1 + 0.2, "actors[1].lead.gap": -2.0, "start": 1.0}) == (
        "actors0.lead.gap=0.30000000000000004,actors1.lead.gap=-2,start=1"
    )
    names = {cell_name({f"actors[{n}].cut_in.gap": 1.0 for n in range(19)} | {"end": end}) for end in (1.0, 2.0)}
    assert len(names) == 2 and max(map(len, names)) <= 120
