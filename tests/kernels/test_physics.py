"""A moving sensor sees a moving point where it truly is when the row or the beam meets it.

The truth comes from the exact screw motion and a root finder, and shares nothing with the kernels' linearisation.
"""

import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.linalg import expm
from scipy.optimize import brentq

from kernels.rendering import on_device
from kernels.scenes import PERIOD, tensors
from splatad_ns.kernels import lidar_rasterization, rasterization


def seen_at(time, point, velocity, linear, angular):
    """The point in the frame of a sensor that is at the origin at time 0, with constant velocities in its own frame."""
    twist = np.zeros((4, 4))
    twist[:3, :3], twist[:3, 3] = np.cross(np.eye(3), angular), linear
    return (expm(-twist * time) @ np.append(point + velocity * time, 1))[:3]


def ball(point, velocity, radius):
    shape = {"quats": np.array([[1.0, 0, 0, 0]]), "scales": np.full((1, 3), radius), "opacities": np.array([0.9])}
    return shape | {"means": point[None], "velocities": velocity[None]}


@pytest.mark.parametrize(
    ("direction", "axis", "sign"),
    [("top_to_bottom", 1, 1), ("bottom_to_top", 1, -1), ("left_to_right", 0, 1), ("right_to_left", 0, -1)],
)
def test_a_row_shows_the_point_where_it_is_as_that_row_is_read(direction, axis, sign, device):
    size, focal, readout = np.array([96, 64]), 150.0, 0.03
    point, velocity = np.array([2.4, -1.6, 10.0]), np.array([-12.0, 5.0, 0.0])
    linear, angular = np.array([10.0, 0.0, 5.0]), np.array([0.3, 0.6, 0.1])

    def pixel(time):
        x, y, z = seen_at(time, point, velocity, linear, angular)
        return focal * np.array([x, y]) / z + size / 2

    truth = pixel(brentq(lambda t: t - sign * (pixel(t)[axis] / size[axis] - 0.5) * readout, -readout, readout))

    intrinsics = np.array([[focal, 0, size[0] / 2], [0, focal, size[1] / 2], [0, 0, 1]])
    camera = {"viewmats": np.eye(4), "Ks": intrinsics, "linear_velocity": linear, "angular_velocity": angular}
    arguments = ball(point, velocity, 0.05) | {"colors": np.ones((1, 1))} | {k: v[None] for k, v in camera.items()}
    timing = {"readout_time": readout, "readout_direction": direction}
    _, alphas, _ = rasterization(**on_device(tensors(arguments), device), width=96, height=64, **timing)
    rows, columns = np.mgrid[:64, :96] + 0.5
    found = [np.average(along, weights=alphas[0, ..., 0].detach().cpu().numpy()) for along in (columns, rows)]

    assert np.linalg.norm(truth - pixel(0)) > 4
    assert np.linalg.norm(truth - found) < 0.1


@pytest.mark.parametrize("spin", [1, -1])
@pytest.mark.parametrize(("degrees", "meetings"), [(60, 1), (-120, 1), (150, 1), (179, None), (-179, None)])
def test_a_beam_meets_the_point_where_it_is_as_that_beam_fires(degrees, meetings, spin, device):
    """At 30 m/s and 5 m. On the seam the point is met twice or not at all, as it moves with or against the beams."""
    spin_rate, height = spin * math.tau / PERIOD, 0.2
    point = 5 * np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees)), -0.1])
    velocity, linear, angular = np.array([-5.0, 0, 1]), np.array([25.0, 12.0, 0]), np.array([0, 0, 0.05])
    meetings = meetings or (2 if spin == -1 else 0)

    def spherical(time):
        x, y, z = seen_at(time, point, velocity, linear, angular) - [0, 0, height]
        return np.array([math.atan2(y, x), math.atan2(z, math.hypot(x, y)), math.hypot(x, y, z)])

    def lag(time):
        return math.remainder(spherical(time)[0] - spin_rate * time, math.tau)

    spans = pairwise(np.linspace(-PERIOD / 2, PERIOD / 2, 41))
    truths = [spherical(brentq(lag, a, b)) for a, b in spans if -1 < lag(a) * lag(b) < 0]
    assert len(truths) == meetings

    times, elevations = (
        x.ravel() for x in np.meshgrid(np.linspace(-0.5, 0.5, 720) * PERIOD, np.radians(range(-16, 0)))
    )
    rays = {"azimuths": spin_rate * times, "elevations": elevations, "times": times, "heights": 0 * times + height}
    lidar = {"viewmat": np.eye(4), "linear_velocity": linear, "angular_velocity": angular, "spin_rate": spin_rate}
    arguments = ball(point, velocity, 0.05) | {"features": np.ones((1, 1))} | rays | lidar
    _, alphas, meta = lidar_rasterization(**on_device(tensors(arguments), device))
    weights, ranges = (x.detach().cpu().numpy() for x in (alphas[:, 0], meta["median_range"]))

    unexplained = weights > 0
    for truth in truths:
        around = abs(rays["azimuths"] - truth[0]) < 0.1
        found = [np.average(x, weights=weights * around) for x in (rays["azimuths"], elevations, ranges)]
        assert np.degrees(np.linalg.norm((truth - spherical(0))[:2])) > 1
        assert np.degrees(np.linalg.norm((truth - found)[:2])) < 0.05
        assert abs(truth[2] - found[2]) < 0.005
        unexplained &= ~around
    assert not unexplained.any()


def test_a_flat_gaussian_has_the_ranges_of_a_slanted_plane(device):
    slant, azimuths = math.radians(50), np.radians(np.linspace(-1, 1, 21))
    disc = {"means": np.array([[20.0, 0, 0]]), "scales": np.array([[1e-3, 2, 2]]), "opacities": np.ones(1)}
    disc |= {"quats": np.array([[math.cos(slant / 2), 0, 0, math.sin(slant / 2)]]), "features": np.ones((1, 1))}
    arguments = tensors(disc | {"viewmat": np.eye(4), "azimuths": azimuths, "elevations": 0 * azimuths})
    found = lidar_rasterization(**on_device(arguments, device))[2]["median_range"].detach().cpu()
    truth = torch.tensor(20 * math.cos(slant) / np.cos(azimuths - slant))
    assert truth.max() - truth.min() > 0.8
    assert (found - truth).abs().max() < 0.015
