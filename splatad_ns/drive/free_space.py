"""The space that a sweep saw through. A return that lies in another sweep's free space is of something that moved."""

import math

import numpy as np
from jaxtyping import Bool, Float64
from scipy.ndimage import minimum_filter1d

from splatad_ns.drive.log import SweepCapture
from splatad_ns.drive.motion import deskewed_returns
from splatad_ns.geometry import Trajectory, to_child

CELL = math.radians(0.5)
"""Of azimuth, at least."""
MARGIN, MARGIN_PER_METRE = 0.3, 0.01
"""How far the rays around a point must reach beyond it."""


class FreeSpace:
    """The nearest return by ring and azimuth, as seen from where the lidar was in the middle of its sweep."""

    def __init__(self, capture: SweepCapture, ego: Trajectory, dropped_reach: float = 0.0) -> None:
        """Loads the sweep. Along its rising rays that were dropped, `dropped_reach` metres count as free."""
        lidar = capture.sensor
        self.points, self.times = deskewed_returns(capture, ego)
        self._pose = ego.at(capture.time) @ lidar.ego_from_sensor
        self._height = float(np.mean(lidar.heights))
        self._elevations = np.sort(lidar.grid.elevations)
        self._columns = math.ceil(math.tau / max(CELL, lidar.grid.azimuth_step))

        columns, elevations, ranges = self._look_at(self.points)
        rows = np.searchsorted((self._elevations[1:] + self._elevations[:-1]) / 2, elevations)
        nearest = np.full((len(self._elevations), self._columns), np.inf)
        np.minimum.at(nearest, (rows, columns), ranges)
        nearest = minimum_filter1d(nearest, 3, axis=1, mode="wrap")
        # A dropped ray may have met glass, black paint or a wet road. Where no ring returns, the lidar is blind.
        rising = np.linalg.norm(self._pose[2, :2]) < 0.2 and self._pose[2, 2] * self._elevations[:, None] > 0
        free = dropped_reach * (rising & np.isfinite(nearest).any(axis=0))
        if lidar.listed and dropped_reach:  # its pattern has gaps, through which no ray went
            sweep, crossed = capture.load(), np.zeros(nearest.shape, bool)
            columns = np.floor(sweep.azimuths * (self._columns / math.tau)).astype(int) % self._columns
            crossed[lidar.rows_of(sweep)[~sweep.returned], columns[~sweep.returned]] = True
            free = free * crossed
        self._nearest = np.pad(np.where(np.isinf(nearest), free, nearest), ((1, 1), (0, 0)))

    def holds(self, points: Float64[np.ndarray, "N 3"]) -> Bool[np.ndarray, " N"]:
        """Whether the rays on all four sides of each world point went past it."""
        columns, elevations, ranges = self._look_at(points)
        below = np.searchsorted(self._elevations, elevations)
        reach = np.minimum(self._nearest[below, columns], self._nearest[below + 1, columns])
        return reach > ranges * (1 + MARGIN_PER_METRE) + MARGIN

    def _look_at(self, points: Float64[np.ndarray, "N 3"]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x, y, z = (to_child(self._pose, points) - [0, 0, self._height]).T
        flat = np.hypot(x, y)
        columns = np.floor(np.arctan2(y, x) * (self._columns / math.tau)).astype(int) % self._columns
        return columns, np.arctan2(z, flat), np.hypot(flat, z)
