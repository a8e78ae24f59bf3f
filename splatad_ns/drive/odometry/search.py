"""Finds a step that is too long for ICP, by correlating two sweeps as they look from above."""

import math

import numpy as np
from jaxtyping import Float32
from scipy import fft
from scipy.spatial.transform import Rotation

from splatad_ns.drive.beams import Points
from splatad_ns.geometry import Pose, rigid, to_parent

CELL, CELLS = 0.5, 512
"""Metres, and cells along each side of the plan view."""
YAW_STEP = math.radians(0.75)


def best_overlay(points: Points, target: Points, farthest: float, widest_turn: float) -> Pose:
    """target_from_points: the turn about z and the level shift under which most cells of the two clouds coincide."""
    spectrum = fft.rfft2(_plan_view(target))
    shifts = np.stack(np.meshgrid(*[fft.fftfreq(CELLS, 1 / CELLS) * CELL] * 2, indexing="ij"), axis=-1)
    possible = np.linalg.norm(shifts, axis=-1) <= farthest
    steps, most, best = math.ceil(widest_turn / YAW_STEP), 0.5, np.eye(4)
    for step in sorted(range(-steps, steps + 1), key=abs):
        turn = Rotation.from_euler("z", step * YAW_STEP)
        overlaps = fft.irfft2(spectrum * fft.rfft2(_plan_view(to_parent(rigid(turn), points))).conj())[possible]
        if overlaps.max() > most:
            most, best = overlaps.max(), rigid(turn, (*shifts[possible][overlaps.argmax()], 0.0))
    return best


def _plan_view(points: Points) -> Float32[np.ndarray, "X Y"]:
    """1 in each cell that holds a point. The view wraps round, as the Fourier transform does."""
    view = np.zeros((CELLS, CELLS), np.float32)
    view[tuple(np.floor(points[:, :2] / CELL).astype(int).T % CELLS)] = 1
    return view
