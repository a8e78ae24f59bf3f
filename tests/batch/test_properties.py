"""Batch files, and the records and evaluations that a job's folder holds."""

import json
import shlex

import pytest
import yaml
from hypothesis import strategies as st
from properties import for_all
from spoiled import garbled, spoiled, unless_refused

from splatad_ns.batch import report
from splatad_ns.batch.jobs import PRODUCTS, plan
from splatad_ns.batch.records import Record
from splatad_ns.batch.schema import read, validate
from splatad_ns.batch.summary import summarise
from splatad_ns.batch.worker import earlier_outcome

BATCH = {
    "version": 1,
    "method": "splatad-small",
    "seeds": [0, 1],
    "steps": ["train", "evaluate", "render"],
    "evaluate": ["--side", "left"],
    "logs": [{"name": "a", "data": "~/a", "sequence": "011", "parser": "kitti-data --a 'b c'", "dataset": "PandaSet"}],
    "variants": [{"name": "v", "paper": "Full", "train": "--x 1", "render": "--rate 5"}],
}
EVALUATION = {
    "version": 1,
    "protocols": {"novel_view": {"all": {"psnr": 20.5}}, "reconstruction": {"all": {"psnr": 30}}},
    "extrapolation": {"distances": {"up_1m": 5}},
    "notes": ["A note."],
}

words = st.sampled_from(["011", "no", "null", "~", "1e3", "a b", "#", "$x", ".."]) | st.text(
    st.characters(exclude_categories=["Cs"], exclude_characters="\0h"), min_size=1, max_size=8
)


def damaged(content, dump):
    return spoiled(content).map(dump).map(str.encode) | garbled(dump(content).encode())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("batches")


@pytest.fixture(scope="module")
def finished(folder):
    """A batch with one job, and what the job's folder holds once it has ended."""
    batch = validate({"logs": [{"name": "a", "data": "a"}]}, "batch")
    (job,) = plan(batch, folder, folder)
    (job.folder / "evaluation").mkdir(parents=True)
    (job.folder / PRODUCTS["train"]).touch()
    for step in job.steps:
        Record(step.settings, True, 90.0).save(job.folder, step.name)
    files = {path: json.loads(path.read_text()) for path in sorted(job.folder.glob("*.json"))}
    return batch, job, files | {job.folder / PRODUCTS["evaluate"]: EVALUATION}


@for_all(
    names=st.lists(words, min_size=1, max_size=3, unique_by=str.casefold),
    sequence=words,
    flags=st.lists(words, max_size=3),
    as_line=st.booleans(),
    seeds=st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=2, unique=True),
    encoding=st.sampled_from(["utf8", "utf-8-sig", "utf-16"]),
)
def test_a_batch_becomes_the_commands_that_it_spells(folder, names, sequence, flags, as_line, seeds, encoding):
    logs = [{"name": name, "data": "d", "sequence": sequence, "dataset": None} for name in names]
    content = {"logs": logs, "seeds": seeds, "train": shlex.join(flags) if as_line else flags}
    (path := folder / "b.yaml").write_text(yaml.safe_dump(content), encoding, newline="\r\n")
    batch = validate(read(path), str(path))
    jobs = plan(batch, folder, folder)
    assert [(job.seed, job.log) for job in jobs] == [(seed, name) for seed in seeds for name in names]
    assert len({job.folder for job in jobs}) == len(jobs) and not any(log.dataset for log in batch.logs)
    for job in jobs:
        given = (*flags, f"--data={folder / 'd'}", f"--sequence={sequence}", f"--machine.seed={job.seed}")
        assert job.steps[0].command[5:] == given and job.folder.parents[2] == folder / "runs" / "default"


@for_all(text=damaged(BATCH, yaml.safe_dump), examples=60)
def test_a_damaged_batch_has_jobs_or_is_refused_by_name(folder, text):
    (path := folder / "b.yaml").write_bytes(text)
    with unless_refused(path):
        jobs = plan(validate(read(path), str(path)), folder, folder)
        assert jobs and all(word and "\0" not in word for job in jobs for step in job.steps for word in step.command)


@for_all(
    record=st.builds(
        Record,
        st.lists(st.text() | st.just("a path that is not UTF-8: \udce9"), max_size=3).map(tuple),
        st.booleans(),
        st.none() | st.floats(0, 1e6),
    )
)
def test_a_record_reads_as_it_was_saved(folder, record):
    record.save(folder, "train")
    assert Record.load(folder, "train") == record


@for_all(psnr=st.floats(), distance=st.floats(0, 1e4), notes=st.lists(st.text(), max_size=2))
def test_a_finished_job_has_the_scores_of_its_evaluation(finished, psnr, distance, notes):
    _, job, files = finished
    found = {"protocols": {"novel_view": {"all": {"psnr": psnr}}}, "extrapolation": {"distances": {"up_1m": distance}}}
    for path, content in (files | {job.folder / PRODUCTS["evaluate"]: EVALUATION | found | {"notes": notes}}).items():
        path.write_text(json.dumps(content))
    outcome = earlier_outcome(job)
    assert outcome.scores["novel_view"] == pytest.approx({"psnr": psnr, "training_minutes": 1.5}, nan_ok=True)
    assert (outcome.scores["extrapolation"], outcome.notes) == ({"up_1m": distance}, tuple(notes))


@for_all(data=st.data(), examples=80)
def test_a_job_with_a_damaged_file_is_tabulated_or_run_again_or_fails_by_name(finished, data):
    batch, job, files = finished
    for path, content in files.items():
        path.write_text(json.dumps(content))
    path = data.draw(st.sampled_from(list(files)))
    path.write_bytes(data.draw(damaged(files[path], json.dumps)))
    if outcome := earlier_outcome(job):
        assert not outcome.error or str(path) in outcome.error or "holds a run with other settings" in outcome.error
        rows = summarise(batch, [outcome])
        assert report.as_markdown(rows, [outcome], 1)
        assert json.loads(report.as_json(rows, [outcome]), parse_constant=pytest.fail)["jobs"]
