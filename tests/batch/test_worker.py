"""A job's bookkeeping, with a script in place of the slow commands. test_cluster.py runs the real ones."""

import hashlib
import json
import shutil
import sys
from dataclasses import replace
from importlib.metadata import version

import pytest

from splatad_ns.batch.worker import cause, earlier_outcome, run_job

STAND_IN = """
import json, os, pathlib, sys
step, folder = sys.argv[-2], pathlib.Path(sys.argv[-1])
with open("calls", "a") as calls:
    print(step + ("+resumed" if sys.argv[1] == f"--load-dir={folder}" else ""), file=calls)
if os.path.exists(f"refuse-{step}"):
    sys.exit("Error: no such log.")
parts = {"train": "nerfstudio_models", "evaluate": "evaluation", "render": "render"}
(folder / parts[step]).mkdir(exist_ok=step == "train")
(folder / "nerfstudio_models/step-000000001.ckpt").touch()
if os.path.exists(f"kill-{step}"):
    os.kill(os.getpid(), 9)
protocols = {"novel_view": {"all": {"psnr": 20}}, "reconstruction": {"all": {"psnr": 30}}}
scores = {"protocols": protocols, "extrapolation": {"distances": {"up_1m": 5}}, "notes": []}
products = {"train": "scene.safetensors", "evaluate": "evaluation/evaluation.json", "render": "render/drive.json"}
(folder / products[step]).write_text(json.dumps(scores))
"""


@pytest.fixture
def work(jobs_of, tmp_path):
    """Runs a batch's one job, and gives its outcome and the steps that ran."""
    (tmp_path / "stand_in.py").write_text(STAND_IN)

    def run(marker="no marker", keep_runs=False, **content):
        (job,) = jobs_of(**content)
        steps = [replace(s, command=(sys.executable, "stand_in.py", s.name, str(job.folder))) for s in job.steps]
        job = replace(job, steps=tuple(steps))
        (tmp_path / "calls").write_text("")
        (tmp_path / marker).touch()
        outcome = earlier_outcome(job, keep_runs) or run_job(job, {})
        (tmp_path / marker).unlink()
        return outcome, (tmp_path / "calls").read_text().split()

    return run


def test_finished_work_is_skipped_even_after_a_move(work, jobs_of, tmp_path):
    first, calls = work()
    assert calls == ["train", "evaluate"] and first.scores["novel_view"]["training_minutes"] > 0
    assert (first.scores["training_frames"], first.scores["extrapolation"]) == ({"psnr": 30}, {"up_1m": 5})
    assert work() == (first, [])
    assert work(render="--rate 5")[1] == ["render"]
    moved = first.job.folder.rename(tmp_path / "moved")
    assert earlier_outcome(replace(first.job, folder=moved)).scores == first.scores


@pytest.mark.parametrize("marker", ["no marker", "kill-train"])
def test_a_run_with_other_settings_is_neither_used_nor_lost(work, marker):
    folder = work(marker, train="--max-num-iterations 10")[0].job.folder
    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    outcome, calls = work(train="--max-num-iterations 20")
    assert "other settings (then: 10; now: 20)" in outcome.error and not outcome.scores and not calls
    assert before == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_changed_scenario_is_rendered_again_beside_the_old_render(work, tmp_path):
    for text, expected in (("start: 1", ["train", "render"]), ("start: 1", []), ("start: 2", ["render"])):
        (tmp_path / "s.yaml").write_text(text)
        outcome, calls = work(steps=["render"], render="--scenario=s.yaml")
        assert calls == expected and outcome.error is None
    assert (outcome.job.folder / "render.old-1" / "drive.json").is_file()


def test_a_changed_lighting_file_is_rendered_again(work, tmp_path):
    for text, expected in (("dusk", ["train", "render"]), ("dusk", []), ("night", ["render"])):
        (tmp_path / "lamps.yaml").write_text(f"lighting: {text}")
        assert work(steps=["render"], render="--lighting lamps.yaml")[1] == expected


