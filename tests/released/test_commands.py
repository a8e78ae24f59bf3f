"""Every command of the manual is accepted by its real parser, and the cheap ones are run."""

import argparse
import functools
import inspect
import json
import re
import shutil
from pathlib import Path

import numpy as np
import plyfile
import pytest
import torch
import tyro
from PIL import Image

from splatad_ns.simulation import Simulator

HERE = Path(__file__).parent
STORED = HERE.parent / "stored"
LINES = re.findall(r"^\w.*", (HERE / "commands.txt").read_text().replace("\n  ", " "), re.M)


class Parsed(BaseException):
    """Ends a command once its arguments are accepted."""


@pytest.fixture
def parses(shell, monkeypatch):
    """Says whether a command line is accepted, and runs nothing."""
    cli, subcommands, parse_args = tyro.cli, tyro.extras.subcommand_cli_from_dict, argparse.ArgumentParser.parse_args

    def end(*_, **__):
        raise Parsed

    def unrun(target):
        """tyro calls a function that it is given, so it gets one with the same arguments. A config is only built."""
        return functools.wraps(target)(lambda *_, **__: end()) if inspect.isfunction(target) else target

    def parse_verbs(verbs, **options):
        end(subcommands({name: unrun(verb) for name, verb in verbs.items()}, **options))

    monkeypatch.setattr(tyro, "cli", lambda target, **options: end(cli(unrun(target), **options)))
    monkeypatch.setattr(tyro.extras, "subcommand_cli_from_dict", parse_verbs)
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", lambda *arguments: end(parse_args(*arguments)))

    def check(line):
        with pytest.raises((Parsed, AssertionError)) as caught:
            shell(line)
        return caught.type is Parsed

    return check


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:50])
def test_a_command_is_accepted(parses, line):
    assert parses(line)


@pytest.mark.parametrize("line", ["splatad actors RUN", "python benchmarks/cuda_counts.py"])
def test_an_unknown_flag_is_not(parses, line):
    assert not parses(f"{line} --no-such-flag")


def test_every_setting_of_the_scene_and_its_training_is_still_a_flag(parses):
    settings = torch.load(STORED / "run-3/nerfstudio_models/step-000000029.ckpt")["settings"]
    groups = ("--pipeline.model.scene.", "--pipeline.model.training.")
    flags = [f"{flag} {value}" for flag, value in settings.items() if flag.startswith(groups)]
    assert len(flags) > 100 and parses(f"ns-train splatad-small {' '.join(flags)}")


def test_the_gpu_check_is_called_as_it_was_or_has_an_upgrade_step(parses, upgrade_steps):
    lines = ["python3 scripts/gpu_check.py", "python3 scripts/gpu_check.py --rehearse --log FILE --skip gsplat"]
    assert all(map(parses, lines)) or "gpu_check.py" in upgrade_steps


def test_actors_prints_the_track_ids_and_the_sensors(shell, sim, capsys):
    shell("splatad actors RUN")
    assert {*sim.actors, "front", "top"} <= set(re.findall(r"[\w-]+", capsys.readouterr().out))


def test_render_writes_a_labelled_log_that_check_reads_and_exports(shell, sim):
    shell("splatad render RUN --output shifted --shift-left 2 --remove turning --clouds bin --end 0.1")
    drive = json.loads(Path("shifted/drive.json").read_text())
    assert "turning" not in {track["id"] for track in drive["tracks"]} and drive["tracks"]
    assert Path("shifted/drive.schema.json").is_file() and Path("shifted/camera_front.mp4").is_file()

    edited = sim.shift_ego(left=2).remove_actor("turning")
    photo, sweep = edited.render_camera("front", 0), edited.render_lidar("top", 0)
    assert np.array(Image.open("shifted/camera_front/000000.png")) == pytest.approx(photo.rgb.astype(int), abs=2)
    depth = np.array(Image.open("shifted/depth_front/000000.png")) / 256
    assert depth == pytest.approx(np.where(photo.depth < 256, photo.depth, 0), abs=0.01)
    returns, dropped = (
        plyfile.PlyData.read(f"shifted/lidar_top/000000{end}.ply")["vertex"] for end in ("", ".dropped")
    )
    assert set(returns.data.dtype.names) == {"x", "y", "z", "ring", "time", "intensity"}
    assert (returns.count, dropped.count) == (sweep.returned.sum(), (~sweep.returned).sum())
    assert np.fromfile("shifted/lidar_top/000000.bin", np.float32).size == 4 * returns.count

    shell("splatad check shifted --json check.json --export exported")
    assert isinstance(json.loads(Path("check.json").read_text())["warnings"], list)
    assert any(Path("outputs/check").glob("*.html")) and Path("exported/drive.json").is_file()


