"""Scenes with a few hand-placed Gaussians, whose renders are known."""

import re

import numpy as np
import torch
from hall import make_lidar, pose, trajectory

from splatad_ns.drive.log import Origin, Track
from splatad_ns.scene.config import SceneConfig
from splatad_ns.scene.gaussians import GaussianParameters
from splatad_ns.scene.recording import Capture, Recording
from splatad_ns.scene.scene import Scene
from splatad_ns.sensors import Camera

FACING_FORWARD = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])
CAMERA = Camera("front", FACING_FORWARD, 96, 64, 80.0, 80.0, 48.0, 32.0, readout_time=0.04)
LIDAR = make_lidar()
TIMES = np.linspace(0, 2, 11)
PARKED = trajectory(lambda time: pose(), [-1, 3])
PLAIN = dict.fromkeys(
    ("deformation", "lidar_opacity", "exposure_drift", "flat_field", "glare", "sky_map", "skip_steep"), False
)


def actor(pose_at, times=TIMES):
    return Track("7", "car", (4.0, 2.0, 1.5), trajectory(pose_at, times))


def stage(means, scales, bodies=None, ego=PARKED, actors=(), **config):
    """Opaque Gaussians along the axes of their bodies, seen by `CAMERA` and `LIDAR`."""
    means = torch.tensor(np.array(means), dtype=torch.float32)
    count, generator = len(means), torch.Generator().manual_seed(0)
    params = {
        "means": means,
        "quats": torch.tensor([1.0, 0, 0, 0]).repeat(count, 1),
        "scales": torch.tensor(np.array(scales), dtype=torch.float32).log().expand(count, 3).clone(),
        "opacities": torch.full((count,), 5.0),
        "features": torch.rand(count, 16, generator=generator),
    }
    gaussians = GaussianParameters(params, torch.tensor(bodies or [0] * count, dtype=torch.int32))
    captures = tuple(Capture(s.name, n, float(time)) for s in (CAMERA, LIDAR) for n, time in enumerate(TIMES))
    recording = Recording("stage", Origin(5, (1, 2, 3)), (0.0, 2.0), ego, (CAMERA,), (LIDAR,), tuple(actors), captures)
    torch.manual_seed(0)
    return Scene(SceneConfig(**PLAIN | config), recording, gaussians)


def as_released(tensors):
    """A packed scene's tensors under the names that they had up to version 3."""
    names = {"_translations": "_shifts", "_rotvecs": "_turns", "extrinsic": "mounting"}
    return {re.sub("|".join(names), lambda found: names[found[0]], name): each for name, each in tensors.items()}


def photograph(scene, time, frame=None):
    return scene.render_camera(CAMERA, scene.rig.viewpoint(CAMERA.name, time, frame))


def blob(alpha):
    """The mean (x, y) of an image's opacity, and its covariance."""
    alpha = alpha.detach().numpy()
    places = np.indices(alpha.shape)[::-1].reshape(2, -1) + 0.5
    return np.average(places, axis=1, weights=alpha.ravel()), np.cov(places, aweights=alpha.ravel())
