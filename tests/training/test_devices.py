"""The real step without a GPU. A meta tensor has no values, so waiting for one raises, as does mixing devices."""

import sys
from dataclasses import replace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene

pytestmark = pytest.mark.parametrize("left_out", ["images", "sweeps"])


@pytest.mark.parametrize("options", [False, True])
def test_a_step_keeps_to_its_device_and_never_waits_for_it(drive, config, left_out, options, monkeypatch):
    # PyTorch's list of the devices with a fused Adam lacks meta.
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda _: None)
    config.correct_trajectory, config.keep_in_boxes, config.optimize_capture_poses = True, options, options
    config.side_sweeps = float(options)
    config.losses.normals = config.losses.planes = 0.1 * options
    scene = seed_scene(drive, drive.span, replace(preset("small").scene, lidar_opacity=options), config)
    training = Training(scene, replace(drive, **{left_out: ()}), config, 10)  # which may wait, to list Gaussians
    for module in (scene, *training.terms):
        move(module, "meta")
    losses = training.step(9)
    assert {value.device.type for value in losses.values()} == {"meta"}
    assert {"opacity", "deformation"} < set(losses) and ("planes" in losses) == options
    for rate in ("means", "decoders", "rig_turns", "deformation"):
        moments = [state["exp_avg"] for state in training.optimizers.by_name[rate].state.values()]
        assert moments and all(moment.is_meta for moment in moments)


def move(module, device):
    """As `to` does for a GPU: the parameters stay the objects that the optimisers hold."""
    for parameter in module.parameters():
        torch.utils.swap_tensors(parameter, torch.nn.Parameter(parameter.to(device), parameter.requires_grad))
    module.to(device)


@torch.no_grad()
def test_what_a_step_uploads_goes_to_the_gpu(drive, config, left_out):
    """A meta tensor takes a CPU's scalars and indices where a GPU would not. A fake one has no backward pass here."""
    config.side_sweeps = 1.0
    scene = seed_scene(drive, drive.span, preset("small").scene, config)
    training = Training(scene, replace(drive, **{left_out: ()}), config, 10)
    with FakeTensorMode(shape_env=ShapeEnv()):  # on card 1, since some tensors are cached by device
        for module in (each for part in (scene, *training.terms) for each in part.modules()):
            for table in (module._parameters, module._buffers):
                table.update(
                    {k: torch.empty(v.shape, dtype=v.dtype, device="cuda:1") for k, v in table.items() if v is not None}
                )
        losses, _ = training._forward(training.capture(5), 5)
    assert {value.device.type for value in losses.values()} == {"cuda"}
