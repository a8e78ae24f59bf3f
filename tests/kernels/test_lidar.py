"""`lidar_rasterization` against the reference: outputs and every gradient."""

import functools

import numpy as np
import pytest
import torch

from kernels.rendering import Oracle, run
from kernels.scenes import lidar_scene, scattered, sweep

STILL = {"velocities": None, "linear_velocity": None, "angular_velocity": None, "times": None, "spin_rate": 0.0}
NARROW = {"azimuth": (20, 40), "elevation": (-8, 8)}
UNEVEN_BEAMS = np.concatenate([np.linspace(-25, -9, 16), np.linspace(-8, 2, 44), [4, 7, 11, 15]])


def late_sweep():
    """Time 0 is not the middle of the sweep, or even in it."""
    rays = sweep()
    return lidar_scene(rays=rays | {"times": rays["times"] + 0.08})


def flat_gaussians():
    """Discs at any slant, so that range changes across each."""
    scene = lidar_scene(sizes=(0.5, 1.5))
    scene["scales"][:, 2] = 0.01
    return scene


CASES = {
    "uneven beams": lidar_scene,
    **{f"{count} channels": functools.partial(lidar_scene, channels=count) for count in (1, 16, 19)},
    "classic": lambda: lidar_scene(rasterize_mode="classic"),
    "still": lambda: lidar_scene(**STILL, heights=None, clear_ranges=None, measured_ranges=None),
    "no spin rate": lambda: lidar_scene(spin_rate=0.0),
    "anticlockwise": lambda: lidar_scene(rays=sweep(turns=1)),
    "late sweep": late_sweep,
    "seam behind": lambda: lidar_scene(40, azimuth=(165, 195)),
    "seam elsewhere": lambda: lidar_scene(40, azimuth=(40, 70), rays=sweep(start=55)),
    "seam at rest": lambda: lidar_scene(40, azimuth=(165, 195), **STILL),
    "part of a turn": lambda: lidar_scene(rays=sweep(turns=0.3, start=130)),
    "nearly two turns": lambda: lidar_scene(rays=sweep(turns=-1.9)),
    "north pole": lambda: lidar_scene(60, elevation=(70, 90), rays=sweep((60, 70, 78, 83, 86, 89, 89.9))),
    "south pole": lambda: lidar_scene(60, elevation=(-90, -70), rays=sweep((-89.9, -88, -84, -75, -65))),
    "around the sensor": lambda: lidar_scene(40, ranges=(0.05, 2), elevation=(-90, 90), opacity=(0.02, 0.3)),
    "near and far planes": lambda: lidar_scene(near_plane=5.0, far_plane=11.0),
    "wide beam": lambda: lidar_scene(divergence=(0.05, 0.02)),
    "high and spread origins": lambda: lidar_scene(rays=sweep(height=1.0)),
    "above the beams but not their origins": lambda: lidar_scene(
        rays=sweep((0, 0, 0, 0), 400, height=2.0), elevation=(8, 40), sizes=(0.03, 0.1)
    ),
    "falling into the beams": lambda: lidar_scene(
        300, rays=sweep((-1, 0, 1), 500), sizes=(0.03, 0.1), spin_rate=0.0, linear_velocity=torch.tensor([0, 0, 30.0])
    ),
    "flat Gaussians": flat_gaussians,
    "needles and discs": lambda: lidar_scene(200, sizes=(0.01, 3)),
    "far and small": lambda: lidar_scene(300, rays=scattered(2000, **NARROW), ranges=(40, 150), **NARROW),
    "four rows of tiles": lambda: lidar_scene(25, rays=sweep(UNEVEN_BEAMS, 400)),
    "crowded rays": lambda: lidar_scene(30, rays=scattered(1500, (30, 30.2), (0, 0.2)), sizes=(0.3, 1), **NARROW),
    **{
        f"{count} rays": functools.partial(lidar_scene, 40, rays=scattered(count, **NARROW), sizes=(0.2, 1), **NARROW)
        for count in (1, 255, 256, 257)
    },
    "empty tiles": lambda: lidar_scene(10, sizes=(0.1, 0.5), **NARROW),
    "long lists": lambda: lidar_scene(
        600, rays=scattered(300, **NARROW), sizes=(0.1, 0.4), opacity=(0.01, 0.12), **NARROW
    ),
    "long lists that end early": lambda: lidar_scene(600, rays=scattered(300, **NARROW), sizes=(0.1, 0.4), **NARROW),
}


@functools.cache
def oracle(case):
    return Oracle(CASES[case](), apart=case == "uneven beams")


@pytest.mark.parametrize("case", CASES)
def test_the_lidar_matches_the_reference(case, assert_matches):
    assert oracle(case).alpha.max() > 0.3
    assert_matches(oracle(case))


@pytest.mark.parametrize(
    "scene",
    [lidar_scene(0), lidar_scene(ranges=(400, 500)), lidar_scene(rays=scattered(0))],
    ids=["no Gaussians", "all too far", "no rays"],
)
def test_when_no_ray_meets_a_gaussian_all_is_zero(scene, device):
    results = run(scene, device)
    assert results["features"].shape == (len(scene["azimuths"]), 3)
    assert not any(values.any() for values in results.values())
