"""Values that are not finite are skipped, and no value crashes a kernel or spoils the other Gaussians."""

import math

import numpy as np
import pytest
import torch

from kernels.rendering import assert_small, differentiate, on_device, relative_errors, render, run
from kernels.scenes import GAUSSIAN_ARGUMENTS, camera_scene, keep_gaussians, lidar_scene, sweep

NOT_FINITE = (math.nan, math.inf, -math.inf)
EXTREMES = (0.0, -0.0, -1.0, 1e-42, 1e-20, 1e-9, 1e4, 1e9, -1e9, 1e19, 3e38, -3e38)
RAY_ARGUMENTS = ("azimuths", "elevations", "times", "heights")


def small_camera(**options):
    return camera_scene(60, width=21, height=18, **options)


def shaded_camera():
    return small_camera(colors=torch.rand(60, 4, 3, generator=torch.Generator().manual_seed(0)), sh_degree=1)


def small_lidar(**options):
    return lidar_scene(60, rays=sweep(steps=40), **options)


def assert_finite(results):
    assert not [name for name, values in results.items() if not values.isfinite().all()]


@pytest.mark.parametrize("make_scene", [small_camera, shaded_camera, small_lidar])
def test_a_gaussian_that_is_not_finite_is_as_good_as_absent(make_scene, device):
    scene, spoilt = make_scene(), 0
    for name in GAUSSIAN_ARGUMENTS:
        for value in NOT_FINITE if name in scene else ():
            row = scene[name][spoilt : spoilt + 1].view(-1)
            row[spoilt % len(row)] = value
            spoilt += 1
    scene["quats"][spoilt] = 0  # no rotation at all
    spoilt += 1

    found, expected = run(scene, device), run(keep_gaussians(scene, slice(spoilt, None)), device)
    for name in (f"d loss / d {name}" for name in GAUSSIAN_ARGUMENTS if name in scene):
        assert not found[name][:spoilt].any(), name
        found[name] = found[name][spoilt:]
    assert expected["alpha"].max() > 0.5
    assert_small(relative_errors(found, expected), 1e-4)


@pytest.mark.parametrize("make_scene", [small_camera, shaded_camera, small_lidar])
@pytest.mark.parametrize("value", NOT_FINITE)
def test_a_sensor_that_is_not_finite_sees_nothing(make_scene, value, device):
    places = {"viewmat": (0, 6, 11), "viewmats": (0, 6, 11), "Ks": (0, 5), "linear_velocity": (1,)}
    for name, indices in (places | {"angular_velocity": (2,)}).items():
        for index in indices if name in make_scene() else ():
            scene = make_scene()
            scene[name].view(-1)[index] = value
            assert not [key for key, values in run(scene, device).items() if values.any()], (name, index)


def test_a_ray_that_is_not_finite_meets_nothing_and_leaves_the_others_alone(device):
    rays = sweep(steps=40, turns=0.3, start=130)
    scene = lidar_scene(rays=rays | {"times": rays["times"] + 0.08})
    bad = 0
    for name in RAY_ARGUMENTS:
        scene[name][bad : bad + 3] = torch.tensor(NOT_FINITE)
        bad += 3
    arguments = on_device(scene, device)
    outputs = render(arguments)
    assert not any(values[:bad].any() for values in outputs.values())

    found = differentiate({name: values[bad:] for name, values in outputs.items()}, arguments)
    expected = run(
        scene | {name: scene[name][bad:] for name in (*RAY_ARGUMENTS, "clear_ranges", "measured_ranges")}, device
    )
    assert_small(relative_errors(found, expected), 1e-4)


def test_a_sweep_without_one_finite_ray_is_empty(device):
    scene = small_lidar()
    scene["times"][:] = math.nan
    assert not any(values.any() for values in run(scene, device).values())


@pytest.mark.parametrize("make_scene", [small_camera, small_lidar])
@pytest.mark.parametrize("mode", ["classic", "antialiased"])
def test_extreme_gaussians_give_finite_results(make_scene, mode, device):
    """Features stay moderate, since their sums may rightly overflow."""
    for seed in range(8):
        scene, rng = make_scene(seed=seed, rasterize_mode=mode), np.random.default_rng(seed)
        for name in ("means", "quats", "scales", "opacities", "velocities"):
            for row in rng.integers(60, size=8):
                values = scene[name][row : row + 1].view(-1)
                values[rng.choice([slice(None), rng.integers(len(values))])] = rng.choice(EXTREMES)
        results = run(scene, device)
        assert_finite(results)
        assert 0 <= results["alpha"].min() < results["alpha"].max() <= 1


@pytest.mark.parametrize("make_scene", [small_camera, small_lidar])
def test_any_bits_in_any_tensor_leave_alpha_between_0_and_1(make_scene, device):
    rng = np.random.default_rng(0)
    for name in [name for name, value in make_scene().items() if torch.is_tensor(value)] * 2:
        scene = make_scene()
        bits = scene[name].view(-1).view(torch.int32)
        places = rng.integers(len(bits), size=len(bits) // 4 + 1)
        bits[places] = torch.tensor(rng.integers(-(2**31), 2**31, len(places)), dtype=torch.int32)
        alpha = run(scene, device)["alpha"]
        assert 0 <= alpha.min() <= alpha.max() <= 1, name


@pytest.mark.parametrize("make_scene", [small_camera, small_lidar])
def test_tensors_need_not_be_contiguous(make_scene, device):
    def strided(arguments):
        spread = {k: torch.stack([v, v], dim=-1)[..., 1] for k, v in arguments.items() if torch.is_tensor(v)}
        return render(arguments | spread)

    assert_small(relative_errors(run(make_scene(), device, renderer=strided), run(make_scene(), device)), 1e-4)
