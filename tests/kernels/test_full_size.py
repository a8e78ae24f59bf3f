"""What only a GPU can show: parity with the CPU at full size, and launches on other streams and GPUs.

The emulator takes the first at a small size, which keeps the test itself in working order.
"""

import numpy as np
import pytest
import torch

from kernels.rendering import assert_small, on_device, relative_errors, render, run
from kernels.scenes import camera_scene, lidar_scene, sweep
from splatad_ns.kernels import backend as launching

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def street_camera(share):
    size = {"width": round(1920 * share**0.5), "height": round(1080 * share**0.5)}
    return camera_scene(round(500_000 * share), channels=16, depths=(3, 60), sizes=(0.005, 0.15), **size)


def street_lidar(share):
    rays = sweep(np.linspace(-25, 3, 64), round(2000 * share))
    return lidar_scene(round(500_000 * share), rays=rays, channels=16, ranges=(5, 80), sizes=(0.01, 0.2))


@pytest.mark.parametrize("backend", ["cuda-emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("make_scene", [street_camera, street_lidar])
def test_cuda_agrees_with_the_cpu(make_scene, device, monkeypatch):
    """Rays on a threshold may rightly differ. The few that do are left out, and the rest must agree closely."""
    scene = make_scene(1 if device.type == "cuda" else 0.01)

    def on_both(work):
        with monkeypatch.context() as patch:
            patch.setattr(launching, "uses_cuda", lambda device: False)
            expected = work("cpu")
        return work(device), expected

    found, expected = on_both(lambda where: {k: v.detach().cpu() for k, v in render(on_device(scene, where)).items()})
    close = [torch.isclose(found[name], expected[name], rtol=1e-3, atol=1e-3) for name in expected]
    decided = torch.column_stack(close).all(dim=1)
    assert decided.float().mean() > 0.99
    assert (expected["alpha"] > 0).float().mean() > 0.2
    assert_small(relative_errors(*on_both(lambda where: run(scene, where, decided))), 5e-3)


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("make_scene", [camera_scene, lidar_scene])
def test_kernels_wait_their_turn_on_the_current_stream(make_scene):
    def after_a_delay(arguments):
        means = torch.zeros_like(arguments["means"])
        torch.cuda._sleep(10**8)  # on any other stream, a kernel would still find zeros
        return render(arguments | {"means": means.add_(arguments["means"])})

    expected = run(make_scene(), "cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        found = run(make_scene(), "cuda", renderer=after_a_delay)
    assert_small(relative_errors(found, expected), 1e-4)


@pytest.mark.gpu
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_a_gpu_need_not_be_the_current_one():
    assert_small(relative_errors(run(camera_scene(), "cuda:1"), run(camera_scene(), "cuda:0")), 1e-4)
    assert torch.cuda.current_device() == 0
