"""Casts any rays at one instant, as for the shadows of a lamp or a lidar that does not spin."""

import numpy as np
from jaxtyping import Float, Float32

from splatad_ns.drive.builtin.tracing import Rays, first_hits
from splatad_ns.drive.builtin.world import World, set_stage


def cast_rays(
    world: World, origins: Float[np.ndarray, "*batch 3"], directions: Float[np.ndarray, "*batch 3"], time: float
) -> Float32[np.ndarray, " *batch"]:
    """Metres to the first surface along rays in the world's frame, or infinity. The two arrays broadcast."""
    origins, directions = np.broadcast_arrays(origins, directions)
    batch, origins, directions = origins.shape[:-1], origins.reshape(-1, 3), directions.reshape(-1, 3)
    if not origins.size:
        return np.empty(batch, np.float32)
    centre = (origins.min(0) + origins.max(0)) / 2
    stage = set_stage(world, centre, np.array([time]), spread=float(np.ptp(origins[:, 0])) / 2)
    directions = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    rays = Rays((origins - centre).T.astype(np.float32), directions.T.astype(np.float32), np.zeros(len(origins), int))
    return first_hits(stage, rays)[0].reshape(batch)
