"""The columns of a splat PLY, as 3D Gaussian Splatting and the methods built on it write them."""

import math
from collections.abc import Collection
from pathlib import Path

import numpy as np
from jaxtyping import Float32
from numpy.lib.recfunctions import structured_to_unstructured
from scipy.special import expit, logit

from splatad_ns.errors import SimulationError

HARMONIC = 0.5 / math.sqrt(math.pi)
MEANS, SCALES, QUATS = ("x", "y", "z"), ("scale_0", "scale_1", "scale_2"), ("rot_0", "rot_1", "rot_2", "rot_3")
COLOURS, RGB = ("f_dc_0", "f_dc_1", "f_dc_2"), ("red", "green", "blue")
MAX_DEGREE = 4
THINNEST = math.log(1e-6)
"""A Gaussian's least scale, relative to its greatest. A flat one is given this."""
OTHER_METHODS = {
    "packed_position": "is a compressed splat file",
    "codebook_centers": "is a compressed splat file, with a codebook",
    "f_anchor_feat_0": "holds the anchors of Scaffold-GS, whose Gaussians only its networks can make",
    "trbf_center": "holds Spacetime Gaussians, which move and fade",
}
"""By the property or the element that gives each away."""


def check_names(path: Path, elements: Collection[str], properties: Collection[str]) -> None:
    """Refuses a PLY that holds no Gaussians by its header alone, so that a large one is not read."""
    for name, what in OTHER_METHODS.items():
        if name in elements or name in properties:
            raise SimulationError(f"{path} {what}. Export it as a plain PLY.")
    needed = (*MEANS, "opacity", *_scale_names(properties), *QUATS, *_colour_names(properties))
    if missing := [name for name in needed if name not in properties]:
        raise SimulationError(
            f"{path} is not a splat file: it lacks {', '.join(missing)}. Give a 3DGS .ply, not a mesh or a point cloud."
        )
    if "vertex" not in elements:
        raise SimulationError(f"{path} has no element named vertex, only {', '.join(elements)}. Give a 3DGS .ply.")
    higher, counts = _higher_names(properties), [3 * degree * (degree + 2) for degree in range(MAX_DEGREE + 1)]
    if len(higher) not in counts or any(name not in properties for name in higher):
        raise SimulationError(
            f"{path} has {len(higher)} f_rest values, which are not the spherical harmonics of any degree up to "
            f"{MAX_DEGREE}. Export it again."
        )


def table_of(vertices: np.ndarray) -> Float32[np.ndarray, "N C"]:
    """A PLY's vertices as rows of a mean, the opacity's logit, three logarithmic scales, a quaternion, and the
    harmonics in the file's order."""
    names = vertices.dtype.names or ()
    scale_names, colour_names = _scale_names(names), _colour_names(names)
    chosen = [*MEANS, "opacity", *scale_names, *QUATS, *colour_names, *_higher_names(names)]
    if whole := [name for name in chosen if name not in RGB and vertices.dtype[name].kind in "iu"]:
        raise ValueError(f"its {whole[0]} is quantised to whole numbers")
    table = np.asarray(structured_to_unstructured(vertices[chosen], np.float32, copy=True))
    if len(scale_names) == 1:  # spheres
        table = np.insert(table, [5, 5], table[:, 4:5], axis=1)
    elif len(scale_names) == 2:  # the discs of 2D Gaussian Splatting
        table = np.insert(table, 6, -np.inf, axis=1)
    table[:, 3] = table[:, 3].clip(max=20)  # some exporters write an opacity of 1 as an infinite logit
    table[:, 4:7] = np.maximum(table[:, 4:7], table[:, 4:7].max(axis=1, keepdims=True) + THINNEST)
    if colour_names == RGB:
        kind = vertices.dtype["red"]
        table[:, 11:14] = (table[:, 11:14] / (np.iinfo(kind).max if kind.kind in "iu" else 1) - 0.5) / HARMONIC
    if "filter_3D" in names:
        table[:, 3], table[:, 4:7] = _smoothed(table[:, 3], table[:, 4:7], vertices["filter_3D"])
    return table


def _scale_names(names: Collection[str]) -> tuple[str, ...]:
    return SCALES if "scale_2" in names or "scale_0" not in names else SCALES[: 2 if "scale_1" in names else 1]


def _colour_names(names: Collection[str]) -> tuple[str, ...]:
    return RGB if "f_dc_0" not in names and all(name in names for name in RGB) else COLOURS


def _higher_names(names: Collection[str]) -> list[str]:
    return [f"f_rest_{index}" for index in range(sum(name.startswith("f_rest_") for name in names))]


@np.errstate(all="ignore")  # a Gaussian that comes out as not finite is left out later
def _smoothed(opacities: np.ndarray, scales: np.ndarray, widths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mip-Splatting stores a filter for each Gaussian, which widens it and keeps its mass."""
    wider = np.logaddexp(2 * scales, 2 * np.log(np.abs(widths))[:, None]) / 2
    return logit(expit(opacities) * np.exp((scales - wider).sum(axis=1))).clip(max=20), wider
