"""The geometry and the texture where rays end."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float32, Int64

from splatad_ns.drive.builtin import intersect
from splatad_ns.drive.builtin.intersect import dot, normalise
from splatad_ns.drive.builtin.patterns import Axis
from splatad_ns.drive.builtin.shapes import Kind, Shapes
from splatad_ns.drive.builtin.textures import TEXTURES, Patch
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


def surface(
    shapes: Shapes, hits: Hits, cone: Float32[np.ndarray, " H"] | float
) -> tuple[Float32[np.ndarray, "3 H"], Float32[np.ndarray, " H"]]:
    """The linear albedo and the share of glass, averaged over rays that are `cone` radians wide."""
    # Textures lie along the shape's own axes, in metres from its centre.
    halves = gather(shapes.halves.T, hits.shapes)
    normals = normalise(hits.unit_normals / halves)
    directions = to_unit(hits.unit_from_local, hits.rays.directions) * halves
    x, y, z = np.abs(normals)
    on_top = z > 2.5 * np.maximum(x, y)  # Windscreens and roofs count as sides.
    on_end = ~on_top & (x > y)
    # Moving a ray sideways by s moves its hit by s · (e − n (d·e) / (d·n)) along an axis e.
    slants = directions / np.minimum(dot(directions, normals), -1e-3)
    blurs = cone * hits.distances * np.sqrt(np.maximum(1 + slants * (slants - 2 * normals), 0)) + 1e-3
    along_axes = np.stack([hits.unit_points * halves, blurs, halves], axis=1)
    along_u, along_v = np.where(on_end, along_axes[1], along_axes[0]), np.where(on_top, along_axes[1], along_axes[2])

    albedo, glass = np.empty_like(normals), np.empty_like(hits.distances)
    materials = shapes.materials[hits.shapes]
    for material, texture in TEXTURES.items():
        chosen = np.flatnonzero(materials == material)
        if chosen.size:
            (u, blur_u, half_u), (v, blur_v, half_v) = gather(along_u, chosen), gather(along_v, chosen)
            shape = hits.shapes[chosen]
            patch = Patch(
                u=Axis(u, blur_u),
                v=Axis(v, blur_v),
                half_u=half_u,
                half_v=half_v,
                normal=gather(normals, chosen),
                on_top=on_top[chosen],
                colour=gather(shapes.colours.T, shape),
                variant=shapes.variants[shape],
            )
            albedo[:, chosen], glass[chosen] = texture(patch)
    return albedo, glass
