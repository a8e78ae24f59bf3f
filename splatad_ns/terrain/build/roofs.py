"""Tells roofs apart, and finds the planes that make up each."""

import numpy as np
from jaxtyping import Float64, Int64
from scipy.spatial import KDTree

from splatad_ns.geometry.neighbourhoods import grouped, labelled

STEP, STEEPEST = 0.2, 0.7
"""Two neighbours may be on one roof if their heights differ by less than a step in metres plus this slope."""
FITTED_POINTS, LEAST_POINTS, CANDIDATES = 9, 7, 64
"""The points that give each one its slope, the fewest that make a plane, and the slopes tried for each plane."""
NEAR, PARALLEL = 0.14, 0.17
"""A point lies on a plane if it is within so many metres, and its own slope differs by no more than that."""
LEAST_SHARE = 0.025
"""Of a roof's points. A smaller plane is a turret or a dormer, which the lattice could only blur."""
MOST_PLANES, REACH = 40, 4.0
"""The reach is in spacings. Farther from any point on a plane, the roof follows the points themselves."""

Planes = Float64[np.ndarray, "N 3"]
"""The height at x = y = 0, and the slopes along x and y."""


def separate_roofs(points: Float64[np.ndarray, "M 3"], spacing: float) -> list[Int64[np.ndarray, " K"]]:
    """The rows of each roof's points. Smooth patches are joined as long as most of the border between them has no
    step. A house thus stays apart from its taller neighbour, even where their roofs touch."""
    tree = KDTree(points[:, :2])
    pairs = tree.query_pairs(1.7 * spacing, output_type="ndarray")
    slopes = _fitted(points[tree.query(points[:, :2], min(FITTED_POINTS, len(points)))[1]], spacing)[:, 1:]
    steps, bends = (np.abs(values[pairs[:, 0]] - values[pairs[:, 1]]) for values in (points, slopes))
    level = steps[:, 2] < STEP + STEEPEST * np.hypot(steps[:, 0], steps[:, 1])
    labels = labelled(len(points), pairs[level & (bends.max(axis=1, initial=0) < 0.05) & (steps[:, 2] < 0.8 * spacing)])
    borders, votes = np.vstack([pairs, pairs[:, ::-1]]), np.tile(np.where(level, 1.0, -1.5), 2)
    while True:
        crossing = labels[borders[:, 0]] != labels[borders[:, 1]]
        borders, votes = borders[crossing], votes[crossing]
        keys, border = np.unique(labels[borders] @ (len(points), 1), return_inverse=True)
        scores = np.bincount(border, votes)
        order = np.argsort(-scores, kind="stable")[: (scores > 0).sum()]
        own, other = np.divmod(keys[order], len(points))
        best = np.unique(own, return_index=True)[1]
        own, other, sizes, choice = own[best], other[best], np.bincount(labels), np.full(len(points), -1)
        if not len(own):
            return grouped(labels)
        choice[own] = other
        scraps = sizes[own] < LEAST_POINTS
        joined = scraps if scraps.any() else (choice[other] == own) | (scores[order[best]] == scores.max())
        labels = labelled(len(sizes), np.column_stack([own, other])[joined])[labels]


def roof_planes(points: Float64[np.ndarray, "M 3"], places: Float64[np.ndarray, "N 2"], spacing: float) -> Planes:
    """The roof's height and its two slopes at each place. Chimneys and the like lie on no plane, and are left out."""
    middle = np.append(points[:, :2].mean(axis=0), 0)
    points, places = points - middle, places - middle[:2]
    tree, count = KDTree(points[:, :2]), min(FITTED_POINTS, len(points))
    local = _fitted(points[tree.query(points[:, :2], count)[1]], spacing)
    planes, labels = _dominant(points, local, spacing)
    nearest = tree.query(places)[1]
    chosen, flat = local[nearest], (labels >= 0) & (labels < MOST_PLANES)
    if flat.any():
        gaps, near = KDTree(points[flat, :2]).query(places, range(1, min(5, flat.sum()) + 1))
        votes = labels[flat][near]
        support = ((votes[:, :, None] == votes[:, None]) / (gaps[:, None] + spacing)).sum(axis=2)
        close = gaps[:, 0] < REACH * spacing + np.linalg.norm(places - points[nearest, :2], axis=1)
        chosen[close] = planes[votes[np.arange(len(votes)), support.argmax(axis=1)]][close]
    chosen[:, 0] += (chosen[:, 1:] * places).sum(axis=1)
    around = points[tree.query(places, count)[1], 2]
    chosen[:, 0] = chosen[:, 0].clip(around.min(axis=1) - 1.5 * spacing, around.max(axis=1) + 0.2 * spacing)
    return chosen


def _fitted(patches: Float64[np.ndarray, "N K 3"], spacing: float) -> Planes:
    """By least squares. Points in a row get a plane that is level across it."""
    means = patches.mean(axis=1)
    offsets = patches - means[:, None]
    moments = offsets.transpose(0, 2, 1) @ offsets
    slopes = np.linalg.solve(moments[:, :2, :2] + 0.2 * spacing**2 * np.eye(2), moments[:, :2, 2:])[..., 0]
    return np.column_stack([means[:, 2] - (slopes * means[:, :2]).sum(axis=1), slopes])


def _dominant(points: Float64[np.ndarray, "M 3"], local: Planes, spacing: float) -> tuple[Planes, np.ndarray]:
    """The planes that most points lie on, one after the other, and each point's number among them, if it has one."""
    planes, labels = np.zeros((MOST_PLANES, 3)), np.full(len(points), -1)

    def support(candidates: Planes, rows: np.ndarray) -> np.ndarray:
        off = np.abs(candidates[:, :1] + candidates[:, 1:] @ points[rows, :2].T - points[rows, 2])
        return (off < NEAR) & (np.linalg.norm(candidates[:, None, 1:] - local[rows, 1:], axis=2) < PARALLEL)

    for number in range(MOST_PLANES):
        if len(left := np.flatnonzero(labels < 0)) < LEAST_POINTS:
            break
        agreeing = support(local[left[:: len(left) // CANDIDATES + 1]], left)
        members = left[agreeing[agreeing.sum(axis=1).argmax()]]
        for _ in range(3):
            if len(members) < LEAST_POINTS:
                return planes, labels
            planes[number] = _fitted(points[None, members], spacing)[0]
            members = left[support(planes[None, number], left)[0]]
        counts = len(members) > LEAST_SHARE * len(points) and _is_broad(points[members], spacing)
        labels[members] = number if counts else MOST_PLANES
    return planes, labels


def _is_broad(members: Float64[np.ndarray, "M 3"], spacing: float) -> bool:
    """A single row of points is a parapet, a gutter or a ridge."""
    if len(members) < LEAST_POINTS:
        return False
    return bool(np.median(KDTree(members[:, :2]).query(members[:, :2], [6])[0]) < 2 * spacing)
