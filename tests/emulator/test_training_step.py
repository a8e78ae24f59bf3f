"""The scene's rendering and losses, through the CUDA kernels. No ray is left out, so the tolerance is loose."""

import copy
from dataclasses import replace
from unittest import mock

import pytest
import torch
from kernels.rendering import assert_small, relative_errors

from splatad_ns.dataparsers.demo import Demo
from splatad_ns.kernels import backend
from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene


@pytest.fixture(scope="module")
def seeded():
    log, config = Demo(frames=3, width=48, height=32, cameras=1, beams=8, columns=160).read(), preset("small").training
    config.seeding = replace(config.seeding, lidar_points=1500, stereo_points=0, near_points=50, far_points=50)
    config.densification.max_gaussians = 2500
    return seed_scene(log, log.span, preset("small").scene, config), log, config


@pytest.mark.parametrize("kind", ["images", "sweeps"])
def test_the_cuda_kernels_give_the_cpus_gradients(seeded, kind):
    untouched, log, config = seeded

    def gradients():
        scene = copy.deepcopy(untouched)
        torch.manual_seed(0)
        losses, _ = Training(scene, log, config, steps=10).losses(getattr(log, kind)[1], progress=1.0)
        sum(losses.values()).backward()
        return {name: values.grad for name, values in scene.named_parameters() if values.grad is not None}

    with mock.patch.object(backend, "uses_cuda", lambda device: False):
        expected = gradients()
    assert expected["gaussians.params.means"].any()
    assert_small(relative_errors(gradients(), expected), 1e-2)
