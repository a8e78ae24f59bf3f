"""A `CameraSpec` as a camera's lens and shutter, and the other way round."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial import polynomial

from splatad_ns.errors import InputError
from splatad_ns.sensors import Camera, DistortedLens, Distortion, Lens, Readout
from splatad_ns.serving.hosting import UnsupportedError
from splatad_ns.serving.sensorsim.messages import Message, Polynomial, Shutter, proto

MODELS = ("ftheta_param", "opencv_pinhole_param", "opencv_fisheye_param")
READOUTS: dict[int, Readout] = {
    Shutter.TOP_TO_BOTTOM: "top_to_bottom",
    Shutter.LEFT_TO_RIGHT: "left_to_right",
    Shutter.BOTTOM_TO_TOP: "bottom_to_top",
    Shutter.RIGHT_TO_LEFT: "right_to_left",
}
FTHETA_SHIFT = 0.5
"""F-theta's first pixel has its centre at (0, 0). That of NVIDIA's two OpenCV models is at (0.5, 0.5), as ours is."""

_distortion = functools.lru_cache(64)(Distortion)
"""Each one samples its profile when it is made, and a client sends the same few again and again."""


def has_lens(spec: Message) -> bool:
    """Whether a spec describes a lens, and does not only name a camera."""
    return any(map(spec.HasField, MODELS))


def same_lens(spec: Message, other: Message) -> bool:
    """Whether two specs agree in their size and lens."""
    keys = ("resolution_w", "resolution_h", *MODELS)
    return all(getattr(spec, key) == getattr(other, key) for key in keys)


def lens_of(spec: Message) -> Lens:
    """The lens at its native size. Raises `ValueError` if there can be none like it."""
    if not (spec.resolution_w and spec.resolution_h):
        raise ValueError("it needs resolution_w and resolution_h, the size for which the lens is given")
    distortion: Distortion | None
    if spec.HasField("ftheta_param"):
        given = spec.ftheta_param
        focal, shift, distortion = (1.0, 1.0), FTHETA_SHIFT, _ftheta(given)
    elif spec.HasField("opencv_fisheye_param"):
        given = spec.opencv_fisheye_param
        focal, shift = (given.focal_length_x, given.focal_length_y), 0.0
        distortion = _distortion("fisheye", _padded(given, "radial_coeffs", 4), _max_angle(given))
    else:
        given = spec.opencv_pinhole_param
        focal, shift = (given.focal_length_x, given.focal_length_y), 0.0
        radial, tangential = _padded(given, "radial_coeffs", 6), _padded(given, "tangential_coeffs", 2)
        terms = (*radial[:2], *tangential, *radial[2:], *_padded(given, "thin_prism_coeffs", 4))
        distortion = _distortion("pinhole", terms) if any(terms) else None
    if not all(0 < each < math.inf for each in focal):
        raise ValueError("focal_length_x and focal_length_y must be above 0")
    column, row = given.principal_point_x + shift, given.principal_point_y + shift
    return Lens.of(spec.resolution_w, spec.resolution_h, *focal, column, row, distortion)


def covering(lens: Lens, width: int, height: int) -> Lens:
    """A lens scaled evenly until its image covers this size, as NuRec does. So one side may come out longer."""
    if not (width or height):
        return lens
    if width * lens.height > height * lens.width:
        scale, height = width / lens.width, width * lens.height // lens.width
    else:
        scale, width = height / lens.height, height * lens.width // lens.height
    matrix = (lens.matrix * [[scale], [scale], [1]]).tolist()
    return Lens.of_matrix(width, height, matrix, lens.distortion if isinstance(lens, DistortedLens) else None)


def with_shutter(camera: Camera, spec: Message, seconds: float) -> Camera:
    """The camera with the spec's shutter, for a frame that lasts so long. An unknown shutter is the camera's own."""
    if spec.bivariate_windshield_model_param:
        raise UnsupportedError("The windshield model is not supported. Leave out bivariate_windshield_model_param.")
    shutter = spec.shutter_type or _shutter_of(camera)
    if shutter == Shutter.GLOBAL:
        return replace(camera, readout_time=0.0)
    if shutter not in READOUTS:
        raise InputError(f"There is no shutter_type {shutter}.")
    return replace(camera, readout_time=seconds, readout_direction=READOUTS[shutter])


def spec_of(camera: Camera) -> Message:
    """A camera in the nearest of the protocol's three models. That leaves out a sensor's tilt, and fits a Mei lens."""
    lens, distortion = camera.lens, camera.distortion
    (across, _, column), (_, down, row), _ = lens.matrix.tolist()
    centre = {"principal_point_x": column, "principal_point_y": row}
    focal = {"focal_length_x": across, "focal_length_y": down}
    if not (isinstance(lens, DistortedLens) and lens.is_radial):
        terms = (distortion.opencv_terms if distortion else np.zeros(12)).tolist()
        lists = {"radial_coeffs": terms[:2] + terms[4:8], "tangential_coeffs": terms[2:4]}
        model = {"opencv_pinhole_param": centre | focal | lists | {"thin_prism_coeffs": terms[8:]}}
    elif lens.distortion.model.startswith("ftheta"):
        shifted = {key: value - FTHETA_SHIFT for key, value in centre.items()}
        model = {"ftheta_param": shifted | _as_ftheta(lens, across, down)}
    else:
        slope, terms = (1.0, list(lens.distortion.coefficients)) if lens.distortion.powers else _as_fisheye(lens)
        scaled = {key: slope * value for key, value in focal.items()}
        model = {"opencv_fisheye_param": centre | scaled | {"radial_coeffs": terms, "max_angle": _rim(lens)}}
    size = {"resolution_w": camera.width, "resolution_h": camera.height}
    return proto.CameraSpec(logical_id=camera.name, shutter_type=_shutter_of(camera), **size, **model)


def misfit(camera: Camera) -> float:
    """The most pixels by which `spec_of` misplaces a ray of the camera's image."""
    grid = np.meshgrid(np.linspace(0, camera.width, 33), np.linspace(0, camera.height, 33))
    rays = camera.lens.unproject(*grid)
    misses = np.subtract(lens_of(spec_of(camera)).project(*rays), camera.lens.project(*rays))
    return float(np.nanmax(np.hypot(*misses)))