def test_a_run_whose_data_has_changed_gives_no_scores_unless_it_is_kept(work, tmp_path):
    (tmp_path / "a/sweeps").mkdir(parents=True)
    assert work()[1] == ["train", "evaluate"]
    (tmp_path / "a/sweeps/1.bin").touch()
    outcome, calls = work()
    assert f"{tmp_path / 'a'} has changed" in outcome.error and not outcome.scores and not calls
    assert work(keep_runs=True)[1] == ["evaluate"]
    for _ in ("with the data", "and once it is gone"):
        outcome, calls = work()
        assert outcome.scores and not calls
        shutil.rmtree(tmp_path / "a", ignore_errors=True)


def test_records_without_digests_stay_finished_and_notice_the_next_change(work, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "s.yaml").write_text("start: 1")
    first, _ = work(render="--scenario s.yaml")
    trained = [f"splatad-ns {version('splatad-ns')}", "splatad", f"--data={tmp_path / 'a'}", "--machine.seed=0"]
    rendered = [*trained, "render", "--scenario", "s.yaml", hashlib.sha256(b"start: 1").hexdigest()]
    for step, settings in {"train": trained, "evaluate": [*trained, "evaluate"], "render": rendered}.items():
        record = {"version": 1, "settings": settings, "finished": True, "seconds": 120.0}
        (first.job.folder / f"{step}.json").write_text(json.dumps(record))
    outcome, calls = work(render="--scenario s.yaml")
    assert outcome.scores["novel_view"] == {"psnr": 20, "training_minutes": 2} and not calls
    (tmp_path / "a/1.bin").touch()
    assert "has changed" in work(render="--scenario s.yaml")[0].error


def test_a_run_from_elsewhere_is_scored_again_once_it_has_changed(jobs_of, tmp_path):
    settings = []
    for content in ("a", "longer"):
        (tmp_path / "scene.safetensors").write_text(content)
        settings += [step.settings for step in jobs_of(logs=[{"name": "a", "run": "."}])[0].steps]
    assert len(set(settings)) == 2


def test_a_refused_log_can_be_corrected(work):
    outcome, _ = work("refuse-train")
    assert outcome.error == "no such log." and "Error: no such log." in outcome.log_file.read_text()
    assert work(logs=[{"name": "a", "data": "corrected"}])[1] == ["train", "evaluate"]


def test_training_resumes_and_half_an_evaluation_is_cleared(work):
    assert "signal 9" in work("kill-train")[0].error
    assert work("kill-evaluate")[1] == ["train+resumed", "evaluate"]
    outcome, calls = work()
    assert calls == ["evaluate"] and outcome.scores["novel_view"] == {"psnr": 20}
    assert not list(outcome.job.folder.glob("*.old-*"))


@pytest.mark.parametrize(
    ("name", "text", "fault"),
    [
        ("train.json", "{", "is damaged"),
        ("train.json", json.dumps({"version": 2}), "Upgrade"),
        ("train.json", json.dumps({"version": 1, "settings": [1], "finished": True, "seconds": "1"}), "is damaged"),
        ("evaluation/evaluation.json", "[]", "cannot be read"),
        ("evaluation/evaluation.json", '{"protocols": {}, "extrapolation": null, "notes": [1]}', "cannot be read"),
    ],
)
def test_a_damaged_file_fails_its_job(work, name, text, fault):
    (path := work()[0].job.folder / name).write_text(text)
    error = work()[0].error
    assert str(path) in error and fault in error


def test_a_node_without_the_shared_folder_writes_nothing(jobs_of):
    (job,) = jobs_of()
    job.output.rmdir()
    assert "all nodes share" in run_job(job, {}).error and not job.output.exists()


def test_the_cause_is_one_line():
    assert cause("Note: a\n\x1b[31mError: b.\x1b[0m\nclosing\n") == "b."
    assert cause("Traceback:\n  File x\nKeyError: 'c'\n\n") == "KeyError: 'c'"
    assert cause("x\n╭─ Options ─╮\n│ Unknown: │\n│ --d │\n│ ──── │\n│ See --help │\n╰────╯\n") == "Unknown: --d"
