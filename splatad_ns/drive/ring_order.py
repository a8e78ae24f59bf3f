"""The rings of a file that lists its points ring by ring. They hold however far deskewing has moved the points."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Integer

from splatad_ns.drive.beams import MAX_RINGS, Beams, Points, Rings, fit_beams
from splatad_ns.drive.spin import revolutions_of
from splatad_ns.geometry.angles import radii_of

BACKWARD = 0.08
"""Revolutions by which the azimuth may step back within a ring, as deskewing makes it at a near object's edge."""
REACH = math.radians(0.7)
"""How far a point may lie from the beam of its run."""
CRISP = math.radians(0.015)
"""Points that usually lie this near a beam need no help from their order."""

Runs = Integer[np.ndarray, " N"]


def runs_of(points: Points) -> Runs | None:
    """Numbers the stretches of the file that each go once round. `None` if it is in another order."""
    steps = (np.diff(revolutions_of(points, False)) + 0.5) % 1 - 0.5
    if len(steps) < 100:
        return None
    clockwise = np.count_nonzero(steps < 0) > np.count_nonzero(steps > 0)
    steps = -steps if clockwise else steps
    if np.mean((steps > -1e-5) & (steps < 0.02)) < 0.9:
        return None
    turned = np.append(0, np.cumsum((steps + BACKWARD) % 1 - BACKWARD))
    if not 1.5 < turned[-1] < MAX_RINGS:
        return None
    # The first ring begins at the cut or the last one ends there, unless both have no returns near it.
    slopes = points[:, 2] / radii_of(points).clip(min=1e-3)
    cuts = (np.floor(np.maximum.accumulate(turned) - cut).astype(int) for cut in (-1e-4, turned[-1] % 1 - 1 + 1e-4))
    return min(cuts, key=lambda runs: np.abs(np.diff(slopes))[np.diff(runs) == 0].sum())


def beams_of_runs(sweeps: Sequence[tuple[Points, Runs]]) -> Beams | None:
    """The beams of the sweeps with the most runs, since a silent ring leaves none. `None` if runs are no rings."""
    counts = [_full_runs(runs) for _, runs in sweeps]
    most = max(map(len, counts))
    chosen = [(each, full) for each, full in zip(sweeps, counts, strict=True) if len(full) == most]
    points = np.concatenate([points[np.isin(runs, full)] for (points, runs), full in chosen])
    rings = np.concatenate([np.searchsorted(full, runs[np.isin(runs, full)]) for (_, runs), full in chosen])
    if most < 2:
        return None
    beams = fit_beams(points, rings)
    errors = np.abs(beams.errors(points, rings))
    return beams.top_down() if all(np.mean(errors[rings == ring] < REACH) > 0.8 for ring in range(most)) else None


def rings_of(points: Points, runs: Runs | None, beams: Beams) -> Rings:
    """Each point's nearest beam or, where errors in the poses make that unsure, the beam of its run."""
    nearest = beams.nearest(points)
    if runs is None or not len(points) or np.median(np.abs(beams.errors(points, nearest))) < CRISP:
        return nearest
    full = _full_runs(runs)
    if len(full) == len(beams.elevations):
        levels = [np.median(beams.errors(points[runs == r], np.zeros(np.count_nonzero(runs == r), int))) for r in full]
        beam_of = np.zeros(runs.max() + 1, int)
        beam_of[full[np.argsort(levels)]] = np.argsort(beams.elevations)
    else:
        votes = np.zeros((runs.max() + 1, len(beams.elevations)), int)
        np.add.at(votes, (runs, nearest), 1)
        beam_of = votes.argmax(axis=1)
    listed = beam_of[runs]
    return np.where(np.isin(runs, full) & (np.abs(beams.errors(points, listed)) < REACH), listed, nearest)


def _full_runs(runs: Runs) -> Integer[np.ndarray, " B"]:
    """Without those of a few stray points, which a cut that is a little off leaves at the ends."""
    return np.flatnonzero(np.bincount(runs) >= 5)
