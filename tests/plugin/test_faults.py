"""Training that is stopped, killed, or runs out of disk, memory or finite numbers."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
import torch
from run_folders import assert_same_scene, checkpoints

from splatad_ns.scene.file import load_scene
from splatad_ns.training.training import Training

RUN = "drive/splatad-small/run"


@pytest.fixture
def after_step(monkeypatch):
    """Calls a function with the training, once it has taken that step."""

    def arrange(at, act, take=Training.step):
        def step(self, step):
            losses = take(self, step)
            return (act(self) or losses) if step == at else losses

        monkeypatch.setattr(Training, "step", step)

    return arrange


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_saves_and_the_run_goes_on_as_an_unbroken_one(ns, trained, tmp_path, after_step, capsys, stop):
    handler = signal.getsignal(stop)
    after_step(52, lambda _: signal.raise_signal(stop))
    with pytest.raises(SystemExit) as caught:
        ns.train(tmp_path, "--load-dir", trained, "--load-step", 40, steps=60)
    assert caught.value.code == 128 + stop and signal.getsignal(stop) is handler
    assert f"--load-dir {tmp_path / RUN}" in capsys.readouterr().out
    assert checkpoints(tmp_path / RUN) == ["step-000000052.ckpt"]
    assert_same_scene(ns.train(tmp_path, "--load-dir", tmp_path / RUN, steps=60), trained)


def test_a_second_ctrl_c_does_not_wait_for_the_save(ns, tmp_path, after_step, request):
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    after_step(1, lambda _: signal.raise_signal(signal.SIGINT) or signal.raise_signal(signal.SIGINT))
    assert not (ns.train(tmp_path, steps=9) / "nerfstudio_models").exists()


def test_a_run_killed_while_it_saves_ends_as_an_unbroken_one(ns, trained, tmp_path):
    """The half-written checkpoint is a pipe here, so that the process is sure to be inside the save."""
    folder = tmp_path / RUN / "nerfstudio_models"
    folder.mkdir(parents=True)
    os.mkfifo(draft := folder / ".step-000000050.ckpt.part")
    flags = ["--machine.device-type", "cpu", "--steps-per-save", 5]
    arguments = ns.training(tmp_path, *flags, "--load-dir", trained, "--load-step", 40, steps=60)
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with (
        open(os.open(draft, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe,
        subprocess.Popen(ns.line("ns-train", *arguments), env=os.environ | threads) as process,
    ):
        while not (written := pipe.read(1000)) and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    draft.unlink(), draft.write_bytes(written)
    assert process.returncode == -signal.SIGKILL
    assert checkpoints(tmp_path / RUN) == [draft.name, "step-000000045.ckpt"]
    assert_same_scene(ns.train(tmp_path, *flags, "--load-dir", tmp_path / RUN, steps=60), trained)
    assert checkpoints(tmp_path / RUN) == ["step-000000059.ckpt"]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("draft", [".scene.safetensors.part", "nerfstudio_models/.step-000000004.ckpt.part"])
def test_a_full_disk_leaves_the_last_checkpoint(ns, tmp_path, after_step, draft):
    after_step(3, lambda _: (tmp_path / RUN / draft).symlink_to("/dev/full"))
    message = ns.refusal("ns-train", *ns.training(tmp_path, "--steps-per-save", 2, steps=9))
    assert "No space left" in message and "step-000000002.ckpt" in message
    assert checkpoints(tmp_path / RUN) == ["step-000000002.ckpt"]
    assert ns.score(tmp_path / RUN)["results"]["psnr"] > 5


def test_a_disk_that_fills_halfway_through_a_checkpoint_is_named(ns, tmp_path, after_step):
    def leave_room_for_the_scene_alone(_):
        room = (tmp_path / RUN / "scene.safetensors").stat().st_size * 2
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    after_step(3, leave_room_for_the_scene_alone)
    try:
        message = ns.refusal("ns-train", *ns.training(tmp_path, "--steps-per-save", 2, steps=9))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in message and checkpoints(tmp_path / RUN) == ["step-000000002.ckpt"]


def spoil_the_decoder(training):
    training.scene.camera_decoder.last.bias.data[0] = torch.nan


def spoil_the_loss(training):
    return {"l1": torch.tensor(torch.inf, device=training.scene.device)}


@pytest.mark.parametrize(
    ("spoil", "at", "named"),
    [(spoil_the_decoder, 4, "camera_decoder.last.bias"), (spoil_the_loss, 3, "by step 5, the loss")],
)
def test_what_is_not_finite_is_never_saved(ns, tmp_path, after_step, spoil, at, named):
    after_step(at, spoil)
    message = ns.refusal("ns-train", *ns.training(tmp_path, "--steps-per-save", 2, steps=9))
    assert named in message and checkpoints(tmp_path / RUN) == ["step-000000002.ckpt"]
    assert all(values.isfinite().all() for values in load_scene(tmp_path / RUN / "scene.safetensors").parameters())


def test_a_diverged_run_ends_long_before_its_next_save(ns, tmp_path, after_step):
    after_step(3, spoil_the_loss)
    assert "by step 11" in ns.refusal("ns-train", *ns.training(tmp_path, steps=900))


def fill_the_gpu(_):
    raise torch.OutOfMemoryError("CUDA out of memory.")


@pytest.mark.parametrize("exhaust", [lambda _: torch.empty(2**58), lambda _: np.empty(2**57), fill_the_gpu])
def test_running_out_of_memory_names_the_flag(ns, tmp_path, after_step, exhaust):
    after_step(0, exhaust)
    assert "max-gaussians" in ns.refusal("ns-train", *ns.training(tmp_path))


def test_scores_need_a_json_file(ns, trained, tmp_path):
    arguments = ["--load-config", trained / "config.yml", "--output-path", tmp_path / "scores.txt"]
    assert "ends in .json" in ns.refusal("ns-eval", *arguments)
