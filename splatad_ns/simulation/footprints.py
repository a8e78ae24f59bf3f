"""Rectangles seen from above, each as its four corners in anticlockwise order."""

import numpy as np
from jaxtyping import Float64

from splatad_ns.drive.log import Track
from splatad_ns.geometry import Poses, to_parent

Footprints = Float64[np.ndarray, "*batch 4 2"]
OUTLINE = np.array([(0.5, 0.5, 0), (-0.5, 0.5, 0), (-0.5, -0.5, 0), (0.5, -0.5, 0)])


def footprints_of(track: Track, world_from_box: Poses) -> Footprints:
    """Those of an actor at these poses."""
    return to_parent(world_from_box[..., None, :, :], OUTLINE * track.size)[..., :2]


def separations(first: Footprints, second: Footprints) -> Float64[np.ndarray, " *batch"]:
    """The metres between two rectangles. Where they overlap it is negative: the least move that would part them."""
    one, other = _beyond_sides(first, second), _beyond_sides(second, first)
    along_an_axis = np.maximum(one.min(axis=-1).max(axis=-1), other.min(axis=-1).max(axis=-1))
    to_a_corner = np.minimum(*(np.linalg.norm(each.clip(min=0), axis=-2).min(axis=-1) for each in (one, other)))
    return np.where(along_an_axis > 0, to_a_corner, along_an_axis)


def outside(footprints: Footprints, points: Float64[np.ndarray, "*#batch N 2"]) -> Float64[np.ndarray, "*batch N"]:
    """How far each point is beyond the side that it is farthest beyond; negative inside."""
    return _beyond_sides(footprints, points).max(axis=-2)


def _beyond_sides(footprints: Footprints, points: np.ndarray) -> Float64[np.ndarray, "*batch 4 N"]:
    edges = np.roll(footprints, -1, axis=-2) - footprints
    normals = edges[..., ::-1] * (1, -1) / np.linalg.norm(edges, axis=-1, keepdims=True).clip(min=1e-9)
    return normals @ points.swapaxes(-1, -2) - (normals * footprints).sum(axis=-1, keepdims=True)
