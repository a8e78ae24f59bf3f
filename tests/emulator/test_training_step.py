"""The real training step, through the CUDA kernels. No ray is left out, so the tolerance is loose."""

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
    config.seeding = replace(
        config.seeding, lidar_points=1000, ground_points=500, stereo_points=0, near_points=50, far_points=50
    )
    config.densification.max_gaussians = 2500
    return seed_scene(log, log.span, preset("small").scene, config), log, config


@pytest.mark.parametrize("left_out", ["images", "sweeps"])
def test_a_step_on_the_cuda_kernels_has_the_cpus_losses_and_gradients(seeded, left_out):
    untouched, log, config = seeded

    def step():
        """After one step, Adam's first moment is a tenth of the gradient."""
        scene = copy.deepcopy(untouched)
        training = Training(scene, replace(log, **{left_out: ()}), config, steps=10)
        losses = torch.stack(list(training.step(9).values()))
        states = {value: state for each in training.optimizers.by_name.values() for value, state in each.state.items()}
        moments = {name: states[value]["exp_avg"] for name, value in scene.named_parameters() if states.get(value)}
        return moments | {"losses": losses}

    with mock.patch.object(backend, "uses_cuda", lambda device: False):
        expected = step()
    assert expected["gaussians.params.means"].any()
    assert_small(relative_errors(step(), expected), 1e-2)
