"""Starts the table of blind spots from the rays that a lidar drops wherever it is."""

import math

import numpy as np
import torch

from splatad_ns.drive.log import DriveLog
from splatad_ns.drive.selection import spread
from splatad_ns.scene.rays import SECTORS
from splatad_ns.scene.scene import Scene

MOST_SWEEPS, FEWEST_SWEEPS = 16, 3
STEEP = math.sin(math.radians(8))
"""A ray that falls so steeply meets the road near by, unless the vehicle is in its way."""
BLIND, BLIND_LOGIT = 0.9, 6.0


@torch.no_grad()
def seed_blind_spots(scene: Scene, log: DriveLog) -> None:
    """Marks the cells of the table in which nearly every ray, in several sweeps, falls steeply and is dropped."""
    for table, lidar in zip(scene.blind_spots, log.lidars, strict=True):
        fired, blocked, witnesses = np.zeros((3, len(table)))
        for capture in spread([capture for capture in log.sweeps if capture.sensor is lidar], MOST_SWEEPS):
            sweep = capture.load()
            steep = sweep.directions() @ lidar.ego_from_sensor[2, :3] < -STEEP
            sectors = np.floor(sweep.azimuths * (SECTORS / math.tau)).astype(int) % SECTORS
            cells = lidar.rows_of(sweep) * SECTORS + sectors
            counts = np.bincount(cells, steep & ~sweep.returned, len(table))
            fired += np.bincount(cells, minlength=len(table))
            blocked += counts
            witnesses += counts > 0
        table += BLIND_LOGIT * torch.from_numpy((blocked > BLIND * fired) & (witnesses >= FEWEST_SWEEPS))
