"""Settles a lidar's beams: from its table, its ring column, the order of its points, or the lines that they form."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64, Integer

from splatad_ns.drive.beams import HEIGHTS, NO_RINGS, RING_WIDTH, Beams, find_beams, fit_beams, looks_all_round
from splatad_ns.drive.drive_json.points import Clouds
from splatad_ns.drive.ring_order import CRISP, beams_of_runs
from splatad_ns.drive.timing import Cloud

WIDEST_RING = math.radians(0.4)
"""The spread of a ring's elevations that errors in the poses can explain."""


def fit_rings(
    clouds: Clouds, sample: Sequence[Cloud], standing: Sequence[Cloud]
) -> tuple[Beams, Integer[np.ndarray, " B"] | None]:
    """The beams, and their numbers in the files if those tell the rings. The sweeps are as they were fired, and
    `standing` are those of them that no deskewing has moved. Raises `ValueError` if the points form no rings."""
    entry = clouds.entry
    if entry.elevations_deg:
        count = len(entry.elevations_deg)
        beams = Beams(np.radians(entry.elevations_deg), np.array(entry.heights or [0.0] * count))
        return beams, np.arange(count) if clouds.ring_column else None
    if not any(len(cloud.points) for cloud in sample):
        raise ValueError("it has no returns")
    if clouds.ring_column is None:
        return _found(sample, standing), None
    points, rings = np.concatenate([c.points for c in sample]), np.concatenate([np.asarray(c.rings) for c in sample])
    numbers, rings = np.unique(rings, return_inverse=True)
    beams = fit_beams(points, rings)
    if beams.spread(points, rings) > WIDEST_RING:
        beams = _found(sample, standing)
        message = f"The column {clouds.ring_column} of {entry.name} does not number its beams, and is not used."
        warnings.warn(message, stacklevel=2)
        return beams, None
    if abs(height := np.median(beams.heights)) > HEIGHTS.max():
        raise ValueError(f"its beams would leave from {height:.2f} m up its axis")
    if silent := sorted(set(range(numbers[-1])) - set(numbers.tolist())):
        warnings.warn(
            f"{entry.name} has no return with the ring {', '.join(map(str, silent[:8]))}{'…' * (len(silent) > 8)}, so "
            f"its {len(numbers)} beams are numbered from 0 without those. To keep the numbers, give elevations_deg.",
            stacklevel=2,
        )
    return beams, numbers


def _found(sample: Sequence[Cloud], standing: Sequence[Cloud]) -> Beams:
    """The beams of points without rings. Where deskewing cannot be undone exactly, the rings smear, and lines are
    found between them. Then the order of the points is asked, or the sweeps that needed no deskewing."""
    points = np.concatenate([cloud.points for cloud in sample])
    listed = [(cloud.points, cloud.runs) for cloud in sample if cloud.runs is not None]
    by_order = beams_of_runs(listed) if len(listed) == len(sample) else None
    smeared = by_order and _usual_error(by_order, points) > CRISP
    beams = by_order if by_order and smeared else find_beams([cloud.points for cloud in sample])
    if not smeared and any(len(cloud.points) for cloud in standing) and _usual_error(beams, points) > CRISP:
        beams = find_beams([cloud.points for cloud in standing])
    # Lines can be laid through any scatter, but its points then lie as often between them as on them.
    spacing = np.median(-np.diff(beams.elevations)) if len(beams.elevations) > 1 else math.inf
    if _usual_error(beams, points) > min(0.2 * spacing, WIDEST_RING):
        raise ValueError(NO_RINGS)
    # A scanner that looks one way draws lines too, but they slant or bow.
    if not looks_all_round(points) and _usual_error(beams, points, 0.98) > 2 * RING_WIDTH:
        raise ValueError(NO_RINGS)
    return beams


def _usual_error(beams: Beams, points: Float64[np.ndarray, "N 3"], share: float = 0.5) -> float:
    """Radians from the nearest beam, within which this share of the points lies."""
    points = points[:: len(points) // 20_000 | 1]
    return float(np.quantile(np.abs(beams.errors(points)), share))
