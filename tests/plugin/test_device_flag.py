"""The device of the `ns-*` commands, on a machine whose GPU PyTorch cannot use."""

import pytest
from gpu_hosts import pretend_host

CURE = "Install NVIDIA driver 580 or later"


@pytest.fixture
def old_driver(monkeypatch, tmp_path):
    pretend_host(monkeypatch, tmp_path, "A100", driver=550)


@pytest.mark.parametrize("flag", ["--machine.device-type cuda", "--machine.device_type=cuda"])
def test_an_explicit_cuda_is_refused(ns, trained, old_driver, tmp_path, flag):
    assert CURE in ns.refusal("ns-train", *ns.training(tmp_path, *flag.split()))
    assert CURE in ns.refusal("ns-train", "splatad-small", "--load-config", trained / "config.yml", *flag.split())
    assert not (tmp_path / "drive").exists()


def test_a_stored_cuda_is_refused_until_the_cpu_is_asked_for(ns, old_driver, tmp_path, capsys):
    ns("ns-train", *ns.training(tmp_path, steps=1))
    said = capsys.readouterr().out
    assert "Warning: The CPU is used." in said and CURE in said and "Training on cpu" in said

    config = tmp_path / "drive/splatad-small/run/config.yml"
    config.write_text(config.read_text().replace("device_type: cpu", "device_type: cuda"))
    repeating = ("ns-train", "splatad-small", "--load-config", config)
    assert CURE in ns.refusal(*repeating)
    assert "Leave out --max-num-iterations" in ns.refusal(*repeating, "--max-num-iterations", 5)
    ns(*repeating, "--machine.device-type", "cpu")
    assert "Training on cpu" in capsys.readouterr().out


def test_scoring_names_the_wheel_for_a_gpu_that_pytorch_has_no_code_for(ns, trained, monkeypatch, tmp_path):
    pretend_host(monkeypatch, tmp_path, "V100")
    assert "Install the cu126 wheels" in ns.refusal(ns.score, trained)
