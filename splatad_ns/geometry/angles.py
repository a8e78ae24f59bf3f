"""Angles in radians, and the cylindrical coordinates of points about the z axis."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float


def azimuths_of(points: Float[np.ndarray, "*N 3"]) -> Float[np.ndarray, " *N"]:
    """Each point's angle about z, counter-clockwise from x."""
    return np.arctan2(points[..., 1], points[..., 0])


def radii_of(points: Float[np.ndarray, "*N 3"]) -> Float[np.ndarray, " *N"]:
    """Each point's distance from the z axis."""
    return np.hypot(points[..., 0], points[..., 1])


def wrapped(angles: Any) -> Any:
    """The same angles between −π and π, for a number or an array."""
    return (angles + math.pi) % math.tau - math.pi


def mean_angle(angles: Float[np.ndarray, " N"]) -> float:
    """The circular mean: the direction of the sum of the angles' unit vectors."""
    return float(np.angle(np.exp(1j * angles).sum()))
