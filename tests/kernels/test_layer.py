import pytest
import torch

from kernels.reference import convolved
from splatad_ns.kernels.layer import Filter, end_of_block, finish, layer


def with_gradients(function, arguments, weights, **options):
    output = function(*arguments, **options)
    return [output, *torch.autograd.grad(output, arguments, weights.to(output))]


@pytest.mark.parametrize("side", [1, 3])
@pytest.mark.parametrize(("relu", "skipped"), [(True, True), (True, False), (False, False)])
@pytest.mark.parametrize(
    ("height", "width", "inputs", "outputs"), [(5, 7, 16, 16), (3, 193, 19, 33), (1, 1, 1, 2), (9, 96, 32, 6)]
)
def test_the_cpu_kernel_matches_pytorchs_convolution(height, width, inputs, outputs, side, relu, skipped):
    torch.manual_seed(0)
    shapes = [(height, width, inputs), (outputs, inputs, side, side), (outputs,), (height, width, outputs)]
    ours = [torch.randn(shape, requires_grad=True) for shape in shapes[: 3 + skipped]]
    theirs = [x.detach().double().requires_grad_() for x in ours]
    weights = torch.randn(height, width, outputs)
    results = with_gradients(layer, ours, weights, relu=relu), with_gradients(convolved, theirs, weights, relu=relu)
    for found, expected in zip(*results, strict=True):
        torch.testing.assert_close(found.double(), expected, rtol=0, atol=2e-5 * expected.abs().max().item())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("relu", "skipped"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize("shape", [(5, 70, 16), (3, 5, 7), (1, 1, 1)])
def test_bias_skip_and_relu_in_one_pass_are_rounded_once(shape, relu, skipped, dtype, device):
    def plainly(sums, bias, skip=None):
        total = sums.float() + bias + (0 if skip is None else skip.float())
        return (total.relu() if relu else total).to(dtype)

    torch.manual_seed(0)
    sums, skip, weights = torch.randn(3, *shape).to(device, dtype)
    arguments = [x.requires_grad_() for x in (sums, torch.randn(shape[2]).to(device), skip)[: 2 + skipped]]
    found = with_gradients(lambda sums, bias, skip=None: finish(sums, bias, skip, relu), arguments, weights)
    torch.testing.assert_close(found, with_gradients(plainly, arguments, weights), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("skip_channels", "headed"), [(16, False), (24, True), (8, True), (24, False), (5, True)])
@torch.no_grad()
def test_a_blocks_end_in_bfloat16_is_that_in_float32(skip_channels, headed, device):
    def some_filter(outputs, inputs, side):
        return Filter(torch.randn(outputs, inputs, side, side).to(device) / 8, torch.randn(outputs).to(device))

    torch.manual_seed(0)
    x, skip = (torch.randn(7, 45, channels).to(device).bfloat16() for channels in (8, skip_channels))
    own, projection = some_filter(24, 8, 3), some_filter(24, skip_channels, 1) if skip_channels != 24 else None
    head = some_filter(6, 24, 1) if headed else None
    expected = convolved(x.float(), *own, convolved(skip.float(), *projection, relu=False) if projection else skip)
    expected = convolved(expected, *head, relu=False) if head else expected
    found = end_of_block(x, own, skip, projection, head)
    assert found.dtype == (torch.float32 if headed else torch.bfloat16)
    assert (found - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize("shape", [(3, 5, 1, 1), (3, 4, 5, 5)])
def test_weights_of_another_width_or_side_are_refused(shape):
    with pytest.raises(ValueError, match="weight"):
        layer(torch.zeros(2, 2, 4), torch.zeros(shape), torch.zeros(3))
