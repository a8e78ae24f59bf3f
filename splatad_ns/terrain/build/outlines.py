"""Straight-sided outlines around sparse points."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from jaxtyping import Float64

from splatad_ns.terrain.build.grid import Grid

PIXELS = 4
"""To a spacing, in which the other lengths here are given."""
CLOSING, TOLERANCE, SHORTEST, LEAST_HOLE = 1.75, 0.9, 2.5, 30.0
"""Half the widest gap that is closed, how far a side may stray, the shortest side, and the least courtyard's area."""
SNAP = math.radians(28)
"""The angle within which a side is turned to run along or across the longest ones."""

Ring = Float64[np.ndarray, "N 2"]


class Side(NamedTuple):
    points: Ring
    """The stretch of the contour that it stands for."""
    direction: Float64[np.ndarray, " 2"]

    @property
    def middle(self) -> Float64[np.ndarray, " 2"]:
        return self.points.mean(axis=0)

    @property
    def length(self) -> float:
        return float(np.linalg.norm(self.points[-1] - self.points[0]))


def outlines(positions: Float64[np.ndarray, "N D"], spacing: float) -> list[shapely.Polygon]:
    """The polygons around points. Sides that run nearly along or across the longest are made to do so exactly."""
    reach = round(CLOSING * PIXELS)
    grid = Grid.around(positions, spacing / PIXELS, 2 * reach)
    image = cv2.dilate(grid.marked(positions).astype(np.uint8), _disc(reach + 1))
    image = cv2.morphologyEx(cv2.erode(image, _disc(reach)), cv2.MORPH_OPEN, _disc(PIXELS // 2))
    contours, hierarchy = cv2.findContours(image, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    shells: list[shapely.Geometry] = []
    holes: list[shapely.Geometry] = []
    for contour, (*_, parent) in zip(contours, hierarchy[0] if contours else (), strict=True):
        if parent < 0 or cv2.contourArea(contour) > LEAST_HOLE * PIXELS**2:
            ring = grid.middles((contour[:, 0, 1], contour[:, 0, 0])) / spacing
            (shells if parent < 0 else holes).append(_straightened(ring))
    whole = shapely.transform(shapely.union_all(shells).difference(shapely.union_all(holes)), lambda xy: xy * spacing)
    return [part for part in shapely.get_parts(whole) if part.area > spacing**2]


def _disc(radius: int) -> np.ndarray:
    return (np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) < radius + 0.5).astype(np.uint8)


def _straightened(ring: Ring) -> shapely.Geometry:
    rough = shapely.Polygon(ring).buffer(0)
    box = rough.minimum_rotated_rectangle
    if box.area < 1.2 * rough.area and rough.hausdorff_distance(box) < 2 * TOLERANCE:
        return box.buffer((rough.area - box.area) / box.length, join_style="mitre")
    corners = cv2.approxPolyDP(ring.astype(np.float32), TOLERANCE, closed=True)[:, 0]
    starts = np.unique(np.linalg.norm(ring[:, None] - corners, axis=2).argmin(axis=0))
    stretches = np.split(np.roll(ring, -starts[0], axis=0), starts[1:] - starts[0])
    sides = _merged(_snapped([_fitted(points) for points in stretches if len(points) > 1]))
    joints = [point for pair in zip(sides, sides[1:] + sides[:1], strict=True) for point in _joint(*pair)]
    neat = shapely.Polygon(joints if len(joints) > 2 else None).buffer(0)
    if neat.symmetric_difference(rough).area < 0.3 * rough.area:
        return neat
    return box if rough.area < 30 else rough.simplify(TOLERANCE)


def _fitted(points: Ring) -> Side:
    direction = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[2][0]
    return Side(points, direction * np.copysign(1, direction @ (points[-1] - points[0])))


def _snapped(sides: list[Side]) -> list[Side]:
    """A short side at a slant is a corner that the points have cut, and is dropped."""
    angles, lengths = np.array([(math.atan2(*side.direction[::-1]), side.length) for side in sides]).T
    main = np.angle(np.exp(4j * angles) @ lengths**3) / 4
    errors = (angles - main + math.pi / 4) % (math.pi / 2) - math.pi / 4
    kept = []
    for side, angle, error in zip(sides, angles, errors, strict=True):
        if abs(error) < SNAP and side.length * abs(math.sin(error)) < 2 * TOLERANCE:
            kept.append(Side(side.points, np.array([math.cos(angle - error), math.sin(angle - error)])))
        elif side.length > 1.5 * SHORTEST:
            kept.append(side)
    return kept


def _merged(sides: list[Side]) -> list[Side]:
    """Joins neighbours that lie on one line."""
    for index, (before, after) in enumerate(zip(sides[-1:] + sides[:-1], sides, strict=True)):
        longer = max(before, after, key=lambda side: side.length)
        in_line = abs(_cross(longer.direction, after.middle - before.middle)) < TOLERANCE
        if len(sides) > 3 and in_line and before.direction @ after.direction > 0.97:
            others = (sides[index + 1 :] + sides[:index])[:-1]
            return _merged([Side(np.vstack([before.points, after.points]), longer.direction), *others])
    return sides


def _joint(before: Side, after: Side) -> list[np.ndarray]:
    """The corner at which two sides meet, or the two ends of a step between them."""
    between, turn = (before.points[-1] + after.points[0]) / 2, _cross(before.direction, after.direction)
    if abs(turn) > 0.15:
        corner = before.middle + before.direction * _cross(after.middle - before.middle, after.direction) / turn
        if np.linalg.norm(corner - between) < SHORTEST + np.linalg.norm(before.points[-1] - between):
            return [corner]
    return [side.middle + side.direction * ((between - side.middle) @ side.direction) for side in (before, after)]


def _cross(a: np.ndarray, b: np.ndarray) -> float:
    return float(a[0] * b[1] - a[1] * b[0])
