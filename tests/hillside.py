"""A scene whose road is known: it bends left on a slope, and a car stands on it."""

import numpy as np
from stage import stage

from splatad_ns.drive.log import Track
from splatad_ns.geometry import Trajectory
from splatad_ns.simulation import Simulator, pose

RADIUS, SPEED, GRADIENT = 40.0, 10.0, 0.06
"""Metres about (0, RADIUS); metres a second on the map; and the rise along x."""
ORIGIN_HEIGHT = 0.9
"""Of the vehicle's frame above the road."""
SIZE, LABEL_RISE = (4.0, 2.0, 1.5), 0.2
"""The cars' boxes, and the metres by which they were labelled too high."""


def height(xy):
    return GRADIENT * np.asarray(xy)[..., 0]


def standing(x, y, yaw, up):
    """The pose of a body that stands on the slope."""
    normal = np.array([-GRADIENT, 0, 1]) / np.hypot(GRADIENT, 1)
    forward = np.array([np.cos(yaw), np.sin(yaw), GRADIENT * np.cos(yaw)])
    forward, found = forward / np.linalg.norm(forward), pose(x, y, GRADIENT * x)
    found[:3, :3] = np.column_stack([forward, np.cross(normal, forward), normal])
    return found @ pose(z=up)


def on_bend(metres):
    angle = metres / RADIUS
    return standing(RADIUS * np.sin(angle), RADIUS * (1 - np.cos(angle)), angle, ORIGIN_HEIGHT)


def polar(xy):
    """The metres along the bend, and to the left of it."""
    x, y = np.asarray(xy)[..., 0], np.asarray(xy)[..., 1]
    return RADIUS * np.arctan2(x, RADIUS - y), RADIUS - np.hypot(x, RADIUS - y)


def grid(xs, ys, zs=(0,)):
    return np.stack(np.meshgrid(xs, ys, zs), axis=-1).reshape(-1, 3).astype(float)


def hillside(speed=SPEED, extra=(), keep=lambda ground: np.ones(len(ground), bool)):
    """The log lasts 2 s and has poses for 6. The car `near` drives away ahead, and `far` does so far off."""
    ground = grid(np.arange(-15, 55, 0.7), np.arange(-12, 40, 0.7))
    ground = ground[keep(ground)]
    ground[:, 2] = height(ground)
    times, up = np.linspace(-1, 5, 121), SIZE[2] / 2 + LABEL_RISE
    ego = Trajectory(times, np.stack([on_bend(speed * time) for time in times]))
    paths = {
        name: Trajectory(times, np.stack([standing(x + 2 * time, y, 0, up) for time in times]))
        for name, (x, y) in {"far": (45, 9), "near": (14, -4)}.items()
    }
    body = grid(np.linspace(-1.9, 1.9, 9), np.linspace(-0.9, 0.9, 5), np.linspace(-0.7, 0.7, 4))
    body = body[(np.abs(body) > (1.8, 0.8, 0.6)).any(axis=1)]
    means = np.concatenate([ground, np.reshape(extra, (-1, 3)), body, body])
    bodies = [0] * (len(means) - 2 * len(body)) + [1] * len(body) + [2] * len(body)
    actors = [Track(name, "Car", SIZE, path) for name, path in paths.items()]
    return Simulator(stage(means, [0.12], bodies, ego, actors))
