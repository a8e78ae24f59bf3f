"""Boxes that are centred on their own frame."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
"""Those of a box whose sides are 1 long."""


def in_box(points: Any, size: ArrayLike, padding: ArrayLike = 0.0) -> Any:
    """Which of an array or a tensor of [..., 3] points in a box's frame lie in it, with `padding` on each side."""
    x, y, z = (np.divide(size, 2) + padding).tolist()
    return (abs(points[..., 0]) <= x) & (abs(points[..., 1]) <= y) & (abs(points[..., 2]) <= z)
