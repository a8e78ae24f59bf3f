"""The parity check: a small image and sweep with their gradients, on a device and in the plainest CPU build."""

import math

import torch
from torch import Tensor

from splatad_ns.kernels import backend, lidar_rasterization, rasterization

TOLERANCE = 2e-3
"""On ‖found − expected‖ / ‖expected‖."""
COUNT, WIDTH, HEIGHT, BEAMS, COLUMNS, PERIOD = 400, 64, 48, 8, 200, 0.1


def relative_errors(device: torch.device) -> dict[str, float]:
    """How far each result on a device lies from the scalar build's. It is NaN if a result is not finite."""
    found = _results(device)
    with backend.cpu_build("scalar"):
        expected = _results(torch.device("cpu"))
    return {name: float((found[name] - value).norm() / value.norm()) for name, value in expected.items()}


def _results(device: torch.device) -> dict[str, Tensor]:
    generator = torch.Generator().manual_seed(0)

    def uniform(low: float, high: float, *shape: int) -> Tensor:
        return (low + (high - low) * torch.rand(shape, generator=generator)).to(device)

    # The Gaussians surround both sensors. They are faint, so that no ray ends on a threshold.
    shapes = uniform(-8, 8, COUNT, 3), uniform(-1, 1, COUNT, 4), uniform(0.1, 0.8, COUNT, 3)
    gaussians = (*shapes, uniform(0.1, 0.5, COUNT), uniform(0, 1, COUNT, 16))
    for values in gaussians:
        values.requires_grad_()
    pose, speed = torch.eye(4, device=device), uniform(-20, 20, 3)
    matrix = torch.tensor([[[WIDTH, 0, WIDTH / 2], [0, WIDTH, HEIGHT / 2], [0, 0, 1]]], device=device)
    image, _, _ = rasterization(
        *gaussians, pose[None], matrix, WIDTH, HEIGHT, near_plane=1.0, linear_velocity=speed[None], readout_time=0.03
    )
    times, spin_rate = uniform(-PERIOD / 2, PERIOD / 2, BEAMS * COLUMNS), math.tau / PERIOD
    elevations = uniform(-0.4, 0.2, BEAMS).repeat(COLUMNS)
    features, _, meta = lidar_rasterization(
        *gaussians, pose, spin_rate * times, elevations, times=times, spin_rate=spin_rate, linear_velocity=speed
    )
    found: dict[str, Tensor] = {}
    for name, output in (("image", image), ("sweep", torch.column_stack([features, meta["expected_range"]]))):
        gradients = torch.autograd.grad(output, gaussians, uniform(0, 1, *output.shape))
        found |= {name: output.detach(), f"{name}'s gradient": torch.cat([each.flatten() for each in gradients])}
    return {name: values.cpu() for name, values in found.items()}
