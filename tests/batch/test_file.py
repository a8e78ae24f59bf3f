import re
import shlex
from pathlib import Path

import pytest

from splatad_ns.batch.jobs import folder_name

LOG = "logs: [{name: a, data: a}]\n"


def commands(splatad, batch, *arguments):
    printed, error = splatad(batch, "--dry-run", *arguments)
    assert error is None
    return [shlex.split(line) for line in printed.splitlines()]


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("\n", "should be keys with values"),
        ("logs: [\n", "line 2"),
        (LOG + LOG, "line 2: the key 'logs' is given twice"),
        ("version: 2\nnews: 1\n", "format version 2"),
        ("seeds: [1]\n", "logs is missing"),
        (LOG + "seed: 1\n", "seed is not a known key. Did you mean seeds?"),
        (LOG + "seeds: [1, 1]\n", "the seed 1 is given twice"),
        (LOG + "seeds: [-1]\n", "seeds[0]"),
        (LOG + "method: nerfacto\n", "'splatad' or 'splatad-small'"),
        (LOG + "train: --output_dir=x\n", "train: the batch decides --output-dir"),
        (LOG + "train: --vis 'a\n", "train: No closing quotation"),
        (LOG + "render: --scenario lost.yaml\n", "lost.yaml is not a file"),
        (LOG + "variants: [{name: x, paper: Best}]\n", "the paper has no row 'Best'"),
        ("logs: [{name: a}]\n", "logs[0]: give data or run"),
        ('logs: [{name: a, data: "\\0"}]\n', "null character"),
        ("logs: [{name: a, parser: demo}]\n", "a parser's name"),
        ("logs: [{name: a, data: a}, {name: A, data: b}]\n", "the log a is given twice"),
        (f"logs: [{{name: {'路' * 27}, data: a}}]\n", "80 bytes"),
        ("logs: [{name: a, run: r}]\nvariants: [{name: x, train: --a b}]\n", "a is trained already"),
    ],
)
def test_a_fault_is_named_before_anything_is_written(splatad, text, fault):
    _, error = splatad(text)
    assert error.startswith("Error: ") and fault in error
    assert not Path("outputs").exists()


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        (["ablation"], "one of novel-view, reconstruction, extrapolation, ablations"),
        (["ablations"], "needs data"),
        (["ablations", "--pandaset", "nowhere"], "nowhere is not a folder"),
        ([LOG, "--pandaset", "."], "names its own logs"),
        ([LOG, "--address", "no port"], "HOST:PORT"),
        ([LOG, "--cpus", 0], "--cpus is 0"),
        ([LOG, "--memory", "nan"], "--memory is nan"),
    ],
)
def test_bad_arguments_are_refused(splatad, arguments, fault):
    assert fault in splatad(*arguments)[1]


def test_a_job_takes_the_flags_of_its_batch_log_and_variant_as_text(splatad, tmp_path):
    text = """
        train: --batch 1
        steps: [train]
        logs: [{name: no, data: "$(x); y", sequence: 011, train: [--log, two words], parser: kitti-data --a b}]
        variants: [{name: v, method: splatad-small, train: "--variant 'x y'"}]
    """
    first, second = commands(splatad, text, "--seeds", 3, 4)
    assert first[:2] == ["ns-train", "splatad-small"]
    assert first[5:11] == ["--batch", "1", "--log", "two words", "--variant", "x y"]
    assert first[11:] == [f"--data={tmp_path}/$(x); y", "--sequence=011", "--machine.seed=3", "kitti-data", "--a", "b"]
    assert "--machine.seed=4" in second


def test_every_command_is_told_the_device(splatad):
    found = commands(splatad, LOG + "render: --rate 5\n", "--device", "cuda")
    assert [line[2] for line in found] == ["--machine.device-type=cuda", "--device=cuda", "--device=cuda"]


def test_a_null_is_no_key_but_for_a_name_and_the_home_folder(splatad):
    text = "logs: [{name: null, data: ~, sequence: null, run: ~}]\ntrain: null\nsteps: [train]\n"
    (command,) = commands(splatad, text)
    assert command[3:] == ["--experiment-name=null", "--timestamp=seed-0", f"--data={Path.home()}", "--machine.seed=0"]


def test_a_finished_run_is_only_scored_and_rendered(splatad, tmp_path):
    found = commands(splatad, "logs: [{name: a, run: old}]\nrender: --shift-left 2\n")
    assert [line[:3] for line in found] == [["splatad", verb, str(tmp_path / "old")] for verb in ("evaluate", "render")]


def test_any_name_is_one_folder_of_its_own():
    names = ["..", ".", "a/b", "a%2Fb", "a\\b", "-x", "a\nb", "a ", "a", "/" * 80, "No MCMC", "väg 1.5"]
    folders = list(map(folder_name, names))
    assert len(set(folders)) == len(names) and folders[-2:] == names[-2:]
    assert all(re.fullmatch(r"[\w%][\w%. -]{,254}", folder) for folder in folders)


def test_the_manuals_example_is_a_batch(splatad, tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "batch.md").read_text()
    (tmp_path / "overtaking.yaml").write_text("version: 1")
    found = commands(splatad, re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    assert [sum(step in line[:2] for line in found) for step in ("ns-train", "evaluate", "render")] == [18, 18, 6]


def test_a_render_as_a_bag_is_finished_by_its_metadata(jobs_of):
    flags = ("--format mcap", "--format=mcap", "--format mcap --format files", "--sensors mcap")
    products = [jobs_of(render=each)[0].steps[-1].product for each in flags]
    assert products == ["render/metadata.yaml"] * 2 + ["render/drive.json"] * 2
