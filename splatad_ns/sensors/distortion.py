"""The models of real lenses, each as the same three steps.

A ray at the angle θ from the axis meets a plane at some radius. OpenCV's distortion moves it within that plane. A
homography then takes it to the image, in units of the focal lengths.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from jaxtyping import Float64
from numpy.polynomial.polynomial import polyval

Model = Literal["pinhole", "fisheye", "ftheta", "ftheta-backward", "mei"]
COEFFICIENT_COUNTS = {
    "pinhole": (4, 5, 8, 12, 14),
    "fisheye": (4,),
    "ftheta": (6, 9),
    "ftheta-backward": (6, 9),
    "mei": (3, 5),
}
OPENCV_TERMS = RADIAL_TERMS = 12
WIDEST_PINHOLE, WIDEST = math.radians(85), math.radians(170)
"""From the axis."""
FLATTEST = 0.1
"""A model ends where the image grows only this many times as fast as on the axis. Soon after, it would fold back."""
NEARLY_REAL, SHARED = 0.02, 0.01
"""A pole of the gain within this share of the positive reals is cancelled by a zero within this share of it."""
SAMPLES = 8192

Angles = Float64[np.ndarray, " N"]


@dataclass(frozen=True)
class Distortion:
    """A lens model with its coefficients, which do not change when the image is resized.

    pinhole: OpenCV's k1, k2, p1, p2, then k3, k4 to k6, s1 to s4 and the two tilts if there are any.
    fisheye: OpenCV's k1 to k4.
    ftheta: the six of NVIDIA's polynomial from angle to radius, lowest power first; then c, d and e if there are any.
    ftheta-backward: the same, of the polynomial from radius to angle.
    mei: ξ, k1, k2, then p1 and p2 if there are any.
    """

    model: Model
    coefficients: tuple[float, ...]
    max_angle: float | None = None
    """Radians from the axis to the rim of the image circle, if the lens has one."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "coefficients", tuple(np.ravel(self.coefficients).astype(float).tolist()))
        if self.model not in COEFFICIENT_COUNTS:
            raise ValueError(f"the lens model must be one of {', '.join(COEFFICIENT_COUNTS)}")
        if len(self.coefficients) not in (counts := COEFFICIENT_COUNTS[self.model]):
            raise ValueError(f"the {self.model} model takes {' or '.join(map(str, counts))} coefficients")
        if not all(abs(value) < 1e9 for value in self.coefficients):
            raise ValueError("a lens's coefficients must be finite, and under 1e9")
        if self.max_angle is not None and not 0 < self.max_angle <= math.pi:
            raise ValueError("a lens's greatest angle from its axis must be above 0, and at most half a turn")
        if self.model.startswith("ftheta") and not (self.coefficients[0] == 0 < self.coefficients[1]):
            raise ValueError("an f-theta polynomial must begin with 0, and then a positive coefficient")
        if self.model == "mei" and self.coefficients[0] < 0:
            raise ValueError("the mei model's ξ must not be negative")
        if not np.linalg.det(self.homography) > 1e-3:
            raise ValueError("the sensor's tilt, or f-theta's c, d and e, would mirror or flatten the image")
        if len(self.profile[0]) < SAMPLES // 200:
            raise ValueError("these coefficients fold the image back within a degree of its centre")

    @property
    def is_radial(self) -> bool:
        """Whether the first step is a function of θ that can pass 90°, and not a pinhole's tan θ."""
        return self.model != "pinhole"

    @property
    def powers(self) -> tuple[float, ...] | None:
        """The first step's coefficients of θ, θ² and so on, if the model gives it as a polynomial."""
        if self.model == "fisheye":
            return (1.0, *(term for k in self.coefficients for term in (0.0, k)))
        return self.coefficients[1:6] if self.model == "ftheta" else None

    def radii(self, angles: Angles) -> Angles:
        """The first step: how far from the axis these rays meet the plane. NaN or negative where it ends."""
        if self.powers is not None:
            return angles * polyval(angles, self.powers)
        if self.model == "ftheta-backward":
            radii = np.linspace(0, 2 * math.pi / self.coefficients[1], 8 * SAMPLES)
            reached = polyval(radii, self.coefficients[:6])
            rising = np.logical_and.accumulate(np.diff(reached, prepend=-1) > 0)
            return np.interp(angles, reached[rising], radii[rising], right=np.nan)
        return np.sin(angles) / (np.cos(angles) + (self.coefficients[0] if self.model == "mei" else 0))

    @cached_property
    def opencv_terms(self) -> Float64[np.ndarray, " 12"]:
        """The second step's k1, k2, p1, p2, k3 to k6 and s1 to s4."""
        given = {"pinhole": self.coefficients[:OPENCV_TERMS], "mei": self.coefficients[1:]}.get(self.model, ())
        terms = np.pad(given, (0, OPENCV_TERMS - len(given)))
        terms[[0, 1, 4]], terms[5:8] = _without_shared_roots(terms[[0, 1, 4]], terms[5:8])
        return terms

    def gain(self, squared: Any) -> Any:
        """The second step's factor on a radius, given its square."""
        k1, k2, _, _, k3, k4, k5, k6 = self.opencv_terms[:8].tolist()
        return (1 + squared * (k1 + squared * (k2 + squared * k3))) / (
            1 + squared * (k4 + squared * (k5 + squared * k6))
        )

    def shift(self, a: Any, b: Any) -> tuple[Any, Any]:
        """What the second step's tangential and thin-prism terms add."""
        (p1, p2), (s1, s2, s3, s4) = self.opencv_terms[2:4].tolist(), self.opencv_terms[8:].tolist()
        squared, shared = a * a + b * b, 2 * (p1 * b + p2 * a)
        return a * shared + squared * (p2 + s1 + s2 * squared), b * shared + squared * (p1 + s3 + s4 * squared)

    @cached_property
    def homography(self) -> Float64[np.ndarray, "3 3"]:
        """The third step."""
        if self.model.startswith("ftheta") and any(self.coefficients[6:]):  # an absent protobuf message reads as zeros
            c, d, e = self.coefficients[6:]
            return np.array([[c, d, 0], [e, 1, 0], [0, 0, 1]])
        if tilts := self.coefficients[OPENCV_TERMS:]:
            (cos_x, cos_y), (sin_x, sin_y) = np.cos(tilts), np.sin(tilts)
            return np.array([[cos_x, 0, 0], [-sin_x * sin_y, cos_y, 0], [sin_y, -cos_y * sin_x, cos_y * cos_x]])
        return np.eye(3)

    @cached_property
    def profile(self) -> tuple[Angles, Angles]:
        """Even steps of θ for as far as the model holds, and their radii after the first step and the gain."""
        angles = np.linspace(0, min(WIDEST if self.is_radial else WIDEST_PINHOLE, self.max_angle or WIDEST), SAMPLES)
        with np.errstate(all="ignore"):
            radii = self.radii(angles)
            radii = radii * self.gain(radii**2)
            steps = np.diff(radii)
            holds = np.logical_and.accumulate(np.append(True, (steps > FLATTEST * abs(steps[0])) & np.isfinite(steps)))
        return angles[holds], radii[holds]


def _without_shared_roots(over: np.ndarray, under: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Calibrating the rational model often leaves a pole in the image, with a zero just beside it. Together they do
    nothing but tear a thin ring, at which the lens would end. The terms are those of q, q² and q³, after a 1."""
    # The roots of the reversed polynomials are the inverses of theirs.
    zeros, poles = (np.roots([1, *terms]).astype(complex) for terms in (over, under))
    for k, pole in enumerate(poles):
        nearest = np.abs(zeros - pole).argmin()
        if abs(pole.imag) < NEARLY_REAL * pole.real and abs(zeros[nearest] - pole) < SHARED * abs(pole):
            zeros[nearest] = poles[k] = 0
            over, under = np.poly(zeros)[1:].real, np.poly(poles)[1:].real
    return over, under


EQUIDISTANT = Distortion("fisheye", (0.0, 0.0, 0.0, 0.0))
