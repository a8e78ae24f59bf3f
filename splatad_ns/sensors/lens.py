"""The lens: where a point falls in an image, and which ray a pixel sees.

The camera's frame has x right, y down and z forward. The first pixel's centre is at (0.5, 0.5). Coordinates may be
numbers or arrays, and are broadcast against each other. A pinhole also takes tensors.
"""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, Self

import numpy as np
from jaxtyping import Bool, Float32, Float64
from numpy.polynomial import Chebyshev, Polynomial
from numpy.polynomial.polynomial import polyval

from splatad_ns.sensors.distortion import RADIAL_TERMS, Distortion

PAST_CORNERS = 1.05
"""A lens's model is used out to this many times the radius of the image's farthest corner."""
FIT, WORST_FIT = 1e-6, 1e-4
"""The error that a fitted polynomial aims for and that it may have, as shares of the image's radius."""
ROUNDS, MISS = 8, 0.05
"""Of the search for a pixel's ray, and the pixels by which that ray may then miss."""


@dataclass(frozen=True)
class Lens(ABC):
    """The size of an image, and its intrinsics."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float

    @staticmethod
    def of(
        width: int, height: int, fx: float, fy: float, cx: float, cy: float, distortion: Distortion | None = None
    ) -> "Lens":
        """A pinhole, or a lens with this distortion."""
        intrinsics = width, height, fx, fy, cx, cy
        return DistortedLens(*intrinsics, distortion) if distortion else Pinhole(*intrinsics)

    @staticmethod
    def of_matrix(width: int, height: int, matrix: Sequence[Sequence[float]], distortion: Distortion | None) -> "Lens":
        """Likewise, from the intrinsic matrix K."""
        (fx, _, cx), (_, fy, cy), _ = matrix
        return Lens.of(width, height, fx, fy, cx, cy, distortion)

    @abstractmethod
    def project(self, x: Any, y: Any, z: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        """The column and the row at which points of a positive `depth` fall; NaN beyond the reach of a distorted lens.
        For tensors, `xp` is `torch`."""

    @abstractmethod
    def unproject(self, columns: Any, rows: Any) -> tuple[Any, Any, Any]:
        """The x, y and z, at a `depth` of 1, of the rays through these places in the image."""

    @property
    def is_radial(self) -> bool:
        """Whether it can see past 90° from its axis, as a fisheye can."""
        return False

    def depth(self, x: Any, y: Any, z: Any) -> Any:
        """What a depth image holds of a point: its z, or its range if the lens `is_radial`."""
        return (x * x + y * y + z * z) ** 0.5 if self.is_radial else z

    def contains(self, columns: Any, rows: Any, margin: float = 0) -> Any:
        """Which of these places lie in the image, or within `margin` pixels of it."""
        across = (columns >= -margin) & (columns < self.width + margin)
        return across & (rows >= -margin) & (rows < self.height + margin)

    def rays(self) -> Float64[np.ndarray, "H W 3"]:
        """The ray through the centre of each pixel, at a `depth` of 1."""
        parts = self.unproject(np.arange(self.width) + 0.5, np.arange(self.height)[:, None] + 0.5)
        return np.stack(np.broadcast_arrays(*parts), axis=-1)

    def seen(self) -> Bool[np.ndarray, "H W"] | None:
        """The pixels to which the lens sends a ray, or `None` if it sends one to all."""
        return None

    def resized(self, width: int, height: int) -> Self:
        """The same view with another number of pixels."""
        x, y = width / self.width, height / self.height
        return replace(self, width=width, height=height, fx=x * self.fx, fy=y * self.fy, cx=x * self.cx, cy=y * self.cy)

    def binned(self, factor: int) -> Self:
        """The lens of an image averaged over square blocks. What is left at the right and the bottom is cut off."""
        fx, fy, cx, cy = (value / factor for value in (self.fx, self.fy, self.cx, self.cy))
        return replace(self, width=self.width // factor, height=self.height // factor, fx=fx, fy=fy, cx=cx, cy=cy)

    def with_distortion(self, distortion: Distortion | None) -> "Lens":
        """Another lens model, or none, with the same resolution at the axis."""
        unit = Lens.of(self.width, self.height, 1, 1, self.cx, self.cy, distortion)
        slope = unit.pixels_per_radian
        return replace(unit, fx=self.pixels_per_radian / slope, fy=self.rows_per_radian / slope)

    def window_in(self, other: "Lens") -> tuple[float, float] | None:
        """If this is `other` with any number of pixels, cut at the right and the bottom or not: the shares of the width
        and the height of `other` that it spans. A size that was rounded may leave them half a pixel apart."""
        x, y = other.fx / self.fx, other.fy / self.fy
        aligned = abs(x * self.cx - other.cx) <= max(x, 1) / 2 and abs(y * self.cy - other.cy) <= max(y, 1) / 2
        if aligned and vars(self).get("distortion") == vars(other).get("distortion"):
            return x * self.width / other.width, y * self.height / other.height
        return None

    @property
    def pixel_angle(self) -> float:
        """Radians that a pixel spans at the axis: how fast the footprint of its ray grows."""
        return 1 / self.pixels_per_radian

    @property
    def pixels_per_radian(self) -> float:
        """The lens's resolution from left to right, at its axis."""
        return self.fx

    @property
    def rows_per_radian(self) -> float:
        """Its resolution from top to bottom."""
        return self.fy * (self.pixels_per_radian / self.fx)

    @property
    def field_of_view(self) -> tuple[float, float]:
        """Radians from left to right and from top to bottom, if the axis were in the middle."""
        return 2 * self._angle_at(self.width / 2 / self.fx), 2 * self._angle_at(self.height / 2 / self.fy)

    @property
    def matrix(self) -> Float64[np.ndarray, "3 3"]:
        """The intrinsic matrix K."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    def _angle_at(self, radius: float) -> float:
        return math.atan(radius)


@dataclass(frozen=True)
class Pinhole(Lens):
    """A lens without distortion."""

    @staticmethod
    def centred(width: int, height: int, pixels_per_radian: float) -> "Pinhole":
        """A lens with square pixels, whose axis is in the middle of the image."""
        return Pinhole(width, height, pixels_per_radian, pixels_per_radian, width / 2, height / 2)

    @staticmethod
    def spanning(width: int, height: int, field_of_view: float) -> "Pinhole":
        """A centred lens with square pixels that spans `field_of_view` radians from left to right."""
        return Pinhole.centred(width, height, width / 2 / math.tan(field_of_view / 2))

    def project(self, x: Any, y: Any, z: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        """See `Lens`."""
        return self.fx * x / z + self.cx, self.fy * y / z + self.cy

    def unproject(self, columns: Any, rows: Any) -> tuple[Any, Any, Any]:
        """See `Lens`."""
        return (columns - self.cx) / self.fx, (rows - self.cy) / self.fy, 1.0

    def ray_gradient(self, per_column: Any, per_row: Any) -> tuple[Any, Any]:
        """Turns an image's gradient per pixel into its gradient in the x and the y that `unproject` gives."""
        return per_column * self.fx, per_row * self.fy


