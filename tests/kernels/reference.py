"""The rendering equations in plain float64 PyTorch: every ray against every Gaussian, with no tiles or bounds.

Autograd supplies both the gradients and the Jacobians of the projections. The equations jump at a few
thresholds, where float32 may rightly land on either side, so each result says which rays are `undecided`.
"""

import math
from dataclasses import dataclass, replace

import lens_models
import torch
from torch import Tensor
from torch.func import jacrev, vmap

from splatad_ns.sensors import Lens

MIN_ALPHA, MAX_ALPHA, MIN_TRANSMITTANCE = 1 / 255, 0.999, 1e-4
MAX_ELEVATION, BEYOND_LIMIT, FARTHEST = math.radians(85), math.radians(60), math.radians(175)


@dataclass(frozen=True)
class GaussianParameters:
    """In the sensor's frame at time 0."""

    positions: Tensor
    covariances: Tensor
    velocities: Tensor
    opacities: Tensor
    features: Tensor

    def __getitem__(self, rows):
        return GaussianParameters(*(values[rows] for values in vars(self).values()))


def covariances(quats, scales):
    """R S² Rᵀ, where R takes v to q v q*."""
    unit = quats / quats.norm(dim=1, keepdim=True)
    w, u, basis = unit[:, None, :1], unit[:, None, 1:], torch.eye(3, dtype=quats.dtype)[None]
    axes = (basis + 2 * torch.linalg.cross(u, torch.linalg.cross(u, basis) + w * basis)) * scales[:, :, None]
    return axes.mT @ axes


def pose(means, quats, scales, opacities, features, velocities, sensor_from_body, linear, angular):
    """A point of the body at q moves at linear + angular × q. The last three arguments may have a row per Gaussian."""
    rotation = sensor_from_body[..., :3, :3]
    positions = (rotation @ means[..., None])[..., 0] + sensor_from_body[..., :3, 3]
    rates = linear + torch.linalg.cross(angular.expand_as(positions), positions)
    if velocities is not None:
        rates = rates + (rotation @ velocities[..., None])[..., 0]
    return GaussianParameters(
        positions, rotation @ covariances(quats, scales) @ rotation.mT, rates, opacities, features
    )


def camera(
    gaussians,
    intrinsics,
    width,
    height,
    *,
    readout_time=0.0,
    readout_direction="top_to_bottom",
    near_plane=0.01,
    far_plane=1e10,
    eps2d=0.3,
    antialiased=False,
    camera_model="pinhole",
    distortion=None,
):
    lens = Lens.of_matrix(width, height, intrinsics.tolist(), distortion)
    z = gaussians.positions.norm(dim=1) if lens.is_radial else gaussians.positions[:, 2]
    drawn = (near_plane <= z) & (z <= far_plane)
    if distortion:
        drawn &= _off_axis(gaussians.positions) <= min(lens.limit + BEYOND_LIMIT, FARTHEST)
    g, z, size = gaussians[drawn], z[drawn, None], intrinsics.new_tensor([width, height])
    if distortion:
        centres, jacobians = _through_lens(lens, g.positions)
    else:
        centres, jacobians = _ideal(camera_model, intrinsics, size, g.positions)

    pixels = torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1).double() + 0.5
    across, down = (pixels / size - 0.5).T
    shares = {"top_to_bottom": down, "bottom_to_top": -down, "left_to_right": across, "right_to_left": -across}
    times = readout_time * shares[readout_direction]
    offsets = pixels[:, None] - (centres + (jacobians @ g.velocities[..., None])[..., 0] * times[:, None, None])
    alphas = _alphas(offsets, jacobians @ g.covariances @ jacobians.mT, g.opacities, eps2d, antialiased)
    if (seen := lens.seen()) is not None:
        alphas = alphas * torch.tensor(seen).view(-1, 1)
    return _composite(alphas, z[:, 0], z.T.expand_as(alphas), g.features, 0 * times, 0 * times)


