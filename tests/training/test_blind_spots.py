"""The rays that the vehicle blocks are known before the first step."""

from dataclasses import replace

import numpy as np

from splatad_ns.scene.rays import SECTORS
from splatad_ns.training.presets import small_scene
from splatad_ns.training.training import seed_scene


def blind_cells(log, config):
    (table,) = seed_scene(log, log.span, small_scene(), config).blind_spots.detach().numpy()
    rings, sectors = np.divmod(np.flatnonzero(table > 0), SECTORS)
    return np.array(log.lidars[0].elevations)[rings], sectors * 360 / SECTORS


def blocked(capture, low, high):
    sweep = capture.load()
    hidden = (low < np.degrees(sweep.azimuths)) & (np.degrees(sweep.azimuths) < high)
    return replace(capture, load=lambda: replace(sweep, ranges=np.where(hidden, np.float32(0), sweep.ranges)))


def test_a_sector_that_every_sweep_drops_starts_blind_where_it_would_have_met_the_road(drive, config):
    log = replace(drive, sweeps=tuple(blocked(capture, 40, 70) for capture in drive.sweeps))
    elevations, azimuths = blind_cells(log, config)
    inside = (40 <= azimuths) & (azimuths < 70)
    assert inside.sum() > 50 and np.degrees(elevations[inside]).max() < -7


def test_a_sector_that_only_some_sweeps_drop_does_not(drive, config):
    log = replace(drive, sweeps=(*(blocked(capture, 40, 70) for capture in drive.sweeps[:2]), *drive.sweeps[2:]))
    assert np.array_equal(blind_cells(log, config), blind_cells(drive, config))
