import pytest
import torch

from kernels.passes import ssim_errors
from kernels.rendering import assert_small
from splatad_ns.kernels.ssim import mean_ssim


# One window; whole and broken patches of a GPU; more than one piece of a CPU's row.
@pytest.mark.parametrize(("height", "width"), [(11, 11), (26, 74), (43, 53), (12, 700)])
def test_the_value_and_gradients_match_the_reference(height, width, device):
    assert_small(ssim_errors(device, height, width), 1e-4)


def test_a_view_scores_as_its_copy_with_or_without_gradients(device):
    x, y = torch.rand(2, 3, 30, 40, generator=torch.Generator().manual_seed(0)).to(device).permute(0, 2, 3, 1)
    expected = mean_ssim(x.contiguous().requires_grad_(), y.contiguous()).item()
    with torch.no_grad():
        assert mean_ssim(x, y).item() == pytest.approx(expected, rel=1e-4)
        assert mean_ssim(x, x).item() == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(("first", "second"), [((10, 20, 3),) * 2, ((20, 20, 1),) * 2, ((20, 20, 3), (20, 19, 3))])
def test_images_that_do_not_fit_never_reach_a_kernel(first, second):
    with pytest.raises(ValueError, match="must"):
        mean_ssim(torch.zeros(first), torch.zeros(second))