def _ideal(model, intrinsics, size, positions):
    """gsplat's three cameras."""
    focal, principal = intrinsics.diagonal()[:2], intrinsics[:2, 2]

    def to_pixel(point):
        aside, z = point[..., :2], point[..., 2:]
        if model == "fisheye":
            return focal * aside / aside.norm(dim=-1, keepdim=True) * _off_axis(point)[..., None] + principal
        return focal * aside / (z if model == "pinhole" else 1) + principal

    centres, z = to_pixel(positions), positions[:, 2:]
    if model == "pinhole":  # the Jacobian is taken no further out than 15% of the image beyond its edges
        positions = torch.cat([(centres.clamp(-0.15 * size, 1.15 * size) - principal) / focal * z, z], dim=1)
    return centres, _jacobians(to_pixel, positions)


def _through_lens(lens, positions):
    """Beyond the limit, the projection is linearised about the point on the limit with the same range and side."""
    sides = positions[:, :2] / positions[:, :2].norm(dim=1, keepdim=True)
    on_limit = torch.nn.functional.pad(math.sin(lens.limit) * sides, (0, 1), value=math.cos(lens.limit))
    beyond = (_off_axis(positions) > lens.limit)[:, None]
    anchors = torch.where(beyond, on_limit * positions.norm(dim=1, keepdim=True), positions)
    jacobians = _jacobians(lambda point: lens_models.to_pixel(lens, point), anchors)
    return lens_models.to_pixel(lens, anchors) + (jacobians @ (positions - anchors)[..., None])[..., 0], jacobians


def _off_axis(points):
    return torch.atan2(points[..., :2].norm(dim=-1), points[..., 2])


def lidar(
    gaussians,
    azimuths,
    elevations,
    *,
    times=None,
    heights=None,
    clear_ranges=None,
    measured_ranges=None,
    spin_rate=0.0,
    divergence=(3e-3, 1.5e-3),
    near_plane=0.2,
    far_plane=300.0,
    antialiased=True,
):
    times, heights, clear_ranges, measured_ranges = (
        torch.zeros_like(azimuths) if values is None else values
        for values in (times, heights, clear_ranges, measured_ranges)
    )
    phase = torch.exp(1j * (azimuths - spin_rate * times)).sum().angle()
    azimuths = _unwrap(azimuths, phase + spin_rate * times)
    g = replace(gaussians, positions=gaussians.positions - heights.mean() * heights.new_tensor([0, 0, 1]))
    heights = heights - heights.mean()

    # Each Gaussian is a candidate on three turns, and is linearised about the time at which that turn meets it.
    turns = torch.tensor([-1, 0, 1]).repeat(len(g.positions))
    g = g[torch.arange(len(g.positions)).repeat_interleave(3)]
    with torch.no_grad():
        heading = _unwrap(_spherical(g.positions)[:, 0], (azimuths.min() + azimuths.max()) / 2)
        heading = heading + math.tau * turns.double()
        for _ in range(2):
            met_at = ((heading - phase) / spin_rate if spin_rate else 0 * heading).clamp(times.min(), times.max())
            wrapped, elevation, distance = _spherical(g.positions + g.velocities * met_at[:, None]).T
            heading = _unwrap(wrapped, heading)
        kept = (near_plane <= distance) & (distance <= far_plane) & (elevation.abs() <= MAX_ELEVATION)
    g, met_at, whole_turns = g[kept], met_at[kept], (heading - wrapped)[kept]

    positions = g.positions + g.velocities * met_at[:, None]
    centres = _spherical(positions) + torch.nn.functional.pad(whole_turns[:, None], (0, 2))
    jacobians = _jacobians(_spherical, positions)
    rates = (jacobians @ g.velocities[..., None])[..., 0]
    seen = centres + rates * (times[:, None] - met_at)[..., None] - jacobians[..., 2] * heights[:, None, None]
    offsets = torch.stack([azimuths, elevations], dim=1)[:, None] - seen[..., :2]

    spread, blur = jacobians @ g.covariances @ jacobians.mT, divergence[0] * divergence[1]
    alphas = _alphas(offsets, spread[:, :2, :2], g.opacities, blur, antialiased)
    # The mean of range given direction.
    slopes = torch.linalg.solve(spread[:, :2, :2] + blur * torch.eye(2).double(), spread[:, :2, 2:])[..., 0]
    ranges = seen[..., 2] + (slopes * offsets).sum(dim=-1)
    beyond = offsets[..., 0].abs() - math.pi
    out = _composite(alphas * (beyond < 0), centres[:, 2], ranges, g.features, clear_ranges, measured_ranges)
    out["undecided"] |= ((beyond.abs() < 1e-5) & (alphas > MIN_ALPHA)).any(dim=1)
    return out


