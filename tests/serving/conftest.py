import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hall import pose, trajectory
from stage import actor, stage

from splatad_ns.drive.log import Origin, Track
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation import Simulator


@pytest.fixture(scope="session")
def crossing():
    """A few Gaussians on a Unix clock and in map coordinates, for 2 s. Car 7 crosses 10 m ahead at 1 m/s, a mover
    without a label crosses further off, and a car is parked. The vehicle stands 0.4 m above the road."""
    car = np.random.default_rng(0).uniform(-0.6, 0.6, (8, 3))
    around = [[15 * math.cos(a), 15 * math.sin(a), z] for a in np.arange(0, 6.2, 0.2) for z in (-1, 3)]
    means = [*car, *car, *np.add(car, (8, 3, 0.5)), *around, [-5, 0, -0.4]]
    across = actor(lambda t: pose((10, t - 1, 0.5), yaw=math.pi / 2))
    found = replace(actor(lambda t: pose((12, -2 - t, 0.5))), id="unlabelled-0", label="unlabelled")
    scene = stage(means, 0.4, [1] * 8 + [2] * 8 + [0] * (len(means) - 16), actors=[across, found])
    parked = [
        Track(name, "car", (4.0, 2.0, 1.5), trajectory(lambda t, x=x: pose((x, 3, 0.4)), [-1, 3]))
        for name, x in (("parked", 8), ("unseen", 90))
    ]
    origin = Origin(1_600_000_000 * 10**9, (400.0, 1100.0, 2.0))
    scene = Scene(scene.config, replace(scene.recording, parked=tuple(parked), origin=origin), scene.gaussians)
    with torch.no_grad():
        scene.lidar_decoder.requires_grad_(False)
        [*scene.lidar_decoder.parameters()][-1][-1] = -50  # no ray is dropped
        scene.rig.extrinsic_rotvecs[0, 2], scene.rig.trajectory_translations[:, 1] = 0.03, 0.3
    scene.freeze()
    return Simulator(scene)
