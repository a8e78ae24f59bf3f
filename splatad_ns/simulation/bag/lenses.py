"""Lenses as `CameraInfo`, and the nearest that it can describe to one that it cannot."""

from typing import Any

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyval
from scipy.optimize import least_squares

from splatad_ns.sensors import Camera, Distortion, Lens
from splatad_ns.simulation.bag.messages import make

SAMPLES = 41
"""Places along each side of an image at which a lens is fitted."""


def ros_model(distortion: Distortion | None) -> tuple[str, np.ndarray] | None:
    """`CameraInfo`'s name for a lens model, with its coefficients; `None` if it has no such model."""
    if distortion is None:
        return "plumb_bob", np.zeros(5)
    if distortion.model == "fisheye":
        return "equidistant", np.array(distortion.coefficients)
    if distortion.model != "pinhole" or any(distortion.coefficients[8:]):
        return None
    terms = distortion.opencv_terms
    return ("rational_polynomial", terms[:8]) if terms[5:8].any() else ("plumb_bob", terms[:5])


def camera_info(header: Any, camera: Camera) -> Any:
    """Of a camera that has a `ros_model`. Rectifying its images keeps their intrinsics and their axes."""
    model, k = ros_model(camera.distortion), camera.lens.matrix
    assert model is not None
    k[:2, 2] -= 0.5  # ROS has the first pixel's centre at (0, 0)
    return make(
        "sensor_msgs/CameraInfo",
        header=header,
        height=camera.height,
        width=camera.width,
        distortion_model=model[0],
        d=model[1],
        k=k.ravel(),
        r=np.eye(3).ravel(),
        p=np.column_stack([k, np.zeros(3)]).ravel(),
        binning_x=0,
        binning_y=0,
        roi=make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
    )


def nearest_ros_lens(camera: Camera) -> tuple[Camera, float]:
    """The camera with the `ros_model` that fits its lens best, and the most pixels by which that moves a point."""
    lens, distortion = camera.lens, camera.distortion
    assert distortion is not None
    places = np.meshgrid(np.linspace(0, camera.width, SAMPLES), np.linspace(0, camera.height, SAMPLES))
    rays = camera.unproject(*places).reshape(-1, 3)
    pixels = np.column_stack(camera.project(rays)[:2])
    # A rational model's denominator stays as it is, since a fit could move its poles into the image.
    fitted, kept = (np.zeros(4), np.zeros(0)) if lens.is_radial else np.split(distortion.opencv_terms[:8], [5])

    def misses(values: np.ndarray) -> np.ndarray:
        terms = np.append(values[4:], kept)
        on_plane = _equidistant(rays, terms) if lens.is_radial else _brown_conrady(rays, terms)
        return (on_plane * values[:2] + values[2:4] - pixels).ravel()

    first = [lens.pixels_per_radian, lens.rows_per_radian, *lens.matrix[:2, 2], *fitted]
    fit = least_squares(misses, first, x_scale="jac")
    rim = float(distortion.profile[0][-1])
    model = Distortion("fisheye" if lens.is_radial else "pinhole", (*fit.x[4:], *kept), rim)
    across, down, column, row = fit.x[:4].tolist()
    nearest = camera.with_lens(Lens.of(camera.width, camera.height, across, down, column, row, model))
    return nearest, float(np.linalg.norm(fit.fun.reshape(-1, 2), axis=1).max())


def _equidistant(rays: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """OpenCV's own function stops at 90° from the axis."""
    aside = np.maximum(np.hypot(rays[:, 0], rays[:, 1]), 1e-30)
    angles = np.arctan2(aside, rays[:, 2])
    return rays[:, :2] * (angles * polyval(angles**2, [1, *terms]) / aside)[:, None]


def _brown_conrady(rays: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return cv2.projectPoints(rays, np.zeros(3), np.zeros(3), np.eye(3), terms)[0][:, 0]