def _spherical(point):
    x, y, z = point.unbind(dim=-1)
    distance = (x * x + y * y + z * z).sqrt()
    return torch.stack([torch.atan2(y, x), torch.asin(z / distance), distance], dim=-1)


def _unwrap(angles, near):
    return near + (angles - near + math.pi) % math.tau - math.pi


def _jacobians(function, points):
    return vmap(jacrev(function))(points)


def _alphas(offsets, spread, opacities, blur, antialiased):
    """[rays, Gaussians], before the floor and the cap."""
    blurred = spread + blur * torch.eye(2).double()
    if antialiased:
        opacities = opacities * (spread.det() / blurred.det()).sqrt()
    squares = (torch.einsum("rni,nij->rnj", offsets, blurred.inverse()) * offsets).sum(dim=-1)
    return opacities * torch.exp(-0.5 * squares.clamp(max=100))


def _composite(raw, depths, ranges, features, clear_ranges, measured_ranges):
    """Front to back by the depth of the centres."""
    depths, order = depths.detach().sort(stable=True)
    raw, ranges, features = raw[:, order], ranges[:, order], features[order]
    unstopped = torch.where(raw >= MIN_ALPHA, raw.clamp(max=MAX_ALPHA), 0)
    left = (1 - unstopped.detach()).cumprod(dim=1)
    alphas = unstopped * (left > MIN_TRANSMITTANCE)
    after = (1 - alphas).cumprod(dim=1)
    before = after / (1 - alphas)
    weights = alphas * before

    alpha, expected = weights.sum(dim=1), (weights * ranges).sum(dim=1)
    mean, crossing = expected / alpha.clamp(min=1e-10), (after <= 0.5) & ((after <= 0.5).cumsum(dim=1) == 1)

    def near(values, threshold, tolerance):
        return (values - threshold).abs() < tolerance * threshold

    met, reached = alphas > 0, left > 0.99 * MIN_TRANSMITTANCE
    close_calls = reached & (near(raw, MIN_ALPHA, 1e-3) | near(raw, MAX_ALPHA, 2e-5) | near(left, 0.5, 2e-4))
    close_calls |= near(left, MIN_TRANSMITTANCE, 5e-4) | (met & near(depths, clear_ranges[:, None], 1e-6))
    close_calls |= met & near(ranges, measured_ranges[:, None], 1e-5)
    closeness = (measured_ranges[:, None] > 0) / (1 + (ranges - measured_ranges[:, None]).abs() / 0.4)
    ties = met[:, 1:] & met[:, :-1] & near(depths[1:], depths[:-1], 1e-6)
    return {
        "features": weights @ features,
        "alpha": alpha,
        "expected_depth": expected,
        "mean_depth": mean,
        "median_depth": torch.where(crossing.any(dim=1), (crossing * ranges).sum(dim=1), mean),
        "line_of_sight": (alphas * (depths < clear_ranges[:, None])).sum(dim=1),
        "agreement": (weights * closeness).sum(dim=1),
        "undecided": close_calls.any(dim=1) | ties.any(dim=1),
    }


def convolved(x, weight, bias, skip=0, relu=True):
    """A decoder's layer, on an image whose channels come last."""
    total = torch.conv2d(x.permute(2, 0, 1), weight, bias, padding="same").permute(1, 2, 0) + skip
    return total.relu() if relu else total
