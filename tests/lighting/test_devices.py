from dataclasses import replace
from unittest import mock

import emulator
import numpy as np
import pytest
import torch
import yard as truth
from lighting_scores import frame_at

from splatad_ns.render.relight import Relight
from splatad_ns.sensors import Pinhole
from splatad_ns.simulation import Simulator

SMALL = replace(truth.LENS.with_lens(Pinhole(48, 32, 40.0, 40.0, 24.0, 12.0)), readout_time=0.03)
LAMP = {"type": "spot", "position": (12, 1, 0), "yaw_deg": 180, "pitch_deg": 20, "width_deg": 50}


def lit(scene, **settings):
    return Simulator(scene).with_lighting({"preset": "dusk", "lights": [LAMP], **settings})


def picture(scene, **settings):
    return lit(scene, **settings).render_camera(SMALL, 1.0)


def assert_alike(photo, other):
    assert np.mean(np.abs(photo.rgb.astype(int) - other.rgb) > 2) < 0.01 and np.ptp(other.rgb[20:]) > 50


def test_the_emulated_cuda_kernels_light_it_as_the_cpu_does(yard):
    if not emulator.available():
        pytest.skip("the emulator needs Linux, g++, cuda-bindings and no NVIDIA driver")
    expected = picture(yard.scene, headlights="none")
    with emulator.emulated():
        assert_alike(picture(yard.scene, headlights="none"), expected)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_gpu_lights_it_as_the_cpu_does(yard):
    assert_alike(picture(truth.yard().scene.cuda()), picture(yard.scene))


@pytest.mark.parametrize("normals", ["filtered", "learned"])
def test_no_tensor_is_made_on_the_default_device(yard, normals):
    """Such a one would stay on the CPU beside a scene on a GPU. Here it would be a meta tensor, and raise."""
    settings = {"normals": normals, "street_lamps": True}
    simulator = lit(yard.scene, **settings)
    frame, view = frame_at(simulator, SMALL, 1.0), yard.scene.camera_view(SMALL)
    relight = Relight(simulator.lighting, simulator.lights(1.0))
    with mock.patch.object(yard.scene, "camera_view", return_value=view), torch.device("meta"):
        relit = relight(frame).rgb
    np.testing.assert_allclose(255 * relit, picture(yard.scene, **settings).rgb, atol=0.51)
