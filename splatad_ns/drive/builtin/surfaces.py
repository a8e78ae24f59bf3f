"""Looks up the texture under each hit."""

import numpy as np
from jaxtyping import Float32

from splatad_ns.drive.builtin.hits import Hits
from splatad_ns.drive.builtin.intersect import dot, normalise
from splatad_ns.drive.builtin.patterns import Axis
from splatad_ns.drive.builtin.shapes import Shapes
from splatad_ns.drive.builtin.textures import TEXTURES, Patch
from splatad_ns.drive.builtin.tracing import gather, to_unit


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
