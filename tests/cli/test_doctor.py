import contextlib
from unittest import mock

import emulator
import pytest
import torch
from gpu_hosts import pretend_host

from splatad_ns.kernels import backend


@pytest.fixture
def gpu():
    """The emulator as the GPU, which the CPU's side of the comparison must leave."""
    if not emulator.available():
        pytest.skip("the emulator needs Linux, g++, cuda-bindings and no NVIDIA driver")

    @contextlib.contextmanager
    def on_the_cpu(name, plain=backend.cpu_build):
        with plain(name), mock.patch.object(backend, "uses_cuda", lambda device: False):
            yield

    with emulator.emulated(), mock.patch.object(backend, "cpu_build", on_the_cpu):
        yield


def test_on_a_cpu_it_names_the_build_and_passes(splatad):
    text = splatad("doctor", "--device", "cpu")
    assert backend.name(torch.device("cpu")) in text and torch.__version__.partition("+")[0] in text
    assert "sweep's gradient" in text and "The kernels work on cpu" in text


def test_on_a_gpu_it_names_the_driver_and_passes(splatad, gpu):
    text = " ".join(splatad("doctor").split())
    assert "Back end cuda" in text and "Driver CUDA 13.0" in text and "The kernels work" in text


@pytest.mark.parametrize(
    ("fault", "message"), [("1.1f * ", "off by more than 0.002: image's gradient, sweep's"), ("? ", "did not run")]
)
def test_a_wrong_or_broken_kernel_fails_it(splatad, gpu, fault, message):
    camera, lidar = "weight * v_blended[c]", "its_weight * v_channel"
    with (
        emulator.mutated("cuda/blend.cu", camera, fault + camera),
        emulator.mutated("cuda/blend_rays.cu", lidar, fault + lidar),
        pytest.raises(SystemExit, match=message),
    ):
        splatad("doctor")


@pytest.mark.parametrize(("gpu", "words"), [(None, "finds no CUDA GPU"), ("A100", "driver 580 or later, or the cu126")])
def test_a_missing_or_unusable_gpu_is_named(splatad, monkeypatch, tmp_path, gpu, words):
    pretend_host(monkeypatch, tmp_path, gpu, driver=550)
    assert any(line.split()[:1] == ["GPU"] and words in line for line in splatad("doctor").splitlines())
    with pytest.raises(SystemExit, match=words):
        splatad("doctor", "--device", "cuda")
