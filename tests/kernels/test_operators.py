"""The kernels as PyTorch operators: on the right device, with no hidden waits, and true to their fakes."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._python_dispatch import TorchDispatchMode

from kernels.rendering import on_device, render, run
from kernels.scenes import camera_scene, lidar_scene, sweep

SCENES = {
    "camera": lambda: camera_scene(30, width=21, height=18, backgrounds=torch.ones(1, 3)),
    "unpacked camera": lambda: camera_scene(30, width=21, height=18, channels=19, packed=False),
    "shaded camera": lambda: camera_scene(30, width=21, height=18, colors=torch.ones(30, 4, 3), sh_degree=1),
    "lidar": lambda: lidar_scene(30, rays=sweep(steps=30)),
}
OPERATORS = {"cull", "project_forward", "bin", "blend_forward", "blend_backward", "project_backward"}


class Calls(TorchDispatchMode):
    """Records each operator that is called, with its arguments."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.calls.append((operator, args))
        return operator(*args, **kwargs or {})


def on_fake_gpu(scene):
    return {k: torch.empty(v.shape, device="cuda:0") if torch.is_tensor(v) else v for k, v in scene.items()}


@pytest.mark.parametrize("name", SCENES)
def test_rendering_keeps_to_the_gpu_and_waits_only_for_counts(name):
    """Fake tensors refuse to mix devices. A wait for a value shows as an operator whose result depends on data."""
    scene = SCENES[name]()
    with FakeTensorMode(shape_env=ShapeEnv()), Calls() as mode:
        outputs = render(on_fake_gpu(scene))
    assert {values.device for values in outputs.values()} == {torch.device("cuda:0")}
    assert {k: v.shape for k, v in outputs.items()} == {k: v.shape for k, v in render(scene).items()}

    def waits(operator, args):
        if operator is torch.ops.aten.index.Tensor:
            return any(index is not None and index.dtype == torch.bool for index in args[1])
        return bool({torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(operator.tags))

    assert [str(call[0]) for call in mode.calls if waits(*call)] == []
    assert not [call for call in mode.calls if call[0] is torch.ops.aten._to_copy.default and call[1][0].is_cpu]


@pytest.mark.parametrize("name", SCENES)
def test_the_backward_pass_reads_no_value_and_keeps_to_its_device(name):
    scene = on_device(SCENES[name](), "meta")
    sum(values.sum() for values in render(scene).values()).backward()
    for leaf in (value for value in scene.values() if torch.is_tensor(value) and value.requires_grad):
        assert leaf.grad.is_meta and leaf.grad.shape == leaf.shape


@pytest.mark.parametrize("name", ["camera", "lidar"])
def test_each_operator_agrees_with_its_schema_and_its_fake(name, device):
    with Calls() as mode:
        run(SCENES[name](), device)
    calls = {operator: args for operator, args in mode.calls if operator.namespace == "splatad"}
    assert {operator.name().removeprefix("splatad::") for operator in calls} >= OPERATORS
    for operator, args in calls.items():
        # Gradients are attached in pipeline.py, so the operators themselves never see a tensor that wants one.
        detached = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, args)
        torch.library.opcheck(operator, detached, test_utils=("test_schema", "test_faketensor"))
