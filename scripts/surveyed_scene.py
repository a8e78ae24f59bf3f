"""The built-in drive as a perfect training would leave it, which tells the lighting's errors from the training's."""

import math
from dataclasses import replace

import numpy as np
import torch

from splatad_ns.drive.builtin import BuiltinDrive, survey
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.gaussians import GaussianParameters
from splatad_ns.scene.recording import Recording
from splatad_ns.scene.scene import Scene

AHEAD, BEHIND, SIDE, TOP = 42.0, 15.0, 28.0, 24.0
"""Metres from the vehicle."""
WIDTH, THICKNESS, OPACITY, GREY = 0.5, 0.05, 0.5, 0.6
"""A disc's scales, as shares of the spacing, its opacity as a logit, and its colour."""


def surveyed_scene(drive: BuiltinDrive, time: float, spacing: float = 0.06) -> Scene:
    """Grey discs on every surface about the vehicle. The traffic stands still, where it is at `time`."""
    x = drive.ego.at(time)[0, 3]
    low, high = np.array([x - BEHIND, -SIDE, -0.01]), np.array([x + AHEAD, SIDE, TOP])
    points, normals = (torch.from_numpy(each).float() for each in survey(drive.world, low, high, spacing, time))
    x, y, z = (normals * torch.where(normals[:, 2:] < 0, -1, 1)).T
    log, config, count = replace(drive.log(), tracks=()), SceneConfig(camera_decoder_width=16), len(points)
    params = {
        "means": points,
        "quats": torch.stack([1 + z, -y, x, 0 * z], dim=1),  # turns z to the normal
        "scales": torch.tensor([WIDTH, WIDTH, THICKNESS]).log().repeat(count, 1) + math.log(spacing),
        "opacities": torch.full((count,), OPACITY),
        "features": torch.full((count, 3 + config.feature_channels), GREY),
    }
    return Scene(config, Recording.of(log, log.span), GaussianParameters(params, torch.zeros(count, dtype=torch.int32)))
