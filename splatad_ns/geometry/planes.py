"""Planes fitted to patches of points, by local principal component analysis."""

import numpy as np
from jaxtyping import Float


def fit_planes(
    patches: Float[np.ndarray, "N K 3"],
) -> tuple[Float[np.ndarray, "N 3"], Float[np.ndarray, "N 3"], Float[np.ndarray, "N 3 3"]]:
    """Each patch's centre, its variances from least to greatest, and their axes as columns. The first is the normal."""
    centres = patches.mean(axis=1)
    offsets = patches - centres[:, None]
    scatter, axes = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)
    return centres, scatter.clip(min=0) / patches.shape[1], axes