def test_the_manuals_scenario_is_rendered(shell, listing):
    Path("scenario.yaml").write_text(listing("scenarios.md", "yaml"))
    shell("splatad render RUN --output staged --scenario scenario.yaml --start 1 --end 1 --clouds pcd --no-video")
    drive = json.loads(Path("staged/drive.json").read_text())
    assert [(each["name"], each["width"]) for each in drive["cameras"]] == [("front", 32), ("wide", 640)]
    assert [(each["name"], len(each["elevations_deg"])) for each in drive["lidars"]] == [("roof", 32)]
    assert all(Path("staged", sweep["file"]).suffix == ".pcd" for sweep in drive["lidars"][0]["sweeps"])


def test_an_exported_scene_renders_the_same(shell, sim):
    shell("splatad export RUN --output street.safetensors")
    photos = [each.render_camera("front", 1.0).rgb for each in (sim, Simulator.load("street.safetensors", "cpu"))]
    assert np.array_equal(*photos)


def test_evaluate_writes_the_documented_keys(shell):
    shutil.copytree(STORED / "run-3", "RUN", dirs_exist_ok=True)
    shell("splatad evaluate RUN")
    protocols = json.loads(Path("RUN/evaluation/evaluation.json").read_text())["protocols"]
    assert set(protocols) == {"novel_view", "reconstruction"} and Path("RUN/evaluation/report.html").is_file()
    assert {"all", "sensors", "actors", "labels", "captures"} <= set(protocols["novel_view"])
    scores, expected = protocols["novel_view"]["all"], json.loads((STORED / "run-3/expected.json").read_text())
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert scores["megapixels_per_sec"] > 0 and scores["megarays_per_sec"] > 0


def test_nerfstudios_commands_write_the_documented_files(shell, monkeypatch):
    shutil.copytree(STORED / "run-3", "RUN", dirs_exist_ok=True)
    shell("ns-eval --load-config RUN/config.yml --output-path scores.json --render-output-path pictures")
    assert "psnr" in json.loads(Path("scores.json").read_text())["results"]
    assert {path.stem.split("_")[0] for path in Path("pictures").glob("*.png")} == {"front", "top", "overview"}

    monkeypatch.setenv("SPLATAD_LIGHTING", "dusk")
    shell("ns-render dataset --load-config RUN/config.yml --rendered-output-names relit normal")
    assert {path.name for path in Path("renders/test").iterdir()} == {"relit", "normal"}

    shell("ns-export gaussian-splat --load-config RUN/config.yml --output-dir export")
    assert 0 < plyfile.PlyData.read("export/splat.ply")["vertex"].count <= 300


def test_terrain_render_writes_a_still(shell):
    shell("splatad terrain render town.safetensors --output street.png --width 64 --height 36 --lighting dusk")
    still = np.array(Image.open("street.png"))
    assert still.shape == (36, 64, 3) and still.std() > 5


def test_the_manuals_batch_has_a_job_for_each_variant_log_and_seed(shell, listing, capsys):
    Path("study.yaml").write_text(listing("batch.md", "yaml"))
    Path("overtaking.yaml").write_text("version: 1")
    shell("splatad batch study.yaml --dry-run")
    printed = capsys.readouterr().out
    counts = [printed.count(command) for command in ("ns-train splatad-small", "splatad evaluate", "splatad render")]
    assert counts == [2 * 3 * 3, 2 * 3 * 3, 2 * 1 * 3]


@pytest.mark.parametrize(
    ("preset", "trainings"), [("novel-view", 10), ("reconstruction", 10), ("extrapolation", 10), ("ablations", 90)]
)
def test_a_preset_has_its_trainings(shell, capsys, preset, trainings):
    Path("pandaset").mkdir()
    shell(f"splatad batch {preset} --pandaset pandaset --dry-run")
    assert capsys.readouterr().out.count("ns-train splatad ") == trainings


@pytest.mark.parametrize(("file", "trainings"), [("ablations.yaml", 21), ("seeds.yaml", 6)])
def test_the_batches_behind_the_results_are_there(shell, capsys, file, trainings):
    shutil.copy(HERE.parents[1] / "benchmarks" / file, file)
    shell(f"splatad batch {file} --cpus 1 --dry-run")
    assert capsys.readouterr().out.count("ns-train splatad-small") >= trainings
