"""Level ground with a square roof over it and a wall behind, whose normals and shadows are known in closed form."""

from dataclasses import replace

import numpy as np
import torch
from hall import pose
from lighting_scores import frame_at, gbuffer_at, visibility
from stage import CAMERA, actor, stage

from splatad_ns.lighting.lights import Directional
from splatad_ns.sensors import Pinhole
from splatad_ns.simulation import Simulator

GROUND, WALL, HALF = -3.0, 14.0, 1.0
"""The ground's z, the wall's x, and half the roof's side."""
ROOF = np.array([8.0, 0.0, -1.5])
SPACING = 0.08
LENS = replace(CAMERA.with_lens(Pinhole(192, 128, 160.0, 160.0, 96.0, 48.0)), readout_time=0.0)


def discs(low, high):
    """The means and scales of those that tile a rectangle, which is flat along one axis."""
    steps = [np.arange(a + SPACING / 2, b, SPACING) if a < b else [a] for a, b in zip(low, high, strict=True)]
    means = np.stack(np.meshgrid(*steps), axis=-1).reshape(-1, 3)
    return means, np.broadcast_to(np.where(np.equal(low, high), 0.003, 0.6 * SPACING), means.shape)


def yard(roof_speed=0.0, **options):
    """The roof is the actor 7, which drives to the left and passes `ROOF` at time 1. The ground is grey."""
    parts = discs((4, -7, GROUND), (WALL, 7, GROUND)), discs((WALL, -7, GROUND), (WALL, 7, 1.5))
    roof = discs((-HALF, -HALF, 0), (HALF, HALF, 0))
    means, scales = (np.vstack(each) for each in zip(*parts, roof, strict=True))
    bodies = [0] * (len(means) - len(roof[0])) + [1] * len(roof[0])
    track = actor(lambda time: pose(roof_at(time, roof_speed)))
    scene = stage(means, scales, bodies, actors=[track], camera_decoder_width=8, **options)
    with torch.no_grad():
        scene.gaussians.params["features"][:, :3] = 0.5
        scene.gaussians.params["opacities"][:] = 1.0
        scene.background[:] = torch.tensor([0.6, 0.75, 0.95])
    return Simulator(scene)


def roof_at(time, speed):
    return ROOF + np.array([0, speed * (time - 1), 0])


def rays():
    """Each pixel's, where x is 1."""
    return LENS.lens.rays() @ LENS.ego_from_sensor[:3, :3].T


def meets_roof(starts, directions, roof=ROOF, margin=0.0):
    along = (roof[2] - starts[..., 2]) / directions[..., 2]
    return (along > 0) & (np.abs(starts + along[..., None] * directions - roof)[..., :2].max(axis=-1) < HALF + margin)


def ground(roof=ROOF):
    """Where each pixel's ray meets it, and the pixels that show it, away from its edges."""
    points = rays() * (GROUND / rays()[..., 2:])
    inside = (points[..., 0] > 4.5) & (points[..., 0] < WALL - 1) & (np.abs(points[..., 1]) < 6.5)
    return points, inside & ~meets_roof(np.zeros(3), rays(), roof, margin=0.6)


def wall():
    points = rays() * WALL
    inside = (np.abs(points[..., 1]) < 6) & (np.abs(points[..., 2] + 0.75) < 1.5)
    return points, inside & ~meets_roof(np.zeros(3), rays(), margin=0.6)


def true_shadow(light, roof=ROOF, margin=0.0):
    points, shown = ground(roof)
    towards = np.array(light.towards_light) if isinstance(light, Directional) else light.position - points
    return shown & meets_roof(points, towards, roof, margin)


def seen_by(simulator, light, time=1.0):
    """From 0 in shadow to 1."""
    return visibility(gbuffer_at(simulator, LENS, time), light, frame_at(simulator, LENS, time).casters()).numpy()
