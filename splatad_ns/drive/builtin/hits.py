"""The geometry where rays end."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float32, Int64

from splatad_ns.drive.builtin import intersect
from splatad_ns.drive.builtin.intersect import dot, normalise
from splatad_ns.drive.builtin.shapes import Kind
from splatad_ns.drive.builtin.tracing import Rays, first_hits, gather, to_unit
from splatad_ns.drive.builtin.world import PosedWorld


@dataclass(frozen=True, eq=False)
class Hits:
    """The rays that hit something."""

    indices: Int64[np.ndarray, " H"]
    """Among all the rays that were cast."""
    rays: Rays
    distances: Float32[np.ndarray, " H"]
    shapes: Int64[np.ndarray, " H"]
    normals: Float32[np.ndarray, "3 H"]
    unit_from_local: Float32[np.ndarray, "3 4 H"]
    unit_points: Float32[np.ndarray, "3 H"]
    unit_normals: Float32[np.ndarray, "3 H"]

    @property
    def points(self) -> Float32[np.ndarray, "3 H"]:
        return self.rays.origins + self.distances * self.rays.directions

    @property
    def incidence(self) -> Float32[np.ndarray, " H"]:
        """The cosine of the angle between ray and normal."""
        return np.abs(dot(self.normals, self.rays.directions))

    def among_first(self, count: int) -> "Hits":
        """The hits of the first `count` rays alone."""
        kept = slice(int(np.searchsorted(self.indices, count)))
        arrays = {name: value[..., kept] for name, value in vars(self).items() if name != "rays"}
        return Hits(rays=self.rays.first(kept.stop), **arrays)

    def spread(self, values: np.ndarray, count: int, missed: float) -> np.ndarray:
        """Scatters values that have the hits on their last axis over all `count` rays. The others get `missed`."""
        full = np.full((*values.shape[:-1], count), missed, values.dtype)
        full[..., self.indices] = values
        return full


def trace(posed: PosedWorld, rays: Rays) -> Hits:
    """Finds where each ray first meets a shape, and the surface's normal there."""
    distances, shapes = first_hits(posed, rays)
    indices = np.flatnonzero(shapes >= 0)
    rays, distances, shapes = rays.take(indices), distances[indices], shapes[indices]
    poses = posed.first_poses[shapes] + (posed.actors[shapes] >= 0) * rays.moments
    unit_from_local = gather(posed.unit_from_local, poses)
    points = to_unit(unit_from_local, rays.origins + distances * rays.directions) + unit_from_local[:, 3]

    normals, kinds = np.empty_like(points), posed.shapes.kinds[shapes]
    for kind in Kind:
        chosen = np.flatnonzero(kinds == kind)
        tops = gather(posed.shapes.tops.T, shapes[chosen])
        normals[:, chosen] = intersect.normals(kind, gather(points, chosen), tops)
    return Hits(
        indices=indices,
        rays=rays,
        distances=distances,
        shapes=shapes,
        normals=normalise(np.einsum("ijh,ih->jh", unit_from_local[:, :3], normals)),
        unit_from_local=unit_from_local,
        unit_points=points,
        unit_normals=normals,
    )
