"""Without a GPU: a fake or meta tensor has no values, so waiting for one raises, as does mixing devices."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from splatad_ns.training.presets import preset
from splatad_ns.training.training import Training, seed_scene

pytestmark = pytest.mark.parametrize("kind", ["images", "sweeps"])


@torch.no_grad()
def test_rendering_and_losses_keep_to_the_gpu(drive, config, kind):
    scene = seed_scene(drive, drive.span, preset("small").scene, config)
    training = Training(scene, drive, config, 10)
    with FakeTensorMode(shape_env=ShapeEnv()):
        for module in scene.modules():
            for table in (module._parameters, module._buffers):
                table.update(
                    {k: torch.empty(v.shape, dtype=v.dtype, device="cuda:0") for k, v in table.items() if v is not None}
                )
        losses, _ = training.losses(getattr(drive, kind)[1], progress=0.5)
    assert {value.device.type for value in losses.values()} == {"cuda"}


def test_the_backward_pass_keeps_to_its_device_and_never_waits_for_it(drive, config, kind):
    config.correct_trajectory = True
    scene = seed_scene(drive, drive.span, preset("small").scene, config)
    training = Training(scene, drive, config, 10)  # which may wait, once, to list the Gaussians that deform
    scene.to("meta")
    losses, _ = training.losses(getattr(drive, kind)[1], progress=0.5)
    torch.stack(list(losses.values())).sum().backward()
    learned = (*scene.gaussians.parameters(), scene.rig.trajectory_rotvecs, scene.deformation.offsets)
    assert all(values.grad.is_meta for values in learned)
