"""`rasterization` against the reference: outputs and every gradient."""

import functools

import pytest
import torch

from kernels.rendering import Oracle, run
from kernels.scenes import camera_scene, keep_gaussians
from splatad_ns.kernels.views import READOUT_AXES

STILL = {"velocities": None, "linear_velocity": None, "angular_velocity": None, "readout_time": 0.0}


def two_cameras():
    scene = camera_scene(backgrounds=torch.tensor([[0.2, 0.9, 0.4], [1.0, 0.0, 0.5]]))
    for name in ("viewmats", "Ks", "linear_velocity", "angular_velocity"):
        scene[name] = torch.cat([scene[name], scene[name]])
    scene["viewmats"][1, :3, 3] += 0.5
    scene["Ks"][1, :2] *= 1.2
    scene["linear_velocity"][1] *= -1
    return scene | {"colors": torch.stack([scene["colors"], 1 - scene["colors"]])}


def sheared_view():
    """Balls beside the view, which the matrix stretches into it by more than the length of any of its rows."""
    scene = camera_scene(300, field=4, sizes=(0.5, 0.6), rasterize_mode="classic")
    shear = torch.tensor([[1, 0, 0.9, 0], [0, 1, 0, 0], [0.9, 0, 1, 0], [0, 0, 0, 1]])
    positions = torch.nn.functional.pad(scene["means"], (0, 1), value=1) @ scene["viewmats"][0].T
    scene |= {"means": (positions @ shear.inverse().T)[:, :3], "viewmats": shear[None]}
    return keep_gaussians(scene, positions[:, 0] < -0.8 * positions[:, 2]) | STILL


CASES = {
    **{direction: functools.partial(camera_scene, readout_direction=direction) for direction in READOUT_AXES},
    **{f"{count} channels": functools.partial(camera_scene, channels=count) for count in (1, 7, 16, 35)},
    **{f"mode {mode}": functools.partial(camera_scene, render_mode=mode) for mode in ("RGB", "D", "ED", "RGB+ED")},
    "classic": lambda: camera_scene(rasterize_mode="classic"),
    "still": lambda: camera_scene(**STILL),
    "only the camera moves": lambda: camera_scene(velocities=None),
    "several tiles of motion": lambda: camera_scene(60, width=70, height=50, readout_time=1.0, field=2.5),
    "another blur": lambda: camera_scene(eps2d=2.0),
    "not packed": lambda: camera_scene(packed=False),
    "one pixel": lambda: camera_scene(12, width=1, height=1, opacity=(0.5, 0.9), sizes=(1, 3)),
    "one row": lambda: camera_scene(width=67, height=1),
    "whole tiles": lambda: camera_scene(width=32, height=16),
    "a pixel past the tiles": lambda: camera_scene(width=17, height=33),
    "empty tiles": lambda: camera_scene(20, width=99, height=83, field=0.2, sizes=(0.02, 0.1)),
    "long lists": lambda: camera_scene(700, width=19, height=14, sizes=(0.2, 1.0), opacity=(0.01, 0.12)),
    "long lists that end early": lambda: camera_scene(700, width=19, height=14, sizes=(0.2, 1.0)),
    "needles and discs": lambda: camera_scene(200, sizes=(0.01, 3)),
    "capped alpha": lambda: camera_scene(8, sizes=(1, 3), opacity=(1, 1), rasterize_mode="classic"),
    "behind and around": lambda: camera_scene(depths=(-3, 3), field=4, opacity=(0.02, 0.3), near_plane=0.1),
    "beside the view": lambda: camera_scene(field=3, sizes=(0.5, 3), opacity=(0.05, 0.3)),
    "near and far planes": lambda: camera_scene(near_plane=4.0, far_plane=9.0),
    "two cameras": two_cameras,
    "sheared view": sheared_view,
}


@functools.cache
def oracle(case):
    return Oracle(CASES[case](), apart=case == "top_to_bottom")


@pytest.mark.parametrize("case", CASES)
def test_the_camera_matches_the_reference(case, assert_matches):
    assert oracle(case).alpha.max() > 0.3
    assert_matches(oracle(case))


@pytest.mark.parametrize("scene", [camera_scene(0), camera_scene(depths=(-9, -1))], ids=["none", "all behind"])
def test_without_gaussians_in_view_all_is_zero(scene, device):
    results = run(scene, device)
    assert results["features"].shape == (45 * 35, 3)
    assert not any(values.any() for values in results.values())