@dataclass(frozen=True)
class DistortedLens(Lens):
    """A real lens. A place in its image that it sends no ray to is given the nearest ray that it has."""

    distortion: Distortion

    @staticmethod
    def spanning(width: int, height: int, field_of_view: float, distortion: Distortion) -> "DistortedLens":
        """A centred lens with square pixels that spans `field_of_view` radians from left to right."""
        angles, radii = distortion.profile
        if field_of_view / 2 > angles[-1] + 1e-9:
            widest = 2 * math.degrees(angles[-1])
            raise ValueError(f"this lens spans at most {widest:.1f}°, and not {math.degrees(field_of_view):g}°")
        focal = width / 2 / float(np.interp(field_of_view / 2, angles, radii))
        return DistortedLens(width, height, focal, focal, width / 2, height / 2, distortion)

    @property
    def is_radial(self) -> bool:
        """See `Lens`."""
        return self.distortion.is_radial

    @property
    def limit(self) -> float:
        """Radians from the axis up to which the model is used: to its rim or its fold, or just past the image."""
        return _limit(self)

    @property
    def polynomial(self) -> tuple[float, ...]:
        """The coefficients of θ, θ² and so on in the first step of a lens that `is_radial`. Raises `ValueError` if
        they must be fitted and cannot be."""
        return (self.distortion.powers or _fitted(self.distortion, self.limit)) if self.is_radial else ()

    @property
    def pixels_per_radian(self) -> float:
        """See `Lens`."""
        angles, radii = self.distortion.profile
        return self.fx * float(radii[1] / angles[1])

    def project(self, x: Any, y: Any, z: Any, xp: ModuleType = np) -> tuple[Any, Any]:
        """See `Lens`."""
        aside = (x * x + y * y + 1e-30) ** 0.5
        angle = xp.arctan2(aside, z + 0 * aside)
        angle = xp.where(angle <= self.limit + 1e-6, angle, math.nan)
        radius = 0.0 if self.is_radial else xp.tan(angle)
        for term in reversed(self.polynomial):
            radius = (radius + term) * angle
        a, b, gain = radius * x / aside, radius * y / aside, self.distortion.gain(radius * radius)
        right, down = self.distortion.shift(a, b)
        u, v = _mapped(self.distortion.homography, a * gain + right, b * gain + down)
        return self.fx * u + self.cx, self.fy * v + self.cy

    def unproject(self, columns: Any, rows: Any) -> tuple[Any, Any, Any]:
        """See `Lens`. The gain is undone by a table, and the small shift by a few rounds around that."""
        distortion, (angles, radii) = self.distortion, self.distortion.profile
        plain, shifts = distortion.radii(angles), any(distortion.shift(0.3, 0.7))
        (a, b), right, down = self._on_plane(columns, rows), 0.0, 0.0
        for _ in range(ROUNDS if shifts else 1):
            radius = np.maximum(np.hypot(a - right, b - down), 1e-30)
            cosine, sine = (a - right) / radius, (b - down) / radius
            if shifts:
                before = np.interp(radius, radii, plain)
                right, down = distortion.shift(before * cosine, before * sine)
        angle = np.minimum(np.interp(radius, radii, angles), self.limit)
        aside, ahead = (np.sin(angle), np.cos(angle)) if self.is_radial else (np.tan(angle), np.ones_like(angle))
        return aside * cosine, aside * sine, ahead

    def rays(self) -> Float64[np.ndarray, "H W 3"]:
        """See `Lens`."""
        return _table(self)[0].astype(np.float64)

    def seen(self) -> Bool[np.ndarray, "H W"] | None:
        """See `Lens`."""
        return _table(self)[1]

    def _on_plane(self, columns: Any, rows: Any) -> tuple[Any, Any]:
        """Undoes the third step."""
        u, v = np.subtract(columns, self.cx) / self.fx, np.subtract(rows, self.cy) / self.fy
        return _mapped(np.linalg.inv(self.distortion.homography), u, v)

    def _angle_at(self, radius: float) -> float:
        return float(np.interp(radius, *self.distortion.profile[::-1]))


