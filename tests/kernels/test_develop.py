"""The two ends of a decoder, against the same in PyTorch's operators and float64."""

import pytest
import torch
from torch.nn.functional import grid_sample, normalize

from splatad_ns.geometry.motion import quaternion_to_matrix
from splatad_ns.kernels.develop import HORIZON, Surround, decoder_inputs, develop, quantise
from splatad_ns.kernels.lenses import PixelRays
from splatad_ns.sensors import Pinhole

HEIGHT, WIDTH = 13, 27
LENS = Pinhole(WIDTH, HEIGHT, 9, 11, 12, 7.5)
ROTATION = quaternion_to_matrix(torch.tensor([0.5, -0.55, 0.5, -0.45]))
ROWS, COLUMNS = torch.meshgrid(torch.arange(HEIGHT) + 0.5, torch.arange(WIDTH) + 0.5, indexing="ij")
RAYS = torch.stack([*LENS.unproject(COLUMNS, ROWS)[:2], torch.ones(HEIGHT, WIDTH)], dim=2)
DIRECTIONS = normalize(RAYS @ ROTATION.T, dim=2)


def rays_on(device, tabled):
    return PixelRays(RAYS.to(device)) if tabled else PixelRays.of(LENS, device)


def sampled(planes, places, corners):
    return grid_sample(planes[None], places[None].double(), padding_mode="border", align_corners=corners)[0].permute(
        1, 2, 0
    )


def plainly(base, alpha, corrections, sky, flat_field, glare, background, window, seen):
    up, clear = DIRECTIONS[..., 2:], 1 - alpha[..., None]
    sky = sampled(sky, 0.9 * DIRECTIONS[..., :2] / (1 + up.clamp(min=HORIZON)), corners=False)
    places = 2 * torch.stack([COLUMNS / WIDTH / window[0], ROWS / HEIGHT / window[1]], dim=2) - 1
    decoded = (base + clear * (up > HORIZON) * sky) * (1 + corrections[..., :3]) + corrections[..., 3:]
    rgb = decoded * sampled(flat_field, places, corners=True) + clear * (up <= HORIZON) * background
    rgb = (rgb + sampled(glare, places, corners=True)) * seen[..., None]
    return rgb.clamp(0, 1), rgb


@pytest.mark.parametrize(("tabled", "window", "field"), [(False, (1, 1), (12, 16)), (True, (0.7, 0.9), (1, 1))])
def test_the_picture_and_its_gradients(tabled, window, field, device):
    torch.manual_seed(0)
    size = HEIGHT, WIDTH
    values = [torch.rand(shape) for shape in ((*size, 16), size, (*size, 6), (3, 8, 8), (3, *field), (3, 4, 8))]
    values[2] -= 0.7
    background, seen, weights = torch.rand(3), torch.rand(size) > 0.2, torch.randn(2, *size, 3)
    ours, theirs = (
        [x.to(*where).requires_grad_() for x in map(torch.clone, values)] for where in ([device], [torch.float64])
    )
    around = rays_on(device, tabled), ROTATION.to(device), background.to(device), *ours[3:], window, seen.to(device)
    found = develop(ours[0][..., :3], *ours[1:3], Surround(*around))
    expected = plainly(theirs[0][..., :3], *theirs[1:], background, window, seen)
    assert 0.2 < (DIRECTIONS[..., 2] > HORIZON).float().mean() < 0.8 and expected[1].min() < 0 < 1 < expected[1].max()
    found += torch.autograd.grad(found, ours, tuple(weights.to(device)))
    expected += torch.autograd.grad(expected, theirs, tuple(weights.double()))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5, check_dtype=False, check_device=False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize(("channels", "tabled"), [(13, False), (0, True), (6, True)])
def test_a_decoder_is_given_features_and_directions(channels, tabled, dtype, device):
    blended = torch.randn(HEIGHT, WIDTH, 3 + channels).to(device).requires_grad_()
    rays, part = rays_on(device, tabled), (slice(4, 9), slice(2, 21))
    inputs = decoder_inputs(blended[*part, 3:], rays.cropped(*part), ROTATION.to(device), dtype)
    assert torch.equal(inputs[..., :channels], blended[*part, 3:].to(dtype))
    torch.testing.assert_close(inputs[..., channels:].cpu(), DIRECTIONS[part].to(dtype))
    (gradient,) = torch.autograd.grad(inputs, blended, inputs.detach())
    assert torch.equal(gradient[*part, 3:], inputs[..., :channels].float()) and not gradient[..., :3].any()


def test_colours_go_to_the_nearest_level(device):
    levels = torch.arange(3 * 11 * 9).remainder(256).view(11, 9, 3)
    found = quantise(((levels + 0.98 * (torch.rand(levels.shape) - 0.5)) / 255).to(device))
    assert found.tolist() == levels.tolist()


def test_an_array_of_another_shape_is_refused():
    with pytest.raises(ValueError, match=r"table must have shape \[4, 5, 3\]"):
        decoder_inputs(torch.zeros(4, 5, 2), PixelRays(RAYS), ROTATION, torch.float32)