def _shutter_of(camera: Camera) -> int:
    rolling = next(number for number, direction in READOUTS.items() if direction == camera.readout_direction)
    return rolling if camera.readout_time else Shutter.GLOBAL


def _ftheta(given: Message) -> Distortion:
    forward, backward = "angle_to_pixeldist_poly", "pixeldist_to_angle_poly"
    by_number: dict[int, str] = {Polynomial.PIXELDIST_TO_ANGLE: backward, Polynomial.ANGLE_TO_PIXELDIST: forward}
    filled = [name for name in by_number.values() if any(getattr(given, name))]
    reference = by_number.get(given.reference_poly) or (filled[0] if len(filled) == 1 else None)
    if reference is None or reference not in filled:
        raise ValueError("reference_poly must say which polynomial is exact, and that one must be given")
    linear = given.linear_cde
    terms = (*_padded(given, reference, 6), linear.linear_c, linear.linear_d, linear.linear_e)
    return _distortion("ftheta" if reference == forward else "ftheta-backward", terms, _max_angle(given))


def _padded(given: Message, name: str, count: int) -> tuple[float, ...]:
    values: Sequence[float] = getattr(given, name)
    if any(values[count:]):
        raise ValueError(f"{name} takes at most {count} values")
    return (*values[:count], *[0.0] * (count - len(values)))


def _max_angle(given: Message) -> float | None:
    return min(given.max_angle, math.pi) or None


def _rim(lens: DistortedLens) -> float:
    return lens.distortion.max_angle or lens.limit


def _profile(lens: DistortedLens) -> tuple[np.ndarray, np.ndarray]:
    angles, radii = lens.distortion.profile
    return angles[angles <= lens.limit], radii[angles <= lens.limit]


def _as_ftheta(lens: DistortedLens, across: float, down: float) -> dict[str, Any]:
    """The protocol's f-theta has no focal lengths, so they go into its polynomials and its matrix."""
    (angles, radii), distortion, powers = _profile(lens), lens.distortion, np.arange(6)
    is_forward, exact = distortion.model == "ftheta", np.array(distortion.coefficients[:6])
    forward = exact if is_forward else polynomial.polyfit(angles, radii, powers[1:])
    backward = polynomial.polyfit(radii, angles, powers[1:]) if is_forward else exact
    (c, d, _), (e, _, _), _ = distortion.homography.tolist()
    return {
        "reference_poly": Polynomial.ANGLE_TO_PIXELDIST if is_forward else Polynomial.PIXELDIST_TO_ANGLE,
        "angle_to_pixeldist_poly": (forward * down).tolist(),
        "pixeldist_to_angle_poly": (backward / down**powers).tolist(),
        "max_angle": _rim(lens),
        "linear_cde": {"linear_c": c * across / down, "linear_d": d * across / down, "linear_e": e},
    }


def _as_fisheye(lens: DistortedLens) -> tuple[float, list[float]]:
    """The factor on the focal lengths, and k1 to k4, of the OpenCV fisheye that fits a lens best."""
    slope, *terms = polynomial.polyfit(*_profile(lens), [1, 3, 5, 7, 9])[1::2].tolist()
    return slope, [term / slope for term in terms]
