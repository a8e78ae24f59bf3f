"""A wrong argument raises a Python error that names it."""

import math

import pytest
import torch

from kernels.rendering import render
from kernels.scenes import camera_scene, lidar_scene

SCENES = {"camera": camera_scene(backgrounds=torch.zeros(1, 3)), "lidar": lidar_scene()}
TENSORS = [(sensor, name) for sensor, scene in SCENES.items() for name in scene if torch.is_tensor(scene[name])]
MISTAKES = {
    "an axis too many": lambda x: x[..., None],
    "another length": lambda x: torch.cat([x, x]),
    "float64": lambda x: x.double(),
    "float16": lambda x: x.half(),
    "integers": lambda x: x.int(),
    "another device": lambda x: x.to("meta"),
    "an array": lambda x: x.numpy(),
    "sparse": lambda x: x.to_sparse(),
}


@pytest.mark.parametrize(("sensor", "name"), TENSORS)
def test_a_wrong_tensor_is_named(sensor, name):
    for mistake in MISTAKES.values():
        with pytest.raises((TypeError, ValueError), match=rf"\b{name}\b"):
            render(SCENES[sensor] | {name: mistake(SCENES[sensor][name])})


@pytest.mark.parametrize(
    ("sensor", "name", "value"),
    [
        *[("camera", side, value) for side in ("width", "height") for value in (0, -1, 2.5, 10**6, None)],
        *[("camera", name, value) for name in ("eps2d", "readout_time", "radius_clip") for value in (-1, math.inf)],
        *[(sensor, "near_plane", value) for sensor in SCENES for value in (-1, math.nan, "1")],
        *[(sensor, "far_plane", value) for sensor in SCENES for value in (0, math.nan)],
        *[(sensor, "rasterize_mode", "smooth") for sensor in SCENES],
        ("camera", "render_mode", "BGR"),
        ("camera", "readout_direction", "up"),
        ("camera", "colors", torch.zeros(150, 0)),
        ("camera", "viewmats", torch.zeros(1, 3, 4)),
        ("lidar", "features", torch.zeros(120, 0)),
        *[("lidar", "spin_rate", value) for value in (math.nan, math.inf, 1e300, None)],
        *[("lidar", "divergence", value) for value in (3e-3, (1e-3,), (-1e-3, 1e-3), (math.nan, 0))],
    ],
    ids=lambda value: "tensor" if torch.is_tensor(value) else None,
)
def test_a_wrong_value_is_named(sensor, name, value):
    with pytest.raises((TypeError, ValueError), match=rf"\b{name}\b"):
        render(SCENES[sensor] | {name: value})


@pytest.mark.parametrize(("degree", "name"), [(5, "sh_degree"), (-1, "sh_degree"), (2, "colors")])
def test_a_wrong_degree_of_harmonics_is_named(degree, name):
    with pytest.raises(ValueError, match=name):
        render(camera_scene(colors=torch.zeros(150, 4, 3), sh_degree=degree))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sparse_grad", True),
        ("distributed", True),
        ("covars", torch.zeros(150, 3, 3)),
        ("tile_size", 8),
    ],
)
def test_an_option_of_gsplats_that_is_lacking_is_named(name, value):
    with pytest.raises(NotImplementedError, match=name):
        render(camera_scene(**{name: value}))
