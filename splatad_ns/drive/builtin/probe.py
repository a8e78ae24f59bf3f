"""Casts any rays at one instant, as for the shadows of a lamp or a lidar that does not spin."""

import itertools

import numpy as np
from jaxtyping import Float, Float32

from splatad_ns.drive.builtin.hits import trace
from splatad_ns.drive.builtin.tracing import Rays, first_hits
from splatad_ns.drive.builtin.world import World, pose_world


def cast_rays(
    world: World, origins: Float[np.ndarray, "*batch 3"], directions: Float[np.ndarray, "*batch 3"], time: float
) -> Float32[np.ndarray, " *batch"]:
    """Metres to the first surface along rays in the world's frame, or infinity. The two arrays broadcast."""
    origins, directions = np.broadcast_arrays(origins, directions)
    batch, origins, directions = origins.shape[:-1], origins.reshape(-1, 3), directions.reshape(-1, 3)
    if not origins.size:
        return np.empty(batch, np.float32)
    centre = (origins.min(0) + origins.max(0)) / 2
    posed = pose_world(world, centre, np.array([time]), spread=float(np.ptp(origins[:, 0])) / 2)
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    rays = Rays((origins - centre).T.astype(np.float32), directions.T.astype(np.float32), np.zeros(len(origins), int))
    return first_hits(posed, rays)[0].reshape(batch)


def survey(
    world: World, low: Float[np.ndarray, " 3"], high: Float[np.ndarray, " 3"], spacing: float, time: float
) -> tuple[Float[np.ndarray, "N 3"], Float[np.ndarray, "N 3"]]:
    """Points about `spacing` apart on every surface in a box, those that no sensor could see too, and their normals."""
    centre, half, points, normals = (low + high) / 2, (high - low) / 2, [], []
    posed = pose_world(world, centre, np.array([time]), spread=float(half[0]))
    for axis, sign in itertools.product(range(3), (1, -1)):
        steps = [[-sign * side] if k == axis else np.arange(-side, side, spacing) for k, side in enumerate(half)]
        origins = np.stack(np.meshgrid(*steps)).reshape(3, -1).astype(np.float32)
        direction = sign * np.eye(3, dtype=np.float32)[:, axis, None]
        while count := origins.shape[1]:  # each ray goes on through what it hits
            hits = trace(posed, Rays(origins, direction.repeat(count, axis=1), np.zeros(count, int)))
            inside = np.abs(hits.points[axis]) < half[axis]
            kept = inside & (np.abs(hits.normals).argmax(axis=0) == axis)
            points.append(hits.points[:, kept])
            normals.append(hits.normals[:, kept])
            origins = hits.points[:, inside] + 0.01 * direction
    return np.hstack(points).T + centre, np.hstack(normals).T
