import pytest
from run_folders import assert_same_scene, checkpoints

from splatad_ns.training.training import Training


def test_a_resumed_run_ends_exactly_as_the_unbroken_one(ns, trained, tmp_path):
    resumed = ns.train(tmp_path, "--load-dir", trained / "nerfstudio_models", "--load-step", 20, steps=60)
    assert checkpoints(resumed) == ["step-000000059.ckpt"]
    assert_same_scene(resumed, trained)
    assert ns.score(resumed)["checkpoint"] == str(resumed / "nerfstudio_models/step-000000059.ckpt")


@pytest.mark.parametrize("strategy", ["mcmc", "adaptive"])
def test_a_run_that_died_resumes_in_its_own_folder(ns, tmp_path, monkeypatch, strategy):
    flags = ["--steps-per-save", 4, "--pipeline.model.training.densification.strategy", strategy]
    unbroken = ns.train(tmp_path / "unbroken", *flags, steps=30)

    def step_or_die(self, step, take=Training.step):
        return take(self, step) if step < 10 else 1 / 0

    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Training, "step", step_or_die)
        ns.train(tmp_path, *flags, steps=30)
    run = tmp_path / "drive/splatad-small/run"
    assert checkpoints(run) == ["step-000000008.ckpt"]
    ns.train(tmp_path, *flags, "--load-dir", run, steps=30)
    assert checkpoints(run) == ["step-000000029.ckpt"]
    assert_same_scene(run, unbroken)


def test_a_finished_run_is_left_as_it_is(ns, trained, tmp_path, capsys):
    with pytest.raises(SystemExit) as caught:
        ns.train(tmp_path, "--load-dir", trained, steps=60)
    assert caught.value.code == 0
    assert "has taken 60 steps already" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_a_longer_run_goes_on_and_reports_the_change(ns, trained, tmp_path, capsys):
    assert checkpoints(ns.train(tmp_path, "--load-dir", trained, steps=62)) == ["step-000000061.ckpt"]
    assert "--max-num-iterations was 60 and is now 62" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "drive", "message"),
    [
        (["--pipeline.model.scene.antialiasing", "False"], [], "antialiasing was True and is now False"),
        (["--pipeline.datamanager.hold-out-every", 0], [], "hold-out-every was 2 and is now 0"),
        ([], ["--speed", 30], " --speed was 9.0 and is now 30.0"),
    ],
)
def test_another_scene_or_drive_is_refused(ns, trained, tmp_path, flags, drive, message):
    arguments = ns.training(tmp_path, "--load-dir", trained, *flags, steps=70, drive=[*ns.drive, *drive])
    assert message in ns.refusal("ns-train", *arguments)
