"""When, and through which of the rig's cameras, a view that comes with neither is best taken."""

import functools

import numpy as np
from jaxtyping import Float64

from splatad_ns.scene.recording import Recording

STEP, MOST_SAMPLES = 0.05, 2000
LEVER = 20.0
"""Metres that count as much as a radian between two directions of view, when cameras are compared. Along one camera's
path a radian counts as a metre, which tells the way out from the way back and lets the vehicle weave."""


def nearest(recording: Recording, pose: Float64[np.ndarray, "4 4"]) -> tuple[float, Float64[np.ndarray, " sensors"]]:
    """A time for a pose, and a share for each sensor. Each camera offers the moment at which it came closest, and the
    closest count most, so both change smoothly as a view moves from one camera to another."""
    times, paths = _paths(recording)
    starts, steps, place = paths[:, :-1], np.diff(paths, axis=1), _place(pose, recording)
    along = (((place - starts) * steps).sum(axis=2) / np.square(steps).sum(axis=2).clip(min=1e-12)).clip(0, 1)
    misses = starts + along[..., None] * steps - place
    cameras, best = np.arange(len(paths)), np.linalg.norm(misses, axis=2).argmin(axis=1)
    weights = (np.linalg.norm(misses[cameras, best] * np.repeat([1, LEVER], 3), axis=1) + 1e-3) ** -4
    shares = weights / weights.sum()
    time = shares @ (times[best] + along[cameras, best] * (times[1] - times[0]))
    return float(time), np.pad(shares, (0, len(recording.sensors) - len(shares)))


@functools.lru_cache(1)
def _paths(recording: Recording) -> tuple[Float64[np.ndarray, " T"], Float64[np.ndarray, "cameras T 6"]]:
    start, end = recording.span
    times = np.linspace(start, end, min(int((end - start) / STEP) + 2, MOST_SAMPLES))
    extrinsics = np.stack([sensor.ego_from_sensor for sensor in recording.cameras or recording.lidars[:1]])
    return times, _place(recording.ego.at(times) @ extrinsics[:, None], recording)


def _place(poses: Float64[np.ndarray, "*B 4 4"], recording: Recording) -> Float64[np.ndarray, "*B 6"]:
    return np.concatenate([poses[..., :3, 3], bool(recording.cameras) * poses[..., :3, 2]], axis=-1)
