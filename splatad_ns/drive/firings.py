"""Makes a driver's points one return for each firing, with a time for each firing."""

import math

import numpy as np
from jaxtyping import Bool, Float64

from splatad_ns.drive.beams import Points, Rings, Times
from splatad_ns.geometry.angles import azimuths_of, mean_angle
from splatad_ns.sensors import Lidar

SAME_RAY = math.radians(0.025)
"""Returns that lie closer than this in azimuth are of one firing. It is above the rounding of millimetre coordinates,
and a quarter of the finest step of any lidar."""
COARSE_SHARE = 0.02
"""Times are coarse if this share of the gaps in a ring holds one number of firings by time and another by azimuth."""


def firing_times(lidar: Lidar, points: Points, times: Times, rings: Rings) -> Times:
    """The times as they are, or read from the azimuths if they are too coarse to count firings by.

    Many drivers give all points of a packet one time, and files round times to milliseconds or to float32.
    """
    turned = _turned(lidar, points, times)
    order = np.lexsort((turned, rings))
    disagreement = np.abs(np.diff((turned - abs(lidar.spin_rate) * times)[order]))[np.diff(rings[order]) == 0]
    if np.count_nonzero(disagreement > lidar.azimuth_step / 2) <= COARSE_SHARE * len(disagreement):
        return times
    fine = turned / abs(lidar.spin_rate)
    for ring in np.unique(rings):  # each beam points a little to the side of the head
        own = rings == ring
        fine[own] += np.median(times[own] - fine[own])
    # Times that the lidar's model contradicts stay as they are, for the check to find.
    return fine if np.quantile(np.abs(fine - times), 0.9) < lidar.period / 20 else times


def single_returns(
    lidar: Lidar, points: Points, times: Times, rings: Rings, intensities: np.ndarray
) -> Bool[np.ndarray, " N"]:
    """Which returns stand for their firings: the strongest, as lidars report by default, and of equals the nearest."""
    turned = _turned(lidar, points, times)
    order = np.lexsort((turned, rings))
    apart = np.diff(turned[order], prepend=-np.inf) > min(SAME_RAY, lidar.azimuth_step / 4)
    firings = np.empty(len(points), int)
    firings[order] = np.cumsum(apart | (np.diff(rings[order], prepend=-1) != 0))
    best_first = np.lexsort((np.linalg.norm(points, axis=1), -intensities, firings))
    kept = np.zeros(len(points), bool)
    kept[best_first[np.diff(firings[best_first], prepend=0) != 0]] = True
    return kept


def _turned(lidar: Lidar, points: Points, times: Times) -> Float64[np.ndarray, " N"]:
    """Each point's azimuth along the spin, unwrapped by its time so that it goes on past a whole revolution."""
    azimuths = np.sign(lidar.spin_rate) * azimuths_of(points)
    phases = azimuths - abs(lidar.spin_rate) * times
    return azimuths - math.tau * np.rint((phases - mean_angle(phases)) / math.tau)
