"""A hand-made street on a slope, with one of each thing that a vehicle may or may not collide with.

The road climbs along x and leans along y. The recorded vehicle drives 20 m along y = 0, with its frame 0.9 m above the
road and turned by 3° against the way that it goes, as a dataset's may be.
"""

from dataclasses import replace

import numpy as np
import torch
from hall import make_lidar, pose, trajectory
from stage import CAMERA, stage

from splatad_ns.drive.log import Track
from splatad_ns.scene.scene import Scene
from splatad_ns.simulation import Simulator

GRADIENT, SPEED, HEIGHT, SKEW = np.array([0.08, 0.04]), 10.0, 0.9, np.radians(3)
LIDAR = make_lidar(24, 360)
CAR = (4.0, 2.0, 1.5)
WALL, POLE, PARKED = -8.0, (12.0, -3.0), (12.0, 6.0)
"""The wall's y, and the others' x and y. A kerb, a branch, a haze and a speck lie along y = 3."""


def ground(x, y, yaw=0.0):
    """`world_from_ground`."""
    up = np.append(-GRADIENT, 1)
    ahead = np.array([np.cos(yaw), np.sin(yaw), GRADIENT @ (np.cos(yaw), np.sin(yaw))])
    axes = np.column_stack([ahead, np.cross(up, ahead), up])
    placed = pose((x, y, GRADIENT @ (x, y)))
    placed[:3, :3] = axes / np.linalg.norm(axes, axis=0)
    return placed


def block(xs, ys, heights, step):
    """Points that fill these ranges, with heights above the road."""
    axes = [np.arange(low, high + step / 2, step) for low, high in (xs, ys, heights)]
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
    points[:, 2] += points[:, :2] @ GRADIENT
    return points


def car(name, x_at, y):
    return Track(name, "car", CAR, trajectory(lambda t: ground(x_at(t), y) @ pose((0, 0, CAR[2] / 2)), [-1, 3]))


def proving_ground(speed=SPEED, in_lane=False, lidars=(LIDAR,), parked=()):
    """`in_lane` adds a solid clot on the recorded path. The car `7` comes the other way, far to the left."""
    shell = np.stack(np.meshgrid(*(np.linspace(-s / 2, s / 2, round(s / 0.25) + 1) for s in CAR)), -1).reshape(-1, 3)
    parts = {
        "road": (block((-12, 45), (-10, 12), (0, 0), 0.4), (0.25, 0.25, 0.02)),
        "wall": (block((-5, 30), (WALL, WALL), (0, 2.4), 0.2), (0.15, 0.02, 0.15)),
        "pole": (block(POLE[:1] * 2, POLE[1:] * 2, (0, 3), 0.1), (0.06, 0.06, 0.08)),
        "parked": (shell + np.array([*PARKED, GRADIENT @ PARKED + CAR[2] / 2]), (0.1, 0.1, 0.1)),
        "kerb": (block((7, 7.4), (2, 4), (0.05, 0.15), 0.1), (0.06, 0.06, 0.03)),
        "branch": (block((10, 11), (2, 4), (2.3, 2.5), 0.2), (0.15, 0.15, 0.1)),
        "haze": (block((13, 13), (2, 4), (0.6, 1.4), 0.4), (0.3, 0.3, 0.3)),
        "speck": (block((16, 16), (3, 3), (1, 1), 1), (0.04, 0.04, 0.04)),
        "clot": (block((12, 12), (-0.4, 0.4), (0.5, 1.3), 0.2)[: None if in_lane else 0], (0.12, 0.12, 0.12)),
        "car": (shell, (0.1, 0.1, 0.1)),
    }
    names = np.concatenate([[name] * len(means) for name, (means, _) in parts.items()])
    scales = np.concatenate([np.tile(scale, (len(means), 1)) for means, scale in parts.values()])
    ego = trajectory(lambda t: ground(speed * t, 0) @ pose((0, 0, HEIGHT), yaw=SKEW), np.linspace(-1, 3, 9))
    means, oncoming = np.concatenate([means for means, _ in parts.values()]), car("7", lambda t: 40 - 5 * t, 10)
    staged = stage(means, scales, (names == "car").astype(int).tolist(), ego, [oncoming])
    staged.gaussians.params["opacities"].data[torch.from_numpy(names == "haze")] = -3.5
    captures = [each for each in staged.recording.captures[::3] if lidars or each.sensor == CAMERA.name]
    standing = (car("parked", lambda t: PARKED[0], PARKED[1]), *parked)
    recording = replace(staged.recording, lidars=lidars, captures=tuple(captures), parked=standing)
    scene = Scene(staged.config, recording, staged.gaussians)
    scene.lidar_decoder.last.bias.data[1] = -50  # so that rays which meet a Gaussian return
    scene.freeze()
    return Simulator(scene)
