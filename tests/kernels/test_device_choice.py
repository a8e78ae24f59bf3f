import pytest
import torch
from gpu_hosts import pretend_host

from splatad_ns.kernels.devices import DeviceError, choose_device


@pytest.mark.parametrize(("gpu", "driver", "cuda"), [("L4", 580, "13.0"), ("V100", 535, "12.6"), ("B200", 590, "13.0")])
def test_a_usable_gpu_is_chosen_unless_the_cpu_is_asked_for(monkeypatch, tmp_path, gpu, driver, cuda):
    pretend_host(monkeypatch, tmp_path, gpu, driver, cuda)
    assert [choose_device(name, pytest.fail).type for name in (None, "cuda", "cpu")] == ["cuda", "cuda", "cpu"]
    assert choose_device(torch.device("cuda", 1), pytest.fail) == torch.device("cuda", 1)


@pytest.mark.parametrize(
    ("gpu", "driver", "cuda", "words"),
    [
        ("A100", 550, "13.0", r"driver 550 is too old for CUDA 13.0. Install NVIDIA driver 580 or later, or the cu126"),
        ("A100", 460, "13.0", r"driver 460 is too old for CUDA 13.0. Install NVIDIA driver 580 or later\."),
        ("B200", 570, "13.0", r"Install NVIDIA driver 580 or later\."),
        ("A100", 580, None, r"built without CUDA. Install the cu130 wheels of torch and torchvision\."),
        ("A100", 550, None, r"built without CUDA. Install the cu126 wheels [^,]*$"),
        ("V100", 580, "13.0", r"no code for compute capability 7.0. Install the cu126"),
        ("V100", 470, "13.0", r"no code for compute capability 7.0. Install the cu126 .*, and NVIDIA driver 525"),
        ("B200", 570, "12.6", r"no code for compute capability 10.0. Install the cu130 .*, and NVIDIA driver 580"),
        ("K80", 470, "12.6", r"no wheel of PyTorch has code for compute capability 3.7"),
    ],
)
def test_an_unusable_gpu_gets_its_driver_or_wheel_named(monkeypatch, tmp_path, gpu, driver, cuda, words):
    pretend_host(monkeypatch, tmp_path, gpu, driver, cuda)
    with pytest.warns(UserWarning, match=f"The CPU is used. .* cannot use the NVIDIA {gpu}: .*{words}") as caught:
        assert choose_device(None).type == "cpu"
    with pytest.raises(DeviceError) as refusal:
        choose_device("cuda")
    assert str(caught[0].message).removeprefix("The CPU is used. ") in str(refusal.value)
    assert choose_device("cpu", pytest.fail).type == "cpu"


@pytest.mark.parametrize(("gpu", "words"), [(None, "driver 580 or later"), ("A100", "CUDA_VISIBLE_DEVICES is ''")])
def test_without_a_visible_gpu_the_cpu_is_the_default_and_cuda_is_refused(monkeypatch, tmp_path, gpu, words):
    pretend_host(monkeypatch, tmp_path, gpu, driver=550)
    if gpu:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert choose_device(None, pytest.fail).type == "cpu"
    with pytest.raises(DeviceError, match=words):
        choose_device("cuda")
