"""Trainings that are started together."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from threading import Barrier
from unittest import mock

import yaml

from splatad_ns.formats.outputs import LOCK_NAME
from splatad_ns.plugin.run_folder import claimed
from splatad_ns.plugin.trainer import SplatADTrainer

RUN = "drive/splatad-small/run"


def test_claims_at_one_moment_each_get_a_folder_of_their_own(tmp_path):
    together = Barrier(6, timeout=60)

    def claim(_):
        together.wait()
        with claimed(tmp_path / "a/b/noon", or_another=True) as folder:
            (folder / "config.yml").touch(exist_ok=False)
            return folder.name

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(claim, range(6))) == ["noon", *(f"noon-{number}" for number in range(2, 7))]


def test_a_training_that_starts_in_the_same_second_as_another_takes_the_next_folder(ns, tmp_path, capsys):
    taken = tmp_path / "drive/splatad-small/2030-01-02_030405"
    with claimed(taken, or_another=True), mock.patch("nerfstudio.configs.experiment_config.datetime") as clock:
        clock.now.return_value = datetime(2030, 1, 2, 3, 4, 5)
        ns.train(tmp_path, "--timestamp", "{timestamp}", steps=1)
        assert [path.name for path in taken.iterdir()] == [LOCK_NAME]
    own = taken.with_name(f"{taken.name}-2")
    assert f"Saved the run in {own}\n" in capsys.readouterr().out and (own / "scene.safetensors").is_file()
    assert yaml.load((own / "config.yml").read_text(), yaml.Loader).timestamp == own.name


def test_a_run_in_training_is_neither_shared_nor_resumed(ns, tmp_path, monkeypatch):
    refusals = []

    def refuse(folder, *flags):
        refusals.append(ns.refusal("ns-train", *ns.training(folder, *flags, steps=9)))

    def save_among_rivals(self, step, save=SplatADTrainer.save_checkpoint):
        refuse(tmp_path)  # there is no checkpoint yet
        save(self, step)
        refuse(tmp_path, "--load-dir", tmp_path / RUN)
        refuse(tmp_path / "elsewhere", "--load-dir", tmp_path / RUN)

    monkeypatch.setattr(SplatADTrainer, "save_checkpoint", save_among_rivals)
    run = ns.train(tmp_path, steps=1)
    assert f"Another command is writing {run}" in refusals[0]
    assert [f"{run} is still being trained" in message for message in refusals[1:]] == [True, True]
    assert (run / "config.yml").is_file() and not (tmp_path / "elsewhere").exists()