def _mapped(homography: Float64[np.ndarray, "3 3"], a: Any, b: Any) -> tuple[Any, Any]:
    u, v, w = (x * a + y * b + z for x, y, z in homography.tolist())
    return u / w, v / w


@functools.lru_cache(256)
def _limit(lens: DistortedLens) -> float:
    corners = lens._on_plane([0, lens.width], [[0], [lens.height]])
    return lens._angle_at(PAST_CORNERS * np.hypot(*corners).max())


@functools.lru_cache(256)
def _fitted(distortion: Distortion, limit: float) -> tuple[float, ...]:
    """The shortest polynomial that is good enough: a longer one has larger terms, which float32 rounds more."""
    angles = np.linspace(0, limit, 500)[1:]
    radii = distortion.radii(angles)
    for degree in range(2, RADIAL_TERMS):
        terms = Chebyshev.fit(angles, radii / angles, degree, w=angles).convert(kind=Polynomial).coef
        if (error := np.abs(angles * polyval(angles, terms) - radii).max() / radii[-1]) < FIT:
            break
    if not error < WORST_FIT:
        raise ValueError(
            f"no polynomial follows this {distortion.model} lens out to its corners; give a smaller max_angle_deg"
        )
    return tuple(terms.tolist())


@functools.lru_cache(32)
def _table(lens: DistortedLens) -> tuple[Float32[np.ndarray, "H W 3"], Bool[np.ndarray, "H W"] | None]:
    """The rays, and which of them come back to their pixels. It goes by bands of rows, which stay in the cache."""
    rays, seen = np.empty((lens.height, lens.width, 3), np.float32), np.empty((lens.height, lens.width), bool)
    columns, band = np.arange(lens.width) + 0.5, 2**14 // lens.width + 1
    for top in range(0, lens.height, band):
        rows = np.arange(top, min(top + band, lens.height))[:, None] + 0.5
        parts = lens.unproject(columns, rows)
        across, down = lens.project(*parts)
        rays[top : top + band] = np.stack(parts, axis=-1)
        seen[top : top + band] = np.hypot(across - columns, down - rows) < MISS
    seen.flags.writeable = False
    return rays, None if seen.all() else seen
