"""Refines a placement: point-to-plane ICP of the log's lidar against the terrain's ground and walls."""

import itertools
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from splatad_ns.geometry import Pose, fit_planes, rigid, to_parent
from splatad_ns.kernels.packets import FIRST, KIND, POSITION, Template
from splatad_ns.terrain.file import Terrain

LEAST_POINTS, MOST_POINTS, NEIGHBOURS = 50, 6000, 16
"""The flat patches of a kind that count at all, the most that are matched, and the returns that make one."""
SCALES = (2.0, 2.0, 1.0, 1.0, 1.0, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25, 0.25)
"""Metres, of the robust kernel at each step."""
SEARCH, SEARCH_DEGREES = np.arange(-6, 6.1, 1.0), np.arange(-6, 6.1, 2.0)
"""The translations and yaws that are tried before those steps."""
DAMPING = np.array([3000.0, 3000.0, 300.0, 3.0, 3.0, 1.0])
"""In matches, against a rotation by a radian and a translation by a metre. It holds what no surface resists."""
CLOSE, MARGIN = 0.5, 20.0
"""Metres: within which two surfaces agree, and around the returns in which terrain is looked at."""
_APART = 1e3
"""Metres along a fourth axis between level and upright surfaces, so that each is matched to its like."""

Points = Float64[np.ndarray, "N 3"]


@dataclass(frozen=True)
class Alignment:
    terrain_from_world: Pose
    fitness: float | None = None
    """The share of the log's level surfaces that lie within half a metre of the terrain's, or that of its upright ones
    if it is less. `None` without a lidar."""


def align(terrain: Terrain, guess: Pose, returns: Points, refine: bool = True) -> Alignment:
    """Refines a guess by ICP, and gives its fitness. `returns` are in the scene, about half a metre apart."""
    points, facing = _flat_patches(returns)
    if not len(points):
        return Alignment(guess)
    moved = to_parent(guess, points)
    targets, normals = _surfaces(terrain, moved.min(axis=0)[:2] - MARGIN, moved.max(axis=0)[:2] + MARGIN)
    if not len(targets):
        return Alignment(guess, 0.0)
    upright, walls = np.abs(facing[:, 2]) < 0.5, normals[:, 2] == 0
    tree = KDTree(np.column_stack([targets, _APART * walls]))

    def match(pose: np.ndarray, reach: float) -> tuple[Points, Points, np.ndarray]:
        moved = to_parent(pose, points)
        places = np.column_stack([moved, _APART * upright])
        gaps, nearest = tree.query(places, distance_upper_bound=reach + terrain.spacing)
        moved, nearest, own = moved[found := np.isfinite(gaps)], nearest[found], facing[found] @ pose[:3, :3].T
        alike = np.abs((own * normals[nearest]).sum(axis=1)) > 0.8
        moved, nearest = moved[alike], nearest[alike]
        return moved, normals[nearest], ((moved - targets[nearest]) * normals[nearest]).sum(axis=1)

    pose = _searched(guess, points[upright], targets[walls]) if refine else guess
    for scale in SCALES if refine else ():
        moved, along, residuals = match(pose, 2 * scale)
        pivot, weights = to_parent(pose, points.mean(axis=0)), 1 / (1 + (residuals / scale) ** 2) ** 2
        jacobian = np.hstack([np.cross(moved - pivot, along), along])
        hessian = (jacobian.T * weights) @ jacobian + np.diag(DAMPING)
        step = -np.linalg.solve(hessian, jacobian.T @ (weights * residuals))
        pose = _about(pivot, step[:3], step[3:]) @ pose
    _, along, residuals = match(pose, CLOSE)
    agreeing = np.bincount(along[np.abs(residuals) < CLOSE, 2] == 0, minlength=2)
    counts = np.bincount(upright, minlength=2)
    shares = np.where(counts >= min(LEAST_POINTS, counts.max()), agreeing / counts.clip(1), 1)
    return Alignment(pose, float(shares.min()))


def _searched(guess: Pose, points: Points, walls: Points) -> Pose:
    """The nearby pose that puts the most upright points on walls, as seen from above. The guess wins a near tie."""
    if len(points) < LEAST_POINTS or not len(walls):
        return guess
    points, tree = to_parent(guess, points[:: len(points) // 300 + 1]), KDTree(np.unique(walls[:, :2], axis=0))

    def score(change: np.ndarray) -> float:
        gaps = tree.query(to_parent(change, points)[:, :2], distance_upper_bound=1.5)[0].clip(max=1.5)
        return float(np.mean(1.5 - gaps) - 0.004 * np.linalg.norm(to_parent(change, points) - points, axis=1).mean())

    tried = itertools.product(np.radians(SEARCH_DEGREES), SEARCH, SEARCH)
    return max((_about(points.mean(axis=0), (0, 0, yaw), (x, y, 0)) for yaw, x, y in tried), key=score) @ guess


def _about(pivot: np.ndarray, rotvec: object, translation: object) -> Pose:
    rotation = Rotation.from_rotvec(rotvec)
    return rigid(rotation, pivot - rotation.apply(pivot) + translation)


def _flat_patches(returns: Points) -> tuple[Points, Points]:
    """The centres and the normals of the flat patches among the returns."""
    if len(returns) < NEIGHBOURS:
        return returns[:0], returns[:0]
    patches = returns[KDTree(returns).query(returns[:: len(returns) // MOST_POINTS + 1], NEIGHBOURS)[1]]
    centres, variances, axes = fit_planes(patches)
    flat = (variances[:, 0] < 0.1 * variances[:, 1]) & (variances[:, 1] > 0.05 * variances[:, 2])
    return centres[flat], axes[flat, :, 0]


def _surfaces(terrain: Terrain, low: np.ndarray, high: np.ndarray) -> tuple[Points, Points]:
    """Points on the land and the walls within a rectangle, and their normals."""
    records, links = terrain.packets.records.cpu().numpy(), terrain.packets.neighbours.cpu().numpy()
    positions, drawn = records[:, POSITION], records[: len(terrain.drawn)]
    near = ((drawn[:, :2] > low) & (drawn[:, :2] < high)).all(axis=1)
    land = np.flatnonzero(near & (drawn[:, KIND] <= Template.DECK))
    walls = np.flatnonzero(near & (drawn[:, KIND] == Template.WALL))
    south, west, east, north = positions[links[land][:, [1, 3, 4, 6]].T]
    spokes, feet = positions[links[walls, 0]] - positions[walls], drawn[walls, FIRST.start + 1]
    counts = np.ceil((positions[walls, 2] - feet) / terrain.spacing).clip(1).astype(int)
    on_walls = np.repeat(positions[walls] + spokes / 2, counts, axis=0)
    on_walls[:, 2] -= (np.arange(len(on_walls)) - np.repeat(np.cumsum(counts) - counts, counts) + 0.5) * terrain.spacing
    normals = np.vstack([np.cross(east - west, north - south), np.repeat(np.cross(spokes, (0, 0, 1)), counts, axis=0)])
    return np.vstack([positions[land], on_walls], dtype=float), normals / np.linalg.norm(normals, axis=1, keepdims=True)
