"""The height of a roof, as planes that meet in sharp ridges."""

import numpy as np
from jaxtyping import Float64
from scipy.spatial import KDTree

FITTED_POINTS, LEAST_POINTS, CANDIDATES = 9, 7, 64
NEAR, PARALLEL = 0.14, 0.17
"""A point lies on a plane if it is within so many metres, and its own slope differs by no more than that."""
MOST_PLANES, REACH = 48, 2.5
"""The reach is in spacings. Farther from any point on a plane, the roof follows the points themselves."""

Planes = Float64[np.ndarray, "N 3"]
"""The height at x = y = 0, and the slopes along x and y."""


def roof_planes(points: Float64[np.ndarray, "M 3"], places: Float64[np.ndarray, "N 2"], spacing: float) -> Planes:
    """The plane at each place, about that place. Chimneys and the like lie on none, and are left out."""
    middle = np.append(points[:, :2].mean(axis=0), 0)
    points, places = points - middle, places - middle[:2]
    tree, count = KDTree(points[:, :2]), min(FITTED_POINTS, len(points))
    local = _fitted(points[tree.query(points[:, :2], count)[1]], spacing)
    planes, labels = _dominant(points, local, spacing)
    nearest = tree.query(places)[1]
    chosen, flat = local[nearest], labels >= 0
    if flat.any():
        gaps, near = KDTree(points[flat, :2]).query(places, range(1, min(5, flat.sum()) + 1))
        votes = labels[flat][near]
        support = ((votes[:, :, None] == votes[:, None]) / (gaps[:, None] + spacing)).sum(axis=2)
        close = gaps[:, 0] < REACH * spacing + np.linalg.norm(places - points[nearest, :2], axis=1)
        chosen[close] = planes[votes[np.arange(len(votes)), support.argmax(axis=1)]][close]
    chosen[:, 0] += (chosen[:, 1:] * places).sum(axis=1)
    chosen[:, 0] = chosen[:, 0].clip(points[:, 2].min() - 1.5 * spacing, points[:, 2].max() + 0.3 * spacing)
    return chosen


def _fitted(patches: Float64[np.ndarray, "N K 3"], spacing: float) -> Planes:
    """By least squares. Points in a row get a plane that is level across it."""
    means = patches.mean(axis=1)
    offsets = patches - means[:, None]
    moments = offsets.transpose(0, 2, 1) @ offsets
    slopes = np.linalg.solve(moments[:, :2, :2] + 0.2 * spacing**2 * np.eye(2), moments[:, :2, 2:])[..., 0]
    return np.column_stack([means[:, 2] - (slopes * means[:, :2]).sum(axis=1), slopes])


def _dominant(points: Float64[np.ndarray, "M 3"], local: Planes, spacing: float) -> tuple[Planes, np.ndarray]:
    """The planes that most points lie on, found one after the other, and each point's number among them or −1."""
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
        labels[members] = number
    return planes, labels
