"""The ground around a drive as one smooth height field: between the lidar's rings, and under what stands on it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Bool, Float32, Float64
from scipy import ndimage

from splatad_ns.drive.log import DriveLog, Track
from splatad_ns.drive.motion import deskewed_returns
from splatad_ns.drive.movers import heights_above_ground
from splatad_ns.drive.selection import spread
from splatad_ns.drive.tracks import inside_box
from splatad_ns.geometry.voxels import voxel_downsample

REACH = 60.0
"""Metres from the lidar within which its returns are used."""
CELL, MOST_CELLS = 0.25, 16_000_000
"""Metres. A drive that would need more cells gets larger ones."""
MOST_SWEEPS, FEWEST_RETURNS = 100, 100
SMOOTHING = (8.0, 3.0, 1.0, 0.4)
"""Metres over which the field is fitted, from coarse to fine. Each round fits what the one before has left."""
FITS = ((2, 0.3), (2, 0.15), (3, 0.1), (4, 0.06), (4, 0.06))
"""How many of those rounds each fit takes, and the metres from it within which a return then counts as ground. The
first fits are too stiff to climb a car."""
LOW = 0.3
"""Metres above the lowest returns around it within which a return may be ground."""
UPRIGHT = (0.2, 2.0)
"""A return is on something upright if another lies between so many metres straight above it."""
ROUGH, ROUGH_SHARE = 0.04, 0.25
"""Ground is not smooth where, for each return within so many metres of the field, so many are farther."""
WIDEST_GAP = 6.0
"""Metres between ground returns that are bridged: a parked car's shadow, or the gap between two far rings."""

Points = Float64[np.ndarray, "N 3"]


@dataclass(frozen=True, eq=False)
class Ground:
    corner: Float64[np.ndarray, " 2"]
    """The x and the y of the first cell's centre."""
    cell: float
    heights: Float32[np.ndarray, "X Y"]
    known: Bool[np.ndarray, "X Y"]
    """The cells that lie among ground returns."""
    smooth: Bool[np.ndarray, "X Y"]
    """Those of them around which the low returns keep to the field, as on a road and not on a kerb or in grass."""

    @staticmethod
    def of(log: DriveLog, actors: Sequence[Track] = ()) -> "Ground | None":
        """Fits the lowest returns of a log's sweeps, but for those on `actors`. `None` if they show no ground."""
        return Ground.fitted(_low_returns(log, actors))

    @staticmethod
    def fitted(points: Points) -> "Ground | None":
        """Fits the points that `low_points` has picked."""
        if len(points) < FEWEST_RETURNS:
            return None
        corner, extent = points[:, :2].min(axis=0), np.ptp(points[:, :2], axis=0)
        cell = max(CELL, math.sqrt(extent.prod() / MOST_CELLS))
        shape = tuple(np.rint(extent / cell).astype(int) + 1)
        cells = np.ravel_multi_index(np.rint((points[:, :2] - corner) / cell).astype(int).T, shape)
        on_ground = np.ones(len(points), bool)
        for rounds, tolerance in FITS:
            heights = _fitted(cells[on_ground], points[on_ground, 2], shape, cell, rounds)
            on_ground = np.abs(points[:, 2] - heights.flat[cells]) < tolerance
        met = np.bincount(cells[on_ground], minlength=heights.size).reshape(shape) > 0
        known, astray = _closed(met, WIDEST_GAP / 2 / cell), np.abs(points[:, 2] - heights.flat[cells]) > ROUGH
        tallies = (np.bincount(cells, each, heights.size).reshape(shape) for each in (astray, ~astray))
        against, in_favour = (cv2.GaussianBlur(each, (0, 0), SMOOTHING[-1] / cell) for each in tallies)
        return Ground(corner, cell, heights, known, known & (against <= ROUGH_SHARE * in_favour)) if met.any() else None

    def height_at(self, places: Float64[np.ndarray, "N 2"], smooth_only: bool = False) -> Float64[np.ndarray, " N"]:
        """The ground's z at these x and y, or NaN where it is not known, or not smooth if that is asked for."""
        mask = self.smooth if smooth_only else self.known
        known = ndimage.map_coordinates(mask, self._indices(places), order=0, mode="grid-constant")
        heights = ndimage.map_coordinates(self.heights, self._indices(places), np.float64, order=1, mode="nearest")
        return np.where(known, heights, np.nan)

    def _indices(self, places: Float64[np.ndarray, "N 2"]) -> Float64[np.ndarray, "2 N"]:
        return ((places - self.corner) / self.cell).T


def low_points(points: Points) -> Points:
    """Those of a cloud's points that may be ground."""
    return points[(heights_above_ground(points) < LOW) & ~_upright(points)] if len(points) else points


def _low_returns(log: DriveLog, actors: Sequence[Track]) -> Points:
    found = [np.empty((0, 3))]
    for capture in spread(log.sweeps, MOST_SWEEPS):
        points, times = deskewed_returns(capture, log.ego)
        origin = log.world_from_sensor(capture)[:3, 3]
        kept = np.linalg.norm(points - origin, axis=1) < REACH
        for track in actors:
            kept &= ~inside_box(track, points, times, (0.1, 0.1, 0.1))[0]
        found.append(low_points(points[kept]))
    return np.concatenate(found)


def _upright(points: Points) -> Bool[np.ndarray, " N"]:
    """Which returns share a cell with a wall, a trunk or a car's side. Their lowest is not the ground behind a car."""
    _, cells = voxel_downsample(points * (1, 1, 0), CELL)
    lowest = np.full(len(points), np.inf)
    np.minimum.at(lowest, cells, points[:, 2])
    rises = points[:, 2] - lowest[cells]
    return np.bincount(cells, (rises > UPRIGHT[0]) & (rises < UPRIGHT[1]))[cells] > 0


def _fitted(
    cells: np.ndarray, z: np.ndarray, shape: tuple[int, ...], cell: float, rounds: int
) -> Float32[np.ndarray, "X Y"]:
    """Each cell with returns counts once, by their mean. Where there are none, the coarser fit stands."""
    counts = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
    means = (np.bincount(cells, z, counts.size).reshape(shape) / counts.clip(min=1)).astype(np.float32)
    met = (counts > 0).astype(np.float32)
    heights = means[tuple(ndimage.distance_transform_edt(counts == 0, return_distances=False, return_indices=True))]
    heights = cv2.GaussianBlur(heights, (0, 0), SMOOTHING[0] / cell)
    for metres in SMOOTHING[1:rounds]:
        errors, weights = (cv2.GaussianBlur(each, (0, 0), metres / cell) for each in (met * (means - heights), met))
        heights += errors / (weights + 0.01)
    return heights


def _closed(mask: Bool[np.ndarray, "X Y"], radius: float) -> Bool[np.ndarray, "X Y"]:
    """The morphological closing by a disc of so many cells."""
    margin = math.ceil(radius) + 1
    grown = ndimage.distance_transform_edt(~np.pad(mask, margin)) <= radius
    return (ndimage.distance_transform_edt(grown) > radius - 1)[margin:-margin, margin:-margin]
