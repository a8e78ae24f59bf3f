from dataclasses import replace

import pytest
import tyro

from splatad_ns.batch import paper
from splatad_ns.batch.presets import PARSERS, PRESETS, preset


@pytest.fixture
def jobs(jobs_of, tmp_path):
    return {name: jobs_of(**preset(name, dict.fromkeys(PARSERS, tmp_path))) for name in PRESETS}


def test_each_table_has_ten_sequences_of_each_dataset(jobs):
    counts = {name: len({job.folder for job in its_jobs}) for name, its_jobs in jobs.items()}
    assert counts == {"novel-view": 30, "reconstruction": 30, "extrapolation": 30, "ablations": 270}
    assert list(dict.fromkeys(job.variant for job in jobs["ablations"])) == list(paper.ABLATIONS)


def test_the_tables_share_the_full_methods_runs(jobs):
    full = [[(job.folder, job.steps[0]) for job in jobs[name][:30]] for name in PRESETS if name != "reconstruction"]
    assert full[0] == full[1] == full[2]
    assert not {job.folder for job in jobs["reconstruction"]} & {job.folder for job in jobs["ablations"]}


def test_ns_train_takes_every_variant_and_each_changes_its_own_settings(jobs):
    from splatad_ns.plugin.methods import splatad

    def flags(job):
        kind = tyro.conf.FlagConversionOff[type(splatad.config)]
        config = tyro.cli(kind, default=replace(splatad.config), args=job.steps[0].command[2:])
        assert config.pipeline.datamanager.dataparser.paper_drops and job.log.endswith(config.sequence)
        return set(config.flags().items())

    full, *others = map(flags, [*jobs["ablations"][::30], jobs["reconstruction"][0]])
    changes = [frozenset(other - full) for other in others]
    assert [len(change) for change in changes] == [1] * 6 + [3, 1, 2] and len(set(changes)) == 9
    assert {value for _, value in changes[6]} == {"adaptive", "0.1", "1.0"}
    assert {("--pipeline.model.scene.half-precision", "False"), ("--pipeline.datamanager.paper-split", "True")} <= full
    assert full == flags(jobs["novel-view"][10]) == flags(jobs["novel-view"][20]), "one recipe for all datasets"
