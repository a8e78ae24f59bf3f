"""How much training a log gets: steps by its captures, and Gaussians by the metres that it covers."""

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.log import DriveLog
from splatad_ns.formats.settings import flattened
from splatad_ns.training.config import TrainingConfig
from splatad_ns.training.presets import Preset

VISITS = 24
"""Steps for each capture of a moving vehicle, at the least."""
WALKING_PACE, STANDING_WEIGHT = 1.0, 0.2
"""Below so many metres a second a capture counts for less, down to this share. It repeats the one before, but for
the actors."""
GAUSSIANS_PER_METRE, MOST_GAUSSIANS = 5_000, 1_500_000
"""A preset with a lower cap grows by the first, up to the second, which a laptop's memory still holds."""
CAP = "training.densification.max_gaussians"
SIZED = (CAP, *(f"training.seeding.{kind}_points" for kind in ("lidar", "ground", "stereo")))


def capture_weights(log: DriveLog) -> Float64[np.ndarray, " captures"]:
    """How much each capture counts, from 1 down to `STANDING_WEIGHT`."""
    speeds = np.linalg.norm(log.ego.velocities_at([capture.time for capture in log.captures])[:, :3], axis=1)
    return (speeds / WALKING_PACE).clip(STANDING_WEIGHT, 1)


def step_weights(log: DriveLog, config: TrainingConfig) -> Float64[np.ndarray, " captures"]:
    """Each capture's chance of a step in an epoch. The greatest is 1."""
    weights = capture_weights(log) if config.thin_standing else np.ones(len(log.captures))
    images, sweeps = np.split(weights, [len(log.images)])
    if len(sweeps):
        boost = config.sweep_share / (1 - config.sweep_share) * images.sum() / sweeps.sum()
        weights = np.append(images, max(boost, 1) * sweeps)
    return weights / weights.max()


def budget(log: DriveLog, preset: Preset) -> dict[str, int]:
    """The `steps`, and the settings that are `SIZED`, for the training part of a log. None is less
    than the preset's."""
    path = log.ego.at(np.linspace(*log.span, 200))[:, :3, 3]
    metres = float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum())
    sizes = flattened(preset)
    growth = max(min(GAUSSIANS_PER_METRE * metres, MOST_GAUSSIANS) / sizes[CAP], 1)
    steps = max(preset.steps, round(VISITS * capture_weights(log).sum()))
    return {"steps": steps} | {name: round(growth * sizes[name]) for name in SIZED}
