"""The paper's recipe: a preset with everything turned off that the paper's method does not have.

What sizes a run stays: steps, numbers of seeds and Gaussians, their first size, learning rates and resolution. So does
the correction of the trajectory, which mends the data and not the method.
"""

import functools
from collections.abc import Collection
from typing import Any

PAPER: dict[str, Any] = {
    "scene.blind_spots": False,
    "scene.deformation": False,
    "scene.lidar_opacity": False,
    "scene.exposure_drift": False,
    "scene.glare": False,
    "scene.sky_map": False,
    "training.find_movers": False,
    "training.keep_in_boxes": False,
    "training.seeding.range_preference": 0.0,
    "training.seeding.view_preference": 1.0,
    "training.seeding.stereo_points": 0,
    "training.seeding.carve": False,
    "training.seeding.follow_surfaces": False,
    "training.seeding.random_colours": True,
    "training.seeding.informed_features": False,
    "training.losses.range": 0.1,
    "training.losses.line_of_sight": 0.1,
    "training.losses.kept_rays": 0.95,
    "training.losses.agreement": 0.0,
    "training.losses.clipped_pixels": False,
    "training.losses.sky": 0.0,
    "training.losses.normals": 0.0,
    "training.losses.planes": 0.0,
}


def follow_paper(model: Any, kept: Collection[str] = ()) -> None:
    """Changes `model.scene` and `model.training` in place, but for the `kept` settings. The seeds that were placed by
    matching images become random ones, so that there are as many as before."""
    seeding = model.training.seeding
    if "training.seeding.stereo_points" not in kept:
        for name in ("near_points", "far_points"):
            if f"training.seeding.{name}" not in kept:
                setattr(seeding, name, getattr(seeding, name) + seeding.stereo_points // 2)
    for setting, value in PAPER.items():
        *parents, name = setting.split(".")
        if setting not in kept:
            setattr(functools.reduce(getattr, parents, model), name, value)
