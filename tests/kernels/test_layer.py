import pytest
import torch

from splatad_ns.kernels.layer import layer


@pytest.mark.parametrize("side", [1, 3])
@pytest.mark.parametrize(("relu", "skipped"), [(True, True), (True, False), (False, False)])
@pytest.mark.parametrize(
    ("height", "width", "inputs", "outputs"), [(5, 7, 16, 16), (3, 193, 19, 33), (1, 1, 1, 2), (2, 96, 32, 6)]
)
def test_the_cpu_kernel_matches_pytorchs_convolution(height, width, inputs, outputs, side, relu, skipped):
    torch.manual_seed(0)
    shapes = [(height, width, inputs), (outputs, inputs, side, side), (outputs,), (height, width, outputs)]
    ours = [torch.randn(shape, requires_grad=True) for shape in shapes[: 3 + skipped]]
    theirs = [x.detach().double().requires_grad_() for x in ours]  # float64 goes through PyTorch
    weights = torch.randn(height, width, outputs)

    results = []
    for arguments in (ours, theirs):
        output = layer(*arguments, relu=relu)
        results.append([output, *torch.autograd.grad((output * weights).sum(), arguments)])

    for found, expected in zip(*results, strict=True):
        torch.testing.assert_close(found.double(), expected, rtol=1e-4, atol=1e-4)


def test_weights_of_another_width_are_refused():
    with pytest.raises(ValueError, match="weight"):
        layer(torch.zeros(2, 2, 4), torch.zeros(3, 5, 1, 1), torch.zeros(3))
