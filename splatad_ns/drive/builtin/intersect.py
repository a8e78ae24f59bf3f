"""Where rays enter the unit shapes, and the normals there. Vectors have their components on the first axis."""

import numpy as np
from jaxtyping import Float32

from splatad_ns.drive.builtin.shapes import Kind

Vectors = Float32[np.ndarray, "3 *rays"]
Scalars = Float32[np.ndarray, " *rays"]
Span = tuple[Scalars, Scalars]
"""Where along each ray it enters and leaves a solid. A miss gives NaN, or leaves before it enters."""


def dot(a: Vectors, b: Vectors) -> Scalars:
    """The scalar product of each pair of vectors."""
    return np.einsum("i...,i...->...", a, b)


def normalise(vectors: Vectors) -> Vectors:
    """The same directions at unit length."""
    return vectors / np.sqrt(dot(vectors, vectors))


def span(kind: Kind, origins: Vectors, directions: Vectors, tops: Float32[np.ndarray, "2 *rays"]) -> Span:
    """How far along each ray it enters and leaves the unit shape of that kind."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if kind == Kind.BALL:
            return _round(origins, directions)
        if kind == Kind.BOX:
            sides = _overlap(_slab(origins[0], directions[0]), _slab(origins[1], directions[1]))
        elif kind == Kind.ROD:
            sides = _round(origins[:2], directions[:2])
        else:
            sides = _sloping_sides(origins, directions, tops)
        return _overlap(sides, _slab(origins[2], directions[2]))


def normals(kind: Kind, points: Vectors, tops: Float32[np.ndarray, "2 *rays"]) -> Vectors:
    """The outward normals at points on a unit shape. They are not of unit length."""
    if kind == Kind.BALL:
        return points
    x, y, z = np.abs(points)
    if kind == Kind.ROD:
        cap = z * z > x * x + y * y
        return points * np.stack([~cap, ~cap, cap])
    slopes = (1 - tops) / 2
    x, y = x + slopes[0] * (points[2] + 1), y + slopes[1] * (points[2] + 1)
    cap = z > np.maximum(x, y)
    end = ~cap & (x > y)
    side = ~cap & ~end
    outward = np.sign(points) * np.stack([end, side, cap])
    outward[2] += end * slopes[0] + side * slopes[1]
    return outward


def _overlap(a: Span, b: Span) -> Span:
    return np.maximum(a[0], b[0]), np.minimum(a[1], b[1])


def _slab(origins: Scalars, directions: Scalars) -> Span:
    low, high = (-1 - origins) / directions, (1 - origins) / directions
    return np.minimum(low, high), np.maximum(low, high)


def _round(origins: Vectors, directions: Vectors) -> Span:
    # Solved about the closest approach: the usual discriminant cancels in float32 for a thin, distant shape.
    square = np.maximum(dot(directions, directions), 1e-20)
    closest = -dot(origins, directions) / square
    miss = origins + closest * directions
    half_chord = np.sqrt((1 - dot(miss, miss)) / square)
    return closest - half_chord, closest + half_chord


def _sloping_sides(origins: Vectors, directions: Vectors, tops: Float32[np.ndarray, "2 *rays"]) -> Span:
    # Four half-spaces: ±x + slope (z + 1) ≤ 1, and the same in y.
    slopes = (1 - tops) / 2
    room, climb = 1 - slopes * (origins[2] + 1), slopes * directions[2]
    rates = np.concatenate([climb + directions[:2], climb - directions[:2]])
    crossings = np.concatenate([room - origins[:2], room + origins[:2]]) / rates
    unbounded = np.copysign(np.float32(np.inf), -rates)
    return np.minimum(crossings, unbounded).max(0), np.maximum(crossings, unbounded).min(0)
